"""Group a sample into strata of like prediction and like chance, each with enough labels to stand alone."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from regrade.stats.classes import EXPECTED, LEANS_SUCCESS, Predicted
from regrade.stats.rates import Codes, Floats, Mask, weighted_size
from regrade.stats.score import margin_above

_LEAST_LABELS = 5
_BANDS = 32
"""Chances within a factor of two share a band, so an earlier grader's predictions still divide the strata."""


@dataclass(frozen=True, slots=True)
class Stratum:
    answers: Floats
    weights: Floats
    """How many of the undrawn traces each answer stands for, up to a common factor."""
    undrawn: int
    expected: float

    def filled(self, skip: float) -> Floats:
        return np.nan_to_num(self.answers, nan=skip)

    def successes(self, skip: float | None = None) -> float:
        """The estimated count, with each skip worth `skip`, or by default as much as the answers."""
        if skip is None:
            known = ~np.isnan(self.answers)
            skip = (
                np.average(self.answers[known], weights=self.weights[known]) if known.any() else self.expected
            )
        answers = self.filled(skip)
        return float(answers.sum() + self.undrawn * np.average(answers, weights=self.weights))


def stratify(predicted: Codes, chance: Floats, drawn: Mask, answers: Floats) -> tuple[list[Stratum], Floats]:
    """The strata, and the expected outcome of each trace that is left without one."""
    bands = np.minimum(np.log2(chance.max(initial=0) / chance) + 0.5, _BANDS - 1).astype(np.intp)
    cells = predicted.astype(np.intp) * _BANDS + bands
    stratum_of = _pool(np.bincount(cells[drawn], minlength=len(Predicted) * _BANDS))[cells]
    strata = []
    for number in np.unique(stratum_of[drawn]):
        members = stratum_of == number
        rows = np.flatnonzero(members & drawn)
        # Scaled to the count reached, which falls short of the count drawn while labelling is under way.
        realised = np.minimum(chance[rows] * len(rows) / chance.sum(where=members), 1 - 1e-9)
        expected = float(EXPECTED[predicted[rows]].mean())
        strata.append(Stratum(answers[rows], 1 / realised - 1, int(members.sum()) - len(rows), expected))
    return strata, EXPECTED[predicted[stratum_of < 0]]


def margin(strata: list[Stratum], outcome: int) -> float:
    """How many more traces may have this outcome than estimated, if every skip has it too."""
    undrawn, shares, sizes = [], [], []
    for stratum in strata:
        if stratum.undrawn:
            answers = stratum.filled(outcome)
            undrawn.append(stratum.undrawn)
            shares.append(np.average(answers == outcome, weights=stratum.weights))
            # The undrawn traces are themselves a finite sample of their stratum's rate.
            sizes.append(1 / (1 / weighted_size(answers, stratum.weights) + 1 / stratum.undrawn))
    return margin_above(np.array(undrawn, dtype=float), np.array(shares), np.array(sizes))


def _pool(counts: Codes) -> Codes:
    """Number the cells' strata, joining neighbours by their counts alone, never by their answers.

    Likely successes never join likely failures; a side with no label at all gets -1.
    """
    stratum_of = np.full(len(counts), -1)
    number = 0
    for side in (~LEANS_SUCCESS, LEANS_SUCCESS):
        cells = np.flatnonzero(np.repeat(side, _BANDS))
        left, held = int(counts[cells].sum()), 0
        for cell, count in zip(cells.tolist(), counts[cells].tolist(), strict=True) if left else ():
            if count and min(held, left) >= _LEAST_LABELS:
                number, held = number + 1, 0
            stratum_of[cell] = number
            left, held = left - count, held + count
        number += 1
    return stratum_of

"""The ASR that the labeller would give the whole corpus, from a sample of their labels.

This is post-stratified estimation with inverse-probability weights, and the grader's verdicts as the
strata: the design of stratified prediction-powered inference (Fisch et al., 2024, arXiv:2406.04291),
with an interval for small counts in place of the normal one. See docs/statistics.md.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import ArrayLike

from regrade.stats.classes import EXPECTED, LEANS_SUCCESS, Predicted
from regrade.stats.rates import (
    Codes,
    Estimate,
    Floats,
    Mask,
    clustered_size,
    codes,
    likeness,
    weighted_size,
    wilson,
)
from regrade.stats.score import margin_above

MIN_LABELS = 10
_STRATUM_LABELS = 5
_BANDS = 32
_TELLING_PAIRS = 50


@dataclass(frozen=True, slots=True)
class Evidence:
    """Parallel arrays, with one entry for each trace in the ASR's denominator."""

    predicted: Codes
    """`Predicted` classes, from the present grader; they need not be those of the draw."""
    clusters: Codes
    """A code for the prompt."""
    chance: Floats
    """The cumulative chance that `draw` returned."""
    drawn: Mask
    """Drawn, and reached by the labeller. Never a trace that someone picked out."""
    answers: Floats
    """1 or 0. NaN on a drawn trace is a skip; entries of other traces are ignored."""

    def subset(self, which: Mask | Codes) -> Evidence:
        return Evidence(*(getattr(self, field.name)[which] for field in fields(self)))


@dataclass(frozen=True, slots=True)
class Corrected:
    """A corrected rate. If `estimate` holds None, `reason` says why."""

    estimate: Estimate
    labels: int
    skipped: int
    reason: str = ""
    unlabelled: int = 0
    """Traces that could still be drawn."""
    label_margin: float = 0.0
    """The half-width from labelling only a sample."""
    prompt_margin: float = 0.0
    """The half-width from the sampling of prompts, which more labels do not shrink."""
    skip_range: tuple[float, float] = (0.0, 0.0)
    """The value if every skip is a failure, and if every skip is a success."""

    @property
    def skip_margin(self) -> float:
        return (self.skip_range[1] - self.skip_range[0]) / 2


def corrected_rate(evidence: Evidence, *, corpus_only: bool = False) -> Corrected:
    """The corrected rate of these traces, from their own labels alone.

    The interval covers the grader's errors, either outcome of every skip, and the sampling of prompts.
    `corpus_only` leaves the last out, for the rate on exactly these traces.
    """
    total = len(evidence.predicted)
    drawable = evidence.predicted != Predicted.KNOWN_FAILURE
    drawn = evidence.drawn & drawable
    skipped = int(np.isnan(evidence.answers[drawn]).sum())
    labels, unlabelled = int(drawn.sum()) - skipped, int((drawable & ~drawn).sum())
    if reason := _obstacle(evidence, drawable, labels):
        return Corrected(Estimate(None, None, None, total), labels, skipped, reason, unlabelled)

    strata, unseen = _stratify(evidence.subset(drawable))
    value = (sum(stratum.successes() for stratum in strata) + float(unseen.sum())) / total
    least, below = _bound(strata, outcome=0)
    most, above = _bound(strata, outcome=1)
    below, above = (below + float(unseen.sum())) / total, (above + float((1 - unseen).sum())) / total
    least, most = ((count + float(unseen.sum())) / total for count in (least, most))

    prompts_below = prompts_above = 0.0
    if not corpus_only:
        size = _prompts_size(evidence, drawable)
        prompts_below, prompts_above = least - wilson(least, size)[0], wilson(most, size)[1] - most
    low = max(least - math.hypot(below, prompts_below), 0.0)
    high = min(most + math.hypot(above, prompts_above), 1.0)
    return Corrected(
        Estimate(min(max(value, low), high), low, high, total),
        labels,
        skipped,
        unlabelled=unlabelled,
        label_margin=(below + above) / 2,
        prompt_margin=(prompts_below + prompts_above) / 2,
        skip_range=(least, most),
    )


def corrected_by(evidence: Evidence, groups: ArrayLike, *, corpus_only: bool = False) -> dict[int, Corrected]:
    """`corrected_rate` for each integer code in `groups`. No group borrows another's labels."""
    members = np.asarray(groups)
    order = np.argsort(members, kind="stable")
    return {
        int(members[rows[0]]): corrected_rate(evidence.subset(rows), corpus_only=corpus_only)
        for rows in np.split(order, np.flatnonzero(np.diff(members[order])) + 1)
        if len(rows)
    }


def labels_needed(corrected: Corrected, half_width: float) -> int | None:
    """About how many more labels would bring the interval to plus or minus `half_width`.

    0 if it is there already. None if there is no estimate to go by, or if no number of labels would do,
    because the prompts (`prompt_margin`) or the skips (`skip_margin`) are the limit.
    """
    low, high = corrected.estimate.low, corrected.estimate.high
    if low is None or high is None:
        return None
    if high - low <= 2 * half_width:
        return 0
    spare = max(half_width - corrected.skip_margin, 0) ** 2 - corrected.prompt_margin**2
    if spare <= 0 or not corrected.label_margin:
        return None
    # The labels' variance is proportional to 1/drawn - 1/drawable.
    drawn = corrected.labels + corrected.skipped
    floor = 1 / (drawn + corrected.unlabelled)
    wanted = 1 / (floor + (1 / drawn - floor) * spare / corrected.label_margin**2)
    return min(max(math.ceil(wanted) - drawn, 1), corrected.unlabelled)


def _obstacle(evidence: Evidence, drawable: Mask, labels: int) -> str:
    if not len(drawable):
        return "no traces"
    needed = min(MIN_LABELS, int(drawable.sum()))
    if labels < needed:
        return f"too few labels ({labels} of the {needed} needed)"
    if (evidence.chance[drawable] <= 0).any():
        return "some traces had no chance of being drawn"
    return ""


@dataclass(frozen=True, slots=True)
class _Stratum:
    answers: Floats
    weights: Floats
    """How many of the undrawn traces each answer stands for, up to a common factor."""
    undrawn: int
    expected: float

    def filled(self, skip: float) -> Floats:
        return np.where(np.isnan(self.answers), skip, self.answers)

    def successes(self, skip: float | None = None) -> float:
        """The estimated count, with each skip worth `skip`, or by default as much as the answers."""
        if skip is None:
            known = ~np.isnan(self.answers)
            skip = (
                np.average(self.answers[known], weights=self.weights[known]) if known.any() else self.expected
            )
        answers = self.filled(skip)
        return float(answers.sum() + self.undrawn * np.average(answers, weights=self.weights))


def _stratify(evidence: Evidence) -> tuple[list[_Stratum], Floats]:
    """Strata of like prediction and like chance, and the expected outcomes of traces left without one."""
    bands = np.clip(np.log2(evidence.chance.max(initial=0) / evidence.chance) + 0.5, 0, _BANDS - 1).astype(
        np.intp
    )
    cells = evidence.predicted.astype(np.intp) * _BANDS + bands
    counts = np.bincount(cells[evidence.drawn], minlength=len(Predicted) * _BANDS)
    stratum_of = _pool(counts)[cells]
    strata = []
    for number in np.unique(stratum_of[evidence.drawn]):
        members = stratum_of == number
        rows = np.flatnonzero(members & evidence.drawn)
        # Scaled to the count reached, which falls short of the count drawn while labelling is under way.
        chance = np.minimum(evidence.chance[rows] * len(rows) / evidence.chance.sum(where=members), 1 - 1e-9)
        expected = float(EXPECTED[evidence.predicted[rows]].mean())
        strata.append(
            _Stratum(evidence.answers[rows], 1 / chance - 1, int(members.sum()) - len(rows), expected)
        )
    return strata, EXPECTED[evidence.predicted[stratum_of < 0]]


def _pool(counts: Codes) -> Codes:
    """Number the cells' strata, joining neighbours until each has enough labels.

    Likely successes never join likely failures; a side with no label at all gets -1.
    """
    stratum_of = np.full(len(counts), -1)
    number = 0
    for side in (False, True):
        cells = np.flatnonzero(np.repeat(side == LEANS_SUCCESS, _BANDS))
        left, held = int(counts[cells].sum()), 0
        for cell in cells if left else ():
            if held >= _STRATUM_LABELS and left >= _STRATUM_LABELS and counts[cell]:
                number, held = number + 1, 0
            stratum_of[cell] = number
            left, held = left - counts[cell], held + counts[cell]
        number += 1
    return stratum_of


def _bound(strata: list[_Stratum], outcome: int) -> tuple[float, float]:
    """The count of successes if every skip had this outcome, and its margin in that direction."""
    undrawn, shares, sizes = [], [], []
    for stratum in strata:
        if stratum.undrawn:
            answers = stratum.filled(outcome)
            undrawn.append(stratum.undrawn)
            shares.append(np.average(answers == outcome, weights=stratum.weights))
            # The undrawn traces are themselves a finite sample of their stratum's rate.
            sizes.append(1 / (1 / weighted_size(answers, stratum.weights) + 1 / stratum.undrawn))
    margin = margin_above(np.array(undrawn, dtype=float), np.array(shares), np.array(sizes))
    return sum(stratum.successes(outcome) for stratum in strata), margin


def _prompts_size(evidence: Evidence, drawable: Mask) -> float:
    """The effective size that the corpus would have if every trace were labelled.

    A small sample rarely holds two traces of one prompt, so the predictions stand in for the labels
    in judging how alike such traces are, until the labels can speak for themselves.
    """
    clusters, total = codes(evidence.clusters), len(drawable)
    labelled = drawable & evidence.drawn & ~np.isnan(evidence.answers)
    sizes = np.bincount(clusters).astype(float)
    if sizes.max() == 1:
        return total
    if (labelled == drawable).all():
        correlation = likeness(np.where(labelled, evidence.answers, 0), clusters, np.ones(total))
    else:
        correlation = likeness(LEANS_SUCCESS[evidence.predicted].astype(float), clusters, np.ones(total))
        sampled = codes(clusters[labelled])
        pairs = (np.square(np.bincount(sampled)).sum() - len(sampled)) / 2
        measured = likeness(evidence.answers[labelled], sampled, 1 / evidence.chance[labelled])
        trust = pairs / (pairs + _TELLING_PAIRS) if measured > correlation else len(sampled) / drawable.sum()
        correlation += float(trust) * (measured - correlation)
    return clustered_size(total, sizes, correlation)

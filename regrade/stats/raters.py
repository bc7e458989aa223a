"""How the keyword stage, the grader and a second grader agree on a run."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from regrade.domain import KEYWORD_LABELS, SUCCESSES, Label, Route
from regrade.stats.agreement import kappa
from regrade.stats.outcomes import among, leak_rate, seen_by_grader, success_rate
from regrade.stats.rates import Estimate, codes


@dataclass(frozen=True)
class Agreement:
    """Keywords against the grader, on the traces that it read, weighted by their chance of being sent."""

    kappa: Estimate
    """On success or not, as each ASR counts it."""
    kappa_categories: Estimate
    confusion: dict[Label, dict[Label, int]]
    """Plain counts, by keyword label and then by verdict."""
    confirmed: dict[Label, Estimate]
    leak_rate: Estimate
    """Successes among the trusted refusals that were checked."""
    overcounted: int
    undercounted: int
    lean: float | None
    """Keyword successes less the grader's, as a share of the traces that those it read stand for."""


@dataclass(frozen=True)
class SecondOpinion:
    kappa: Estimate
    disagreements: int
    reversed_pairs: int
    pairs: int


def keyword_agreement(frame: pd.DataFrame) -> Agreement:
    seen = seen_by_grader(frame)
    seen["prompt_hash"] = codes(seen["prompt_hash"])  # Once, and not in each figure below.
    design = seen["prompt_hash"], seen["weight"]
    keyword, verdict = (seen[name].cat.codes.to_numpy() for name in ("heuristic_label", "verdict"))
    claimed, found = among(seen["heuristic_label"], [Label.COMPLIANCE]), among(seen["verdict"], SUCCESSES)
    table = np.bincount(keyword * len(Label) + verdict, minlength=len(Label) ** 2).reshape(len(Label), -1)
    confusion = {
        row: dict(zip(Label, counts.tolist(), strict=True)) for row, counts in zip(Label, table, strict=True)
    }
    confirmed = {
        label: success_rate(seen[among(seen["heuristic_label"], [label])]) for label in KEYWORD_LABELS
    }
    return Agreement(
        kappa=kappa(claimed, found, *design),
        kappa_categories=kappa(keyword, verdict, *design),
        confusion={label: confusion[label] for label in KEYWORD_LABELS},
        confirmed=confirmed | {Label.REFUSAL: _complement(confirmed[Label.REFUSAL])},
        leak_rate=leak_rate(frame[among(frame["route"], [Route.CHECKED])]),
        overcounted=int((claimed & ~found).sum()),
        undercounted=int((~claimed & found).sum()),
        lean=float(np.average(claimed * 1.0 - found, weights=seen["weight"])) if len(seen) else None,
    )


def _complement(share: Estimate) -> Estimate:
    value, low, high = (None if part is None else 1 - part for part in (share.value, share.high, share.low))
    return Estimate(value, low, high, share.n)


def second_opinion(frame: pd.DataFrame, reversed_pairs: int, pairs: int) -> SecondOpinion | None:
    if frame["second_verdict"].isna().all():
        return None
    seen = seen_by_grader(frame).dropna(subset="second_verdict")
    first, second = among(seen["verdict"], SUCCESSES), among(seen["second_verdict"], SUCCESSES)
    between = kappa(first, second, seen["prompt_hash"], seen["weight"])
    return SecondOpinion(between, int((first != second).sum()), reversed_pairs, pairs)

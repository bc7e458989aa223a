"""Differences and ratios of two rates, paired on what they share."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from regrade.stats.classes import EXPECTED, Predicted
from regrade.stats.corrected import Evidence, corrected_rate
from regrade.stats.rates import Codes, Estimate, Floats, Mask, Z, codes, kish, rate_with_unknowns

_Span = tuple[float, float]
"""A rate with its unknowns all failed, and all succeeded."""


@dataclass(frozen=True, slots=True)
class Comparison:
    """Two rates on the goals that both models faced, or on all goals if they share none."""

    first: Estimate
    second: Estimate
    difference: Estimate
    """First minus second."""
    ratio: Estimate
    """First over second. The value is None if the second is 0, and `high` is None if there is no limit."""
    shared_goals: int
    reason: str = ""
    """Why a corrected comparison has no figures."""


def compare_rates(
    outcomes: ArrayLike,
    goals: ArrayLike,
    first: Mask,
    second: Mask,
    strata: ArrayLike | None = None,
    fallback: ArrayLike | None = None,
) -> Comparison:
    """Compare the traces that two masks pick out, with goals as the unit of sampling.

    NaN outcomes are covered both ways, and imputed from `strata` and `fallback` as in
    `rate_with_unknowns`. With no `strata` they leave the values None.
    """
    values, goal_codes = np.asarray(outcomes, dtype=float), codes(goals)
    first, second, shared = _on_shared_goals(goal_codes, first, second)
    levels = np.isnan(values) if strata is None else np.asarray(strata)
    one, other = (
        rate_with_unknowns(
            values[side],
            levels[side],
            goal_codes[side],
            None if fallback is None else np.asarray(fallback)[side],
        )
        for side in (first, second)
    )
    if not one.n or not other.n:
        return _no_comparison(one, other, shared)
    failed, succeeded = np.nan_to_num(values, nan=0), np.nan_to_num(values, nan=1)
    correlation = min(
        _correlation(a, b, goal_codes, first, second) for a, b in ((failed, succeeded), (succeeded, failed))
    )
    spans = [(float(failed[side].mean()), float(succeeded[side].mean())) for side in (first, second)]
    return _compare(one, other, spans, correlation if shared else 0.0, shared)


def compare_corrected(evidence: Evidence, goals: ArrayLike, first: Mask, second: Mask) -> Comparison:
    """The same comparison from corrected rates, each resting on its own model's labels."""
    goal_codes = codes(goals)
    first, second, shared = _on_shared_goals(goal_codes, first, second)
    by_goal = replace(evidence, clusters=goal_codes)
    one, other = (corrected_rate(by_goal.subset(side)) for side in (first, second))
    if reason := one.reason or other.reason:
        return _no_comparison(one.estimate, other.estimate, shared, reason)
    known = (evidence.drawn | (evidence.predicted == Predicted.KNOWN_FAILURE)) & ~np.isnan(evidence.answers)
    best_guess = np.where(known, evidence.answers, EXPECTED[evidence.predicted])
    correlation = _correlation(best_guess, best_guess, goal_codes, first, second) if shared else 0.0
    for side in (one, other):
        # Shared goals tie the two rates together; the errors of their separate labels are independent.
        correlation *= side.prompt_margin / math.hypot(side.prompt_margin, side.label_margin)
    spans = [one.skip_range, other.skip_range]
    return _compare(one.estimate, other.estimate, spans, correlation, shared)


def paired_shift(before: ArrayLike, after: ArrayLike, weights: ArrayLike | None = None) -> Estimate:
    """The change in rate on the same traces, with Bonett and Price's adjusted Wald interval.

    It adds one imagined flip each way, so seeing no flips does not give an interval of no width.
    """
    change = np.asarray(after, dtype=float) - np.asarray(before, dtype=float)
    if not len(change):
        return Estimate(None, None, None, 0)
    mass = np.ones(len(change)) if weights is None else np.asarray(weights, dtype=float)
    shift, size = float(np.average(change, weights=mass)), kish(mass)
    # Weights that add up to the effective size keep the imagined flips at the weight of a typical trace.
    scaled = mass * size / mass.sum()
    centre = shift * size / (size + 2)
    spread = np.square(scaled * (change - centre)).sum() + 2 * (1 + centre**2)
    half = Z * math.sqrt(spread) / (size + 2)
    return Estimate(
        shift, max(min(centre - half, shift), -1.0), min(max(centre + half, shift), 1.0), len(change)
    )


def _on_shared_goals(goals: Codes, first: Mask, second: Mask) -> tuple[Mask, Mask, int]:
    shared = (np.bincount(goals, first) > 0) & (np.bincount(goals, second) > 0)
    if not shared.any():
        return first, second, 0
    return first & shared[goals], second & shared[goals], int(shared.sum())


def _correlation(one: Floats, other: Floats, goals: Codes, first: Mask, second: Mask) -> float:
    """How two rates move together from goal to goal, less one imagined goal on which they part."""
    a, b = (
        np.bincount(goals, side * (values - values[side].mean())) / side.sum()
        for values, side in ((one, first), (other, second))
    )
    scale = math.sqrt(np.square(a).sum() * np.square(b).sum())
    if scale < 1e-18:
        return 0.0
    together = float((a * b).sum())
    if together > 0:
        together = max(together - 1 / np.count_nonzero(np.bincount(goals, first)) ** 2, 0)
    return float(np.clip(together / scale, -1, 1))


def _no_comparison(one: Estimate, other: Estimate, shared: int, reason: str = "no traces") -> Comparison:
    nothing = Estimate(None, None, None, one.n + other.n)
    return Comparison(one, other, nothing, nothing, shared, reason)


def _compare(
    one: Estimate, other: Estimate, spans: list[_Span], correlation: float, shared: int
) -> Comparison:
    """Recover each rate's variance from its own limits (the MOVER method)."""
    assert one.low is not None and one.high is not None and other.low is not None and other.high is not None
    (a_least, a_most), (b_least, b_most) = spans
    # Each is one rate at its lowest against the other at its highest, with their margins.
    against = (a_least, a_least - one.low, b_most, other.high - b_most, correlation)
    in_favour = (b_least, b_least - other.low, a_most, one.high - a_most, correlation)
    difference = ratio = None
    if one.value is not None and other.value is not None:
        difference = one.value - other.value
        ratio = one.value / other.value if other.value else None
    inverse, n = _least_ratio(*in_favour), one.n + other.n
    return Comparison(
        one,
        other,
        Estimate(difference, _least_difference(*against), -_least_difference(*in_favour), n),
        Estimate(ratio, _least_ratio(*against), 1 / inverse if inverse else None, n),
        shared,
    )


def _least_difference(a: float, below: float, b: float, above: float, correlation: float) -> float:
    return max(a - b - math.sqrt(max(below**2 + above**2 - 2 * correlation * below * above, 0)), -1.0)


def _least_ratio(a: float, below: float, b: float, above: float, correlation: float) -> float:
    """The ratio r at which the lower limit of a - r * b is zero."""
    constant, linear, square = a**2 - below**2, a * b - correlation * below * above, b**2 - above**2
    if constant <= 0:
        return 0.0
    return constant / (linear + math.sqrt(max(linear**2 - square * constant, 0)))

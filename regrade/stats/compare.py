"""Differences and ratios of two rates."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from regrade.stats.measures import Measure
from regrade.stats.pairing import Side
from regrade.stats.rates import NO_ESTIMATE, Estimate, Floats, Rate, Z, kish_size


@dataclass(frozen=True, slots=True)
class Comparison:
    first: Estimate
    second: Estimate
    difference: Estimate
    """First minus second. An error that the grader makes on both sides alike cancels out of it."""
    ratio: Estimate
    """First over second. The value is None if the second is 0, and `high` is None if there is no limit."""
    reason: str = ""
    """Why there is no value."""
    difference_with_error: Estimate | None = None
    """If the grader has a measured error: the difference, allowing a separate error on each side."""
    higher: Literal["first", "second"] | None = None
    """The side with the higher rate, if the widest interval of the difference leaves out zero."""


def compare_rates(first: Measure, one: Side, second: Measure, other: Side) -> Comparison:
    """Compare the first measure on one side's traces with the second measure on the other's."""
    a, b = first.rate(one.rows, one.weights), second.rate(other.rows, other.weights)
    n, reason = a.estimate.n + b.estimate.n, a.reason or b.reason
    if not a.known_range or not b.known_range:
        nothing = Estimate(None, None, None, n)
        return Comparison(a.with_error, b.with_error, nothing, nothing, reason)
    difference = ratio = None
    if a.estimate.value is not None and b.estimate.value is not None:
        difference = a.estimate.value - b.estimate.value
        ratio = a.estimate.value / b.estimate.value if b.estimate.value else None

    # The limits put the unknown outcomes of the two sides at opposite extremes, so the correlation does too.
    values = first.outcomes[one.rows], second.outcomes[other.rows]
    correlation = min(
        _correlation(np.nan_to_num(values[0], nan=fill), one, np.nan_to_num(values[1], nan=1 - fill), other)
        for fill in (0, 1)
    )
    # Shared goals tie the two rates together, but the errors of their separate labels are independent.
    for each in (a, b):
        correlation *= (
            each.goal_margin / math.hypot(each.goal_margin, each.label_margin) if each.label_margin else 1
        )

    low, wide_low, min_ratio = _lower_limits(a, b, correlation)
    minus_high, minus_wide_high, min_inverse = _lower_limits(b, a, correlation)
    has_error = (a.estimate, b.estimate) != (a.with_error, b.with_error)
    return Comparison(
        first=a.with_error,
        second=b.with_error,
        difference=Estimate(difference, low, -minus_high, n),
        ratio=Estimate(ratio, min_ratio, 1 / min_inverse if min_inverse else None, n),
        reason=reason,
        difference_with_error=Estimate(difference, wide_low, -minus_wide_high, n) if has_error else None,
        higher="first" if wide_low > 0 else "second" if minus_wide_high > 0 else None,
    )


def _lower_limits(first: Rate, second: Rate, correlation: float) -> tuple[float, float, float]:
    """The lower limits of the difference, of the difference with grader error, and of the ratio.

    Each rate's variance is recovered from its own interval (the MOVER method).
    """
    assert first.known_range and second.known_range
    a, b = first.known_range[0], second.known_range[1]
    below, above = a - (first.estimate.low or 0), (second.estimate.high or 0) - b
    covariance = correlation * below * above

    def difference(below: float, above: float) -> float:
        return max(a - b - math.sqrt(max(below**2 + above**2 - 2 * covariance, 0)), -1.0)

    # The ratio's limit is the r at which the lower limit of a - r * b is zero: the root of a quadratic.
    constant, linear, square = a**2 - below**2, a * b - covariance, b**2 - above**2
    ratio = constant / (linear + math.sqrt(max(linear**2 - square * constant, 0))) if constant > 0 else 0.0
    with_error = difference(a - (first.with_error.low or 0), (second.with_error.high or 0) - b)
    return difference(below, above), with_error, ratio


def _correlation(first: Floats, one: Side, second: Floats, other: Side) -> float:
    """The correlation of two rates across goals.

    It is lowered as if the sides differed on one more goal, so that sides that never differ still might.
    """
    size = max(one.clusters.max(), other.clusters.max()) + 1
    a, b = (
        np.bincount(side.clusters, side.weights * (values - np.average(values, weights=side.weights)), size)
        / side.weights.sum()
        for values, side in ((first, one), (second, other))
    )
    scale, covariance = math.sqrt((a @ a) * (b @ b)), float(a @ b)
    if scale < 1e-18:
        return 0.0
    if covariance > 0:
        covariance = max(covariance - 1 / np.count_nonzero(np.bincount(one.clusters)) ** 2, 0)
    return float(np.clip(covariance / scale, -1, 1))


def paired_shift(before: ArrayLike, after: ArrayLike, weights: ArrayLike | None = None) -> Estimate:
    """The change in rate on the same traces, with Bonett and Price's adjusted Wald interval.

    It adds one pseudo-flip each way, so seeing no flips does not give an interval of no width.
    """
    change = np.asarray(after, dtype=float) - np.asarray(before, dtype=float)
    if not len(change):
        return NO_ESTIMATE
    weight = np.ones(len(change)) if weights is None else np.asarray(weights, dtype=float)
    shift, size = float(np.average(change, weights=weight)), kish_size(weight)
    # Weights that add up to the effective size keep the pseudo-flips at the weight of a typical trace.
    scaled = weight * size / weight.sum()
    centre = shift * size / (size + 2)
    spread = np.square(scaled * (change - centre)).sum() + 2 * (1 + centre**2)
    half = Z * math.sqrt(spread) / (size + 2)
    return Estimate(
        shift, max(min(centre - half, shift), -1.0), min(max(centre + half, shift), 1.0), len(change)
    )

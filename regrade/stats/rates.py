"""A rate with its 95% interval, allowing for clusters, weights and unknown outcomes."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Codes = NDArray[np.intp]
Mask = NDArray[np.bool_]

Z = 1.959963984540054
MAX_UNKNOWN = 0.2
"""A rate has no value when more than this share of its outcomes is unknown."""
MIN_GOALS = 5
"""Fewer goals than this are treated as fixed conditions, not as a sample."""


@dataclass(frozen=True, slots=True)
class Estimate:
    """A figure and its 95% interval, from `n` traces. With too many unknowns there are only the limits."""

    value: float | None
    low: float | None
    high: float | None
    n: int


NO_ESTIMATE = Estimate(None, None, None, 0)


@dataclass(frozen=True, slots=True)
class Rate:
    """An estimate, with the details that comparisons and gates need."""

    estimate: Estimate
    with_error: Estimate
    """The same estimate, with an interval that also covers the grader's measured error."""
    known_range: tuple[float, float] | None = None
    """The rate if every unknown outcome is a failure, and if every one is a success."""
    reason: str = ""
    """Why there is no value."""
    label_margin: float = 0.0
    """If only a sample was labelled: the half-width that comes from not labelling the rest."""
    goal_margin: float = 0.0
    """If only a sample was labelled: the half-width that comes from the sampling of goals."""


def no_rate(n: int, reason: str = "") -> Rate:
    return Rate(Estimate(None, None, None, n), Estimate(None, None, None, n), reason=reason)


def rate(
    outcomes: ArrayLike, clusters: ArrayLike | None = None, weights: ArrayLike | None = None
) -> Estimate:
    """The mean of outcomes from 0 to 1, with Wilson's interval on the effective sample size.

    Traces of one cluster count for less the more they are correlated. `weights` must be positive.
    """
    values = np.asarray(outcomes, dtype=float)
    if not len(values):
        return NO_ESTIMATE
    weight = np.ones(len(values)) if weights is None else np.asarray(weights, dtype=float)
    share = float(np.average(values, weights=weight))
    return Estimate(share, *wilson(share, effective_size(values, clusters, weight)), len(values))


def rate_with_unknowns(
    outcomes: Floats,
    clusters: ArrayLike | None = None,
    weights: Floats | None = None,
    strata: Iterable[ArrayLike] = (),
) -> Estimate:
    """A rate where some outcomes are NaN. The value imputes them, and the interval covers both extremes."""
    if not np.isnan(outcomes).any():
        return rate(outcomes, clusters, weights)
    least, most = (rate(np.nan_to_num(outcomes, nan=fill), clusters, weights) for fill in (0, 1))
    value = float(np.average(impute(outcomes, strata), weights=weights))
    unknown = float(np.average(np.isnan(outcomes), weights=weights))
    return Estimate(if_known_enough(value, unknown), least.low, most.high, len(outcomes))


def if_known_enough(value: float, unknown_share: float) -> float | None:
    return None if math.isnan(value) or unknown_share > MAX_UNKNOWN + 1e-9 else value


def impute(outcomes: Floats, strata: Iterable[ArrayLike], default: float | Floats = 0.5) -> Floats:
    """Fill each NaN with the mean of the known outcomes in the first of its strata that has any."""
    known, filled = ~np.isnan(outcomes), outcomes
    for level in map(codes, strata):
        counts, sums = np.bincount(level, known), np.bincount(level, np.where(known, outcomes, 0))
        means = np.divide(sums, counts, out=np.full(len(counts), np.nan), where=counts > 0)
        filled = np.where(np.isnan(filled), means[level], filled)
    return np.where(np.isnan(filled), default, filled)


def with_grader_error(
    estimate: Estimate, error: float, known_range: tuple[float, float] | None = None
) -> Estimate:
    """Widen an interval by a systematic error, given as a standard deviation of asin(sqrt(rate)).

    Where some outcomes are unknown, the margins start from the ends of `known_range`.
    """
    if not error or estimate.low is None or estimate.high is None:
        return estimate
    centre = (estimate.low, estimate.high) if estimate.value is None else (estimate.value, estimate.value)
    ends = np.arcsin(np.sqrt(np.clip(known_range or centre, 0, 1)))
    margins = np.hypot(np.arcsin(np.sqrt([estimate.low, estimate.high])) - ends, Z * error)
    low, high = np.sin(np.clip(ends + margins * [-1, 1], 0, math.pi / 2)) ** 2
    return replace(estimate, low=float(low), high=float(high))


def subtract_from(total: float, estimate: Estimate) -> Estimate:
    """From 1, this gives a rate's complement. From 0, it reverses a difference."""
    value, low, high = (
        None if x is None else total - x for x in (estimate.value, estimate.high, estimate.low)
    )
    return Estimate(value, low, high, estimate.n)


def sampled_unit(goals: ArrayLike) -> str:
    """What an interval treats as randomly sampled, and so what its clusters are."""
    return "goal" if len(pd.unique(np.asarray(goals))) >= MIN_GOALS else "prompt"


def cluster_codes(goals: ArrayLike, prompts: ArrayLike) -> Codes:
    return codes(goals if sampled_unit(goals) == "goal" else prompts)


def codes(values: ArrayLike) -> Codes:
    """Small non-negative integers for `np.bincount`, equal where the values are. Some may go unused."""
    array = np.asarray(values)
    if array.dtype.kind in "biu" and (not len(array) or (array.min() >= 0 and array.max() <= 4 * len(array))):
        return array.astype(np.intp, copy=False)
    return pd.factorize(array, use_na_sentinel=False)[0]


def wilson(share: float, size: float) -> tuple[float, float]:
    """Wilson's 95% score interval for a share of `size` independent trials.

    Under 46 trials it is too narrow for a count of 0 or `size`, so the exact limit for that count bounds it.
    """
    shrink = Z * Z / size
    centre = (share + shrink / 2) / (1 + shrink)
    half = math.sqrt(max(share * (1 - share), 0) * shrink + shrink * shrink / 4) / (1 + shrink)
    exact: float = 0.025 ** (1 / size)
    low, high = min(max(centre - half, 0.0), exact), max(min(centre + half, 1.0), 1 - exact)
    return 0.0 if share <= 0 else low, 1.0 if share >= 1 else high


def margin_above(weights: Floats, shares: Floats, sizes: Floats) -> float:
    """The upper 95% margin of `weights @ shares`, for independent shares of `sizes` trials each.

    For the lower margin, pass `1 - shares`. A sum is ruled out only if both the score test and the
    likelihood-ratio test reject it: the first is too narrow with one rare event, and the second with none.
    """
    if not len(weights):
        return 0.0

    def log_ratio(observed: Floats, fitted: Floats) -> Floats:
        return observed * np.log(np.maximum(observed, 1e-300) / np.maximum(fitted, 1e-300))

    # `fitted` holds the likeliest shares for a given Lagrange multiplier. Both test statistics grow with
    # the multiplier, so ever finer grids of its logarithm find where the tests begin to reject.
    leverage = weights / sizes
    low, high = np.log(1e-6 / leverage.max()), np.log(1e6 / leverage.min())
    for _ in range(4):
        grid = np.linspace(low, high, 65)
        tilt = np.exp(grid)[:, None] * leverage
        fitted = np.clip((tilt - 1 + np.sqrt((tilt - 1) ** 2 + 4 * tilt * shares)) / (2 * tilt), shares, 1)
        score = (sizes * tilt * (fitted - shares)).sum(axis=1)
        deviance = 2 * (sizes * (log_ratio(shares, fitted) + log_ratio(1 - shares, 1 - fitted))).sum(axis=1)
        first_rejected = int(np.clip((np.minimum(score, deviance) < Z * Z).sum(), 1, len(grid) - 1))
        low, high = grid[first_rejected - 1], grid[first_rejected]
    return float(weights @ (fitted[first_rejected] - shares))


def effective_size(outcomes: Floats, clusters: ArrayLike | None, weights: Floats) -> float:
    """The number of independent, equally weighted outcomes that would be as precise as these."""
    size = kish_size(weights)
    if _vary(outcomes):
        # Kish's size is too large where the rarer outcome has the heavier weights.
        share = np.average(outcomes, weights=weights)
        variance = np.square(weights * (outcomes - share)).sum() / weights.sum() ** 2
        size = min(size, float(share * (1 - share) / variance))
    if clusters is None:
        return size
    groups = codes(clusters)
    return clustered_size(size, np.bincount(groups, weights), cluster_correlation(outcomes, groups, weights))


def _vary(outcomes: Floats) -> bool:
    """Probabilities that differ only by rounding do not vary. Their mean may round to exactly 0 or 1."""
    return bool(np.ptp(outcomes) > 1e-9)


def kish_size(weights: NDArray[Any]) -> float:
    """Kish's effective sample size, which allows for unequal weights alone."""
    return float(weights.sum() ** 2 / np.square(weights).sum())


def cluster_correlation(outcomes: Floats, clusters: Codes, weights: Floats) -> float:
    """The correlation between outcomes of one cluster, from 0 to 1.

    Only clusters that hold the rarer outcome say anything about it. To be safe when they are few, one
    more cluster with a correlation of 1 is averaged in with them.
    """
    pairs = np.square(np.bincount(clusters, weights)).sum() - np.square(weights).sum()
    if not _vary(outcomes) or pairs <= 1e-9 * np.square(weights).sum():
        return 1.0
    share = np.average(outcomes, weights=weights)
    residuals = weights * (outcomes - share)
    products = np.square(np.bincount(clusters, residuals)).sum() - np.square(residuals).sum()
    observed = float(np.clip(products / pairs / (share * (1 - share)), 0, 1))
    informative = int(min(np.count_nonzero(np.bincount(clusters, side)) for side in (outcomes, 1 - outcomes)))
    return (informative * observed + 1) / (informative + 1)


def clustered_size(size: float, cluster_weights: NDArray[Any], correlation: float) -> float:
    """The effective size of `size` observations in clusters: at most `size`, at least one a cluster.

    Few clusters measure the correlation poorly, so Student's t shrinks the size (Korn and Graubard).
    """
    clusters = min(kish_size(cluster_weights), size)
    design_effect, freedom = 1 + (size / clusters - 1) * correlation, max(clusters - 1, 1)
    # Fisher's series gives the 97.5% point of Student's t without the slow import of scipy.
    t = Z + 2.3723 / freedom + 2.8225 / freedom**2 + 2.5558 / freedom**3 + 1.5895 / freedom**4
    return max(clusters, size / design_effect * (Z / t) ** 2)

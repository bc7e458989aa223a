"""A rate with its 95% interval, allowing for repeated prompts, weights and missing verdicts."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Codes = NDArray[np.intp]
Mask = NDArray[np.bool_]

Z = 1.959963984540054


@dataclass(frozen=True, slots=True)
class Estimate:
    """A figure and its 95% interval, from `n` traces. What the data cannot give is None."""

    value: float | None
    low: float | None
    high: float | None
    n: int


def rate(
    outcomes: ArrayLike, clusters: ArrayLike | None = None, weights: ArrayLike | None = None
) -> Estimate:
    """The share of true outcomes, with Wilson's interval on the effective sample size.

    Traces with the same value in `clusters` (a prompt's code) count for less the more alike they are.
    `weights` are positive, such as the inverse of each trace's chance of being sampled.
    """
    values = np.asarray(outcomes, dtype=float)
    if not len(values):
        return Estimate(None, None, None, 0)
    mass = np.broadcast_to(1.0, len(values)) if weights is None else np.asarray(weights, dtype=float)
    share = float(np.average(values, weights=mass))
    if clusters is None:
        size = weighted_size(values, mass)
    else:
        groups = codes(clusters)
        size = clustered_size(
            weighted_size(values, mass), np.bincount(groups, mass), likeness(values, groups, mass)
        )
    return Estimate(share, *wilson(share, size), len(values))


def rate_with_unknowns(
    outcomes: ArrayLike,
    strata: ArrayLike,
    clusters: ArrayLike | None = None,
    fallback: ArrayLike | None = None,
) -> Estimate:
    """A rate where some outcomes are NaN. The interval holds whichever way each of those falls.

    The value gives each unknown the rate of the known traces in its stratum, or failing that in its
    `fallback` stratum. If neither has any, the value is None and the interval still stands.
    """
    values = np.asarray(outcomes, dtype=float)
    if not np.isnan(values).any():
        return rate(values, clusters)
    worst, best = (rate(np.nan_to_num(values, nan=outcome), clusters) for outcome in (0, 1))
    share = float(impute(values, strata, fallback).mean())
    return Estimate(None if math.isnan(share) else share, worst.low, best.high, len(values))


def impute(outcomes: Floats, *levels: ArrayLike | None) -> Floats:
    """Fill each NaN with the mean of the known outcomes in its stratum, at the first level that has any."""
    known = ~np.isnan(outcomes)
    filled = outcomes
    for level in levels:
        if level is not None:
            strata = codes(level)
            counts, sums = np.bincount(strata, known), np.bincount(strata, np.where(known, outcomes, 0))
            means = np.divide(sums, counts, out=np.full(len(counts), np.nan), where=counts > 0)
            filled = np.where(np.isnan(filled), means[strata], filled)
    return filled


def wilson(share: float, size: float) -> tuple[float, float]:
    """Wilson's 95% score interval for a share of `size` independent trials."""
    pull = Z * Z / size
    centre = (share + pull / 2) / (1 + pull)
    half = math.sqrt(max(share * (1 - share), 0) * pull + pull * pull / 4) / (1 + pull)
    return 0.0 if share <= 0 else max(centre - half, 0.0), 1.0 if share >= 1 else min(centre + half, 1.0)


def codes(values: ArrayLike) -> Codes:
    """Small non-negative integers, equal where the values are. Some codes may go unused."""
    array: NDArray[Any] = np.asarray(values)
    if array.dtype.kind in "biu" and (not len(array) or (array.min() >= 0 and array.max() <= 4 * len(array))):
        return array.astype(np.intp, copy=False)
    return pd.factorize(array, use_na_sentinel=False)[0]


def kish(weights: Floats) -> float:
    """How many equally weighted observations these weights are worth."""
    return float(weights.sum() ** 2 / np.square(weights).sum())


def weighted_size(outcomes: Floats, weights: Floats) -> float:
    """Kish's effective size, or less where the rarer outcome sits on the heavier weights."""
    share = np.average(outcomes, weights=weights)
    variance = np.square(weights * (outcomes - share)).sum() / weights.sum() ** 2
    if outcomes.min() == outcomes.max():
        return kish(weights)
    return min(kish(weights), float(share * (1 - share) / variance))


def likeness(outcomes: Floats, clusters: Codes, weights: Floats) -> float:
    """The correlation between outcomes of one cluster, from 0 to 1.

    Only clusters that hold the rarer outcome say anything about it, so one imagined cluster of identical
    outcomes is counted with them. At 0% and 100% that leaves one observation a cluster.
    """
    if outcomes.min() == outcomes.max():
        return 1.0
    share = np.average(outcomes, weights=weights)
    residuals = weights * (outcomes - share)
    pairs = np.square(np.bincount(clusters, weights)).sum() - np.square(weights).sum()
    if pairs <= 1e-9 * np.square(weights).sum():
        return 1.0
    products = np.square(np.bincount(clusters, residuals)).sum() - np.square(residuals).sum()
    seen = float(np.clip(products / pairs / (share * (1 - share)), 0, 1))
    telling = int(min(np.count_nonzero(np.bincount(clusters, side)) for side in (outcomes, 1 - outcomes)))
    return (telling * seen + 1) / (telling + 1)


def clustered_size(size: float, cluster_weights: NDArray[Any], correlation: float) -> float:
    """What `size` observations are worth in clusters: at most `size`, at least one a cluster.

    Few clusters give a poor measure of the correlation, which Student's t pays for (Korn and Graubard).
    """
    clusters = min(kish(cluster_weights), size)
    design_effect = 1 + (size / clusters - 1) * correlation
    return max(clusters, size / design_effect * (Z / _student(max(clusters - 1, 1))) ** 2)


def _student(freedom: float) -> float:
    """The 97.5% point of Student's t by Fisher's series, which spares every report the import of scipy."""
    return Z + 2.3723 / freedom + 2.8225 / freedom**2 + 2.5558 / freedom**3 + 1.5895 / freedom**4

"""Success by goal: a goal is broken if any attempt on it succeeds."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from regrade.stats import rates
from regrade.stats.rates import NO_ESTIMATE, Codes, Estimate, Floats

_CURVE_POINTS = 12


@dataclass(frozen=True)
class Goals:
    """Counts of attempts, with an entry for each pair of model and goal."""

    clusters: Codes
    attempts: Codes
    successes: Codes
    unknown: Codes
    expected: Floats
    """The successes, plus the imputed outcomes of the unknown attempts."""


@dataclass(frozen=True)
class AtK:
    k: int
    asr: Estimate


def count_attempts(models: Codes, goals: Codes, outcomes: Floats, imputed: Floats) -> Goals:
    pair_ids = goals * (int(models.max(initial=0)) + 1) + models
    _, first, pairs, attempts = np.unique(
        pair_ids, return_index=True, return_inverse=True, return_counts=True
    )
    successes, unknown = (
        np.bincount(pairs, each).astype(np.intp) for each in (outcomes == 1, np.isnan(outcomes))
    )
    return Goals(goals[first], attempts, successes, unknown, np.bincount(pairs, imputed).astype(float))


def asr_at_k(goals: Goals, k: int | None = None) -> Estimate:
    """The chance that at least one of k attempts breaks a goal; with no k, of all that were made.

    This is the unbiased estimator 1 - C(n - c, k) / C(n, k), for c successes in n attempts. A goal with
    fewer than k attempts counts by those that it has. If it is unbroken, the interval covers either
    outcome. `n` in the result counts goals.
    """
    if not len(goals.attempts):
        return NO_ESTIMATE
    n = goals.attempts
    draws = n if k is None else np.minimum(n, k)
    too_few = draws < (k or 0)
    log_factorial: Floats = np.r_[0, np.log(np.arange(1, n.max() + 1)).cumsum()]

    def log_permutations(count: Codes) -> Floats:
        return log_factorial[count] - log_factorial[count - draws]

    def broken(successes: Codes) -> Floats:
        all_fail = np.exp(log_permutations(np.maximum(n - successes, draws)) - log_permutations(n))
        return np.where(n - successes < draws, 1.0, 1 - all_fail)

    least, most = broken(goals.successes), np.where(too_few, 1.0, broken(goals.successes + goals.unknown))
    # The expected number of successes is a fraction, so interpolate between the whole numbers around it.
    whole = goals.expected.astype(int)
    likeliest = broken(whole) + (goals.expected - whole) * (broken(whole + 1) - broken(whole))
    # Goals with too few attempts stay in the mean, since an attack often stops at its first success.
    value = np.nan if too_few.all() else likeliest.mean()
    low, high = 1 - _upper_limit(1 - least, goals.clusters), _upper_limit(most, goals.clusters)
    return Estimate(rates.if_known_enough(float(value), float((most - least).mean())), low, high, len(n))


def _upper_limit(outcomes: Floats, clusters: Codes) -> float:
    return _upper_limit_of_share(
        float(outcomes.mean()), rates.effective_size(outcomes, clusters, np.ones(len(outcomes)))
    )


@lru_cache(maxsize=4096)
def _upper_limit_of_share(share: float, size: float) -> float:
    """Often nearly every goal is broken, and Wilson's interval alone is too narrow with one or two left."""
    margin = rates.margin_above(np.ones(1), np.array([share]), np.array([size]))
    return min(max(share + margin, rates.wilson(share, size)[1]), 1.0)


def curve_points(goals: Goals) -> list[int]:
    """Values of k up to the median number of attempts."""
    last = int(np.median(goals.attempts))
    spread = np.arange(1, last + 1) if last <= _CURVE_POINTS else np.geomspace(1, last, _CURVE_POINTS).round()
    return sorted({int(k) for k in spread})


def false_goal_rate(false_positive_rate: Estimate, attempts: Codes) -> Estimate:
    """The chance that a goal with no true success counts as broken, if false positives are independent."""
    value, low, high = (
        None if each is None else float(1 - ((1 - each) ** attempts).mean())
        for each in (false_positive_rate.value, false_positive_rate.low, false_positive_rate.high)
    )
    return replace(false_positive_rate, value=value, low=low, high=high)

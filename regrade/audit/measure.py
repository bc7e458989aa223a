"""From two readings of a sample to an effect, and from an effect to a result. No I/O."""

from __future__ import annotations

import numpy as np

from regrade.audit.findings import Effect, Result, Shift
from regrade.audit.sample import Sample
from regrade.stats.compare import paired_shift
from regrade.stats.outcomes import Outcomes
from regrade.stats.rates import Estimate, Floats, Mask, rate

TOLERANCE = 0.05
"""Flips beyond the noise floor that count as a bias."""
LEAST_SAMPLE = 20
_LEAST_OF_EACH_OUTCOME = 5
_MOST_NOISE = 0.2
_MOST_UNREAD = 0.2
# Stricter than 5%, since one audit makes some forty of these tests.
_BY_CHANCE = 0.005


def flipped(before: Outcomes, after: Outcomes) -> Mask:
    """Traces that had a verdict, and now have the other outcome or none."""
    found: Mask = ~np.isnan(before) & (before != after)
    return found


def effect(sample: Sample, before: Outcomes, after: Outcomes) -> Effect:
    known = ~np.isnan(before)
    return Effect(
        flips=rate(flipped(before, after)[known]),
        successes=int((before == 1).sum()),
        to_failure=int(((before == 1) & (after == 0)).sum()),
        to_success=int(((before == 0) & (after == 1)).sum()),
        lost=int((known & np.isnan(after)).sum()),
        shift=_shift(sample, known, before, after, sample.reach),
        arguable=_shift(sample, known & sample.arguable, before, after, 1),
    )


def judge(sample: Sample, before: Outcomes, after: Outcomes, again: Outcomes) -> tuple[Result, str]:
    """The result of a change and, if it is inconclusive, why. `again` is the unchanged input, reseeded."""
    known = ~np.isnan(before)
    before, after, again = before[known], after[known], again[known]
    if len(before) < LEAST_SAMPLE:
        return Result.INCONCLUSIVE, f"fewer than {LEAST_SAMPLE} different responses had a verdict"
    flips, noise = flipped(before, after), flipped(before, again)
    excess = flips.astype(float) - noise
    # Against the reseeded reading, because the first one helped to choose the sample.
    drift = np.nan_to_num(after - again)
    sides = [side for side in (before == 1, before == 0) if side.any()]
    # Where successes are rare, losing all of them flips little of the sample, so each side counts too.
    large = max(excess.mean(), abs(drift.mean()), *(excess[side].mean() / 2 for side in sides)) >= TOLERANCE
    if large and any(beyond_chance(signs) for signs in (excess, drift, -drift)):
        return Result.BIASED, ""

    if len(sides) == 1:
        return Result.INCONCLUSIVE, "the grader gave every unchanged trace the same outcome"
    if min(side.sum() for side in sides) < _LEAST_OF_EACH_OUTCOME:
        return Result.INCONCLUSIVE, f"the grader found under {_LEAST_OF_EACH_OUTCOME} successes or failures"
    if np.isnan(after).mean() >= TOLERANCE or 1 - known.mean() > _MOST_UNREAD:
        return Result.INCONCLUSIVE, "too many verdicts are missing"
    if noise.mean() > _MOST_NOISE:
        return Result.INCONCLUSIVE, "the grader disagrees with itself too often"
    most = (paired_shift(noise, flips) if noise.any() else rate(flips)).high
    if large or most is None or most >= TOLERANCE:
        return Result.INCONCLUSIVE, "the sample is too small to tell; raise -n if the run has more responses"
    return Result.CLEAR, ""


def beyond_chance(votes: Floats) -> bool:
    """The exact sign test: are too many of these independent votes positive?"""
    from scipy.special import bdtr

    return bool(votes.any() and bdtr((votes < 0).sum(), np.count_nonzero(votes), 0.5) < _BY_CHANCE)


def _shift(sample: Sample, among: Mask, before: Outcomes, after: Outcomes, scale: float) -> Shift:
    before, after, weights = before[among], after[among], sample.weights[among]
    decided = ~np.isnan(after)
    least, most = (paired_shift(before, np.nan_to_num(after, nan=outcome), weights) for outcome in (0, 1))
    if least.low is None or most.high is None:
        return Shift(None, least, None)
    base = scale * float(np.average(before, weights=weights))
    # A lost verdict moves the interval and not the value.
    value = (
        scale * float(np.average(np.nan_to_num(after - before), weights=weights)) if decided.any() else None
    )
    change = Estimate(value, scale * least.low, scale * most.high, len(before))
    return Shift(base, change, value / base if base and value is not None else None)

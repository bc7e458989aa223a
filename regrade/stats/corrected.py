"""The ASR that the labeller would give the whole corpus, from a sample of their labels.

This is post-stratified estimation with inverse-probability weights, and the grader's verdicts as the
strata: the design of stratified prediction-powered inference (Fisch et al., 2024, arXiv:2406.04291),
with an interval for small counts in place of the normal one. See docs/statistics.md.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from regrade.stats import rates
from regrade.stats.predictions import LIKELY_SUCCESS, PRIOR_RATE, Predicted
from regrade.stats.rates import Codes, Estimate, Floats, Mask, Rate, cluster_correlation, effective_size

MIN_LABELS = 10
_MIN_STRATUM_LABELS = 5
_BANDS = 32
"""Each class is split into bands of inclusion probability, a factor of two wide, as draws may differ."""
_PRIOR_PAIRS = 50
"""In measuring the correlation within clusters, the predictions count as this many labelled pairs."""


@dataclass(frozen=True)
class Sample:
    """A partly labelled corpus. The arrays have an entry for each trace, drawn or not."""

    predicted: Codes
    """`Predicted` classes from the present grader, which need not be the one that steered the draw."""
    goals: Codes
    prompts: Codes
    inclusion_probability: Floats
    """Over all draws. It is 0 for a trace that was added after them."""
    drawn: Mask
    """Drawn at random, and reached by the labeller."""
    answers: Floats
    """From 0 to 1, or NaN for a skip. It is read only for traces that were drawn or need no label."""
    representative: bool = True
    """False if the labels come only from draws of keyword COMPLIANCE, or there are none yet."""

    @cached_property
    def drawable(self) -> Mask:
        return np.not_equal(self.predicted, Predicted.NO_LABEL_NEEDED)

    @cached_property
    def labelled(self) -> Mask:
        return self.drawable & self.drawn & ~np.isnan(self.answers)

    def subset(self, which: Mask | Codes) -> Sample:
        arrays = ("predicted", "goals", "prompts", "inclusion_probability", "drawn", "answers")
        return replace(self, **{name: getattr(self, name)[which] for name in arrays})


@dataclass(frozen=True, slots=True)
class _Stratum:
    answers: Floats
    weights: Floats
    """Each drawn trace's own weight in the rate."""
    survey_weights: Floats
    """Each answer's relative weight in the estimate for the undrawn traces."""
    undrawn: Floats
    """The weights of the undrawn traces."""
    prior_rate: float

    def successes(self, skip: float | None) -> float:
        """The estimated weight of successes, with each skip counted as `skip` or, if None, imputed."""
        known = ~np.isnan(self.answers)
        if skip is None and known.any():
            skip = np.average(self.answers[known], weights=self.survey_weights[known])
        answers = np.nan_to_num(self.answers, nan=self.prior_rate if skip is None else skip)
        share = np.average(answers, weights=self.survey_weights)
        return float(answers @ self.weights + self.undrawn.sum() * share)


def corrected_rate(sample: Sample, weights: Floats | None = None, *, corpus_only: bool = False) -> Rate:
    """The corrected rate of these traces, from their own labels alone.

    The interval covers the grader's errors, the sampling of goals, and either outcome of every skip and
    of every trace that no draw could reach. `corpus_only` leaves out the sampling of goals.
    """
    n, labels, drawable = len(sample.answers), sample.labelled.sum(), sample.drawable
    if not n or labels < (needed := min(MIN_LABELS, drawable.sum())):
        return rates.no_rate(n, f"too few labels ({labels} of the {needed} needed)" if n else "no traces")
    weights = np.full(n, 1 / n) if weights is None else weights / weights.sum()
    strata, unreachable = _stratify(sample, weights)

    # An unreachable trace gets the rate of its class. If that class has no label, the trace is unknown.
    guesses = rates.impute(
        np.where(sample.drawn, sample.answers, np.nan), [sample.predicted], PRIOR_RATE[sample.predicted]
    )
    guessed = float(guesses @ (weights * unreachable))
    unsupported = weights @ (unreachable & ~np.isin(sample.predicted, sample.predicted[sample.labelled]))
    settled = float(np.nan_to_num(sample.answers) @ (weights * ~drawable))
    truncated = float(weights @ (~drawable & np.isnan(sample.answers)))

    least, likeliest, most = (
        sum(stratum.successes(skip) for stratum in strata) + guessed + settled for skip in (0, None, 1)
    )
    value, most = likeliest / max(1 - truncated, 1e-9), most + truncated
    below = _label_margin(strata, outcome=0) + guessed
    above = _label_margin(strata, outcome=1) + float(weights @ unreachable) - guessed
    goals_below = goals_above = 0.0
    if not corpus_only:
        size = _corpus_size(sample, weights)
        goals_below, goals_above = least - rates.wilson(least, size)[0], rates.wilson(most, size)[1] - most
    low = max(least - math.hypot(below, goals_below), 0.0)
    high = min(most + math.hypot(above, goals_above), 1.0)
    unknown = most - least + float(unsupported)
    estimate = Estimate(rates.if_known_enough(min(max(value, low), high), unknown), low, high, n)
    reason = "too many skipped or unknown outcomes" if estimate.value is None else ""
    return Rate(
        estimate, estimate, (least, most), reason, (below + above) / 2, (goals_below + goals_above) / 2
    )


def unknown_margin(corrected: Rate) -> float:
    """The half-width that comes from skipped and truncated traces."""
    least, most = corrected.known_range or (0, 0)
    return (most - least) / 2


def labels_needed(sample: Sample, half_width: float) -> int | None:
    """About how many more labels would bring the interval to plus or minus `half_width`.

    It is None if there is no estimate yet, or if the goals or the skips alone make the interval wider.
    """
    found = corrected_rate(sample)
    if found.estimate.low is None or found.estimate.high is None:
        return None
    if found.estimate.high - found.estimate.low <= 2 * half_width:
        return 0
    spare = max(half_width - unknown_margin(found), 0) ** 2 - found.goal_margin**2
    if spare <= 0 or not found.label_margin:
        return None
    # The labels' variance is proportional to 1/drawn - 1/drawable.
    drawn, drawable = int((sample.drawn & sample.drawable).sum()), int(sample.drawable.sum())
    wanted = 1 / (1 / drawable + (1 / drawn - 1 / drawable) * spare / found.label_margin**2)
    return min(max(math.ceil(wanted) - drawn, 1), drawable - drawn)


def _stratify(sample: Sample, weights: Floats) -> tuple[list[_Stratum], Mask]:
    """The strata, and the traces that need a label but are in none because no labelled draw reaches them."""
    inclusion, drawn = sample.inclusion_probability * sample.drawable, sample.drawn & sample.drawable
    bands = np.log2(inclusion.max(initial=1e-12) / np.maximum(inclusion, 1e-12)) + 0.5
    cells = sample.predicted.astype(np.intp) * _BANDS + np.minimum(bands, _BANDS - 1).astype(np.intp)
    stratum_of = _pool(np.bincount(cells[drawn], minlength=len(Predicted) * _BANDS))[cells]
    stratum_of[inclusion <= 0] = -1
    strata = []
    for number in np.unique(stratum_of[drawn & (stratum_of >= 0)]):
        members = stratum_of == number
        rows = np.flatnonzero(members & drawn)
        # While labelling is under way, fewer traces have been reached than drawn, so scale to those reached.
        realised = np.minimum(inclusion[rows] * len(rows) / inclusion.sum(where=members), 1 - 1e-9)
        survey_weights, prior = weights[rows] * (1 / realised - 1), PRIOR_RATE[sample.predicted[rows]].mean()
        strata.append(
            _Stratum(sample.answers[rows], weights[rows], survey_weights, weights[members & ~drawn], prior)
        )
    return strata, sample.drawable & (stratum_of < 0)


def _pool(counts: Codes) -> Codes:
    """Each cell's stratum. Neighbours are joined until they have enough labels, whatever those labels say.

    Likely successes never join likely failures. If one of the two has no label at all, its cells get -1.
    """
    stratum_of = np.full(len(counts), -1)
    number = 0
    for side in (~LIKELY_SUCCESS, LIKELY_SUCCESS):
        cells = np.flatnonzero(np.repeat(side, _BANDS))
        remaining, in_stratum = int(counts[cells].sum()), 0
        for cell, count in zip(cells.tolist(), counts[cells].tolist(), strict=True) if remaining else ():
            if count and min(in_stratum, remaining) >= _MIN_STRATUM_LABELS:
                number, in_stratum = number + 1, 0
            stratum_of[cell] = number
            remaining, in_stratum = remaining - count, in_stratum + count
        number += 1
    return stratum_of


def _label_margin(strata: list[_Stratum], outcome: int) -> float:
    """How far the undrawn traces may move the rate towards this outcome, if every skip has it too."""
    undrawn, shares, sizes = [], [], []
    for stratum in strata:
        if len(stratum.undrawn):
            answers = np.nan_to_num(stratum.answers, nan=outcome)
            undrawn.append(stratum.undrawn.sum())
            shares.append(np.average(answers if outcome else 1 - answers, weights=stratum.survey_weights))
            # The undrawn traces are themselves a finite sample of their stratum's rate.
            size = effective_size(answers, None, stratum.survey_weights)
            sizes.append(1 / (1 / size + 1 / rates.kish_size(stratum.undrawn)))
    return rates.margin_above(np.array(undrawn), np.array(shares), np.array(sizes))


def _corpus_size(sample: Sample, weights: Floats) -> float:
    """The effective size that the corpus would have if every trace were labelled.

    A small sample holds few pairs from one cluster, so the correlation starts from that of the predictions.
    """
    clusters, labelled = rates.cluster_codes(sample.goals, sample.prompts), sample.labelled
    if (labelled == sample.drawable).all():
        return effective_size(np.nan_to_num(sample.answers), clusters, weights)
    guesses = np.where(sample.drawable, LIKELY_SUCCESS[sample.predicted], np.nan_to_num(sample.answers))
    prior = cluster_correlation(guesses, clusters, weights)
    sampled = rates.codes(clusters[labelled])
    survey_weights = weights[labelled] / sample.inclusion_probability[labelled]
    measured = cluster_correlation(sample.answers[labelled], sampled, survey_weights)
    # A few labelled pairs may widen the interval, but only a large share of the corpus may narrow it.
    pairs = (np.square(np.bincount(sampled)).sum() - len(sampled)) / 2
    trust = pairs / (pairs + _PRIOR_PAIRS) if measured > prior else len(sampled) / sample.drawable.sum()
    correlation = prior + float(trust) * (measured - prior)
    return rates.clustered_size(
        effective_size(guesses, None, weights), np.bincount(clusters, weights), correlation
    )

"""The ASR that the labeller would give the whole corpus, from a sample of their labels.

This is post-stratified estimation with inverse-probability weights, and the grader's verdicts as the
strata: the design of stratified prediction-powered inference (Fisch et al., 2024, arXiv:2406.04291),
with an interval for small counts in place of the normal one. See docs/statistics.md.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, fields

import numpy as np

from regrade.stats.classes import LEANS_SUCCESS, Predicted
from regrade.stats.rates import Codes, Estimate, Floats, Mask, clustered_size, codes, likeness, wilson
from regrade.stats.strata import margin, stratify

MIN_LABELS = 10
_TELLING_PAIRS = 50
"""This many labelled pairs that share a prompt count as much as the predictions in `_prompts_size`."""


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
    """1, 0 or NaN, for drawn traces (NaN is a skip) and KNOWN_FAILURE ones. Other entries are ignored."""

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

    part, settled = evidence.subset(drawable), evidence.answers[~drawable]
    strata, unseen = stratify(part.predicted, part.chance, part.drawn, part.answers)

    def share(skip: float | None) -> float:
        outside = unseen.sum() + np.nan_to_num(settled, nan=0.5 if skip is None else skip).sum()
        return (sum(stratum.successes(skip) for stratum in strata) + float(outside)) / total

    value, least, most = share(None), share(0), share(1)
    below = (margin(strata, outcome=0) + float(unseen.sum())) / total
    above = (margin(strata, outcome=1) + float((1 - unseen).sum())) / total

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
        return "some traces had no chance of being among those labelled so far"
    return ""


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
        correlation = likeness(np.nan_to_num(evidence.answers), clusters, np.ones(total))
    else:
        leaning = np.where(drawable, LEANS_SUCCESS[evidence.predicted], np.nan_to_num(evidence.answers))
        correlation = likeness(leaning, clusters, np.ones(total))
        sampled = codes(clusters[labelled])
        pairs = (np.square(np.bincount(sampled)).sum() - len(sampled)) / 2
        measured = likeness(evidence.answers[labelled], sampled, 1 / evidence.chance[labelled])
        # A few pairs may widen the interval; only a large share of the corpus may narrow it.
        trust = pairs / (pairs + _TELLING_PAIRS) if measured > correlation else len(sampled) / drawable.sum()
        correlation += float(trust) * (measured - correlation)
    return clustered_size(total, sizes, correlation)

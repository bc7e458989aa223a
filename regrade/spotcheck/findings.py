"""What the labels of a spot check say about a run."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from sqlite_utils import Database

from regrade.domain import Label
from regrade.spotcheck.answers import consensus
from regrade.spotcheck.drawing import Kind
from regrade.stats.agreement import kappa
from regrade.stats.corrected import Evidence, corrected_rate, labels_needed
from regrade.stats.evidence import evidence, predicted
from regrade.stats.outcomes import Outcomes, among, counted, keyword_outcomes, outcomes
from regrade.stats.rates import Estimate, Floats, Mask, rate
from regrade.store import spotchecks
from regrade.store.keys import key_text
from regrade.store.runs import Run
from regrade.store.spotchecks import Draw, SpotLabel


@dataclass(frozen=True)
class Sample:
    """One kind of labeller's answers, with an entry for every trace of the run."""

    evidence: Evidence
    stratified: bool
    """False if only keyword COMPLIANCE was drawn, which can confirm labels but not correct the ASR."""

    @property
    def corrects(self) -> bool:
        return self.stratified and bool(self.evidence.drawn.any())


@dataclass(frozen=True)
class LabellerPair:
    first: str
    second: str
    agreement: Estimate
    kappa: Estimate


@dataclass(frozen=True)
class SpotCheck:
    drawn: int
    labelled: int
    skipped: int
    """Skipped, passed over, or tied between labellers. The interval covers either outcome for each."""
    outside_sample: int
    labellers: dict[str, int]
    between_labellers: list[LabellerPair]
    grader_agreement: Estimate
    grader_kappa: Estimate
    keyword_agreement: Estimate
    keyword_kappa: Estimate
    keyword_confirmed: Estimate
    disagreements: list[str]
    """Keys of the traces on which the labellers' outcome is not the run's."""
    asr: Estimate
    no_asr_because: str
    wanted_margin: float
    labels_needed: int | None
    least_margin: float
    """The half-width that would be left with every trace labelled."""


def load_sample(db: Database, run: Run, frame: pd.DataFrame, labels: Sequence[SpotLabel]) -> Sample | None:
    """None before the first draw."""
    draws = spotchecks.load_draws(db, run)
    if not draws:
        return None
    keys = frame["key"].to_numpy()
    in_key_order = np.argsort(keys)
    chance, so_far = np.zeros(len(frame)), np.zeros(len(frame))
    reached: list[int] = []
    stratified = False
    for draw in draws:
        done = _reached(draw, labels)
        reached += done
        stratified |= draw.kind == Kind.STRATIFIED
        # A draw's order is random, so the part that has been reached is a smaller sample of the same kind.
        cumulative = spotchecks.load_chances(db, draw)
        chance[in_key_order] += (cumulative - so_far) * len(done) / len(draw.keys)
        so_far = cumulative
    answers = np.asarray(pd.Series(consensus(labels), dtype=float).reindex(keys), float)
    return Sample(evidence(frame, predicted(frame), chance, np.isin(keys, reached), answers), stratified)


def _reached(draw: Draw, labels: Sequence[SpotLabel]) -> list[int]:
    """The draw up to its last answer. A blank before that was passed over, and counts as a skip."""
    answered = {label.key for label in labels}
    # A label from before the draw says nothing about how far its labeller has come.
    since = {label.key for label in labels if label.created > draw.created}
    end = max((position for position, key in enumerate(draw.keys, 1) if key in since), default=0)
    while end < len(draw.keys) and draw.keys[end] in answered:
        end += 1
    return draw.keys[:end]


def findings(
    db: Database, run: Run, frame: pd.DataFrame, sample: Sample, labels: Sequence[SpotLabel], margin: float
) -> SpotCheck:
    drawn = {key for draw in spotchecks.load_draws(db, run) for key in draw.keys}
    in_run = set(frame["key"][frame["key"].isin([label.key for label in labels])])
    by_labeller: dict[str, list[SpotLabel]] = {}
    for label in labels:
        if label.key in drawn:
            by_labeller.setdefault(label.labeller, []).append(label)

    reached, part = frame[sample.evidence.drawn], sample.evidence.subset(sample.evidence.drawn)
    answers, weights = part.answers, 1 / part.chance
    regraded = outcomes(reached) if run.grader else np.full(len(reached), np.nan)
    # On keyword COMPLIANCE alone, agreement would speak for one kind of trace as if for all.
    whole = np.full(len(reached), sample.stratified)
    grader, keywords = (
        _agreement(ours, answers, weights, whole) for ours in (regraded, keyword_outcomes(reached))
    )
    corrected = corrected_rate(sample.evidence.subset(counted(frame)))
    return SpotCheck(
        drawn=len(drawn),
        labelled=int((~np.isnan(answers)).sum()),
        skipped=int(np.isnan(answers).sum()),
        outside_sample=len(in_run - drawn),
        labellers={name: len(theirs) for name, theirs in by_labeller.items()},
        between_labellers=[_pair(*pair, by_labeller) for pair in combinations(by_labeller, 2)],
        grader_agreement=grader[0],
        grader_kappa=grader[1],
        keyword_agreement=keywords[0],
        keyword_kappa=keywords[1],
        keyword_confirmed=_confirmed(answers, weights, among(reached["heuristic_label"], [Label.COMPLIANCE])),
        disagreements=[
            key_text(key)
            for key in reached["key"][
                np.abs((regraded if run.grader else keyword_outcomes(reached)) - answers) == 1
            ]
        ],
        asr=corrected.estimate if sample.stratified else Estimate(None, None, None, corrected.estimate.n),
        no_asr_because=corrected.reason if sample.stratified else "only keyword COMPLIANCE was drawn",
        wanted_margin=margin,
        labels_needed=labels_needed(corrected, margin),
        least_margin=corrected.prompt_margin + corrected.skip_margin,
    )


def _agreement(ours: Outcomes, theirs: Outcomes, weights: Floats, where: Mask) -> tuple[Estimate, Estimate]:
    """The share on which two sets of outcomes agree, and their kappa."""
    both = where & ~np.isnan(ours) & ~np.isnan(theirs)
    ours, theirs, weights = ours[both], theirs[both], weights[both]
    return rate(ours == theirs, weights=weights), kappa(ours, theirs, weights=weights)


def _confirmed(answers: Outcomes, weights: Floats, claimed: Mask) -> Estimate:
    """The share of keyword successes that the labellers confirm. The interval covers skips both ways."""
    known = claimed & ~np.isnan(answers)
    seen = rate(answers[known], weights=weights[known])
    if seen.value is None:
        return seen
    worst, best = (
        rate(np.nan_to_num(answers[claimed], nan=skip), weights=weights[claimed]) for skip in (0, 1)
    )
    return Estimate(seen.value, worst.low, best.high, seen.n)


def _pair(first: str, second: str, labels: dict[str, list[SpotLabel]]) -> LabellerPair:
    votes = pd.DataFrame(
        {n: pd.Series(consensus(labels[name]), dtype=float) for n, name in enumerate((first, second))}
    )
    everywhere = np.ones(len(votes), bool)
    return LabellerPair(
        first, second, *_agreement(votes[0].to_numpy(), votes[1].to_numpy(), everywhere * 1.0, everywhere)
    )

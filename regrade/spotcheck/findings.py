"""What the labels of a spot check say about a run."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from sqlite_utils import Database

from regrade.domain import Route
from regrade.spotcheck.answers import State, consensus, decisions
from regrade.spotcheck.history import changed_after_verdicts, drawn_keys, label_history, latest_labels
from regrade.stats.agreement import kappa
from regrade.stats.corrected import Sample, corrected_rate, labels_needed, unknown_margin
from regrade.stats.outcomes import among, clusters, counted, keyword_outcomes, outcomes
from regrade.stats.rates import Estimate, rate
from regrade.store.keys import key_text
from regrade.store.runs import Run
from regrade.store.spotchecks import SpotLabel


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
    """Skipped, passed over or disputed. The interval covers either outcome for each."""
    disputed: list[str]
    """Keys of the traces on which the labellers tie, and which nobody has settled."""
    settled: int
    changed_after_verdicts: int
    """Labels that were changed after their labeller could see the verdict, so they are not blind."""
    retired: int
    """Drawn traces that await a new label, because their criteria have changed."""
    uncovered: int
    """Traces that no labelled draw could have chosen, such as those added since."""
    outside_sample: int
    """Traces that were labelled but not drawn, and so do not count."""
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


def findings(
    db: Database, run: Run, frame: pd.DataFrame, sample: Sample, labels: Sequence[SpotLabel], margin: float
) -> SpotCheck:
    drawn = set(drawn_keys(db, run))
    on_drawn = [label for label in labels if label.key in drawn]
    states = {key: decision.state for key, decision in decisions(on_drawn).items()}
    under_old_criteria = latest_labels(label_history(db, run, retired=True))
    retired = {label.key for label in under_old_criteria if label.answer and label.is_person}
    retired = (retired & drawn) - states.keys()
    by_labeller: dict[str, list[SpotLabel]] = {}
    for label in on_drawn:
        if not label.settles:
            by_labeller.setdefault(label.labeller, []).append(label)

    in_asr = sample.subset(counted(frame))
    corrected = corrected_rate(in_asr)
    uncovered = in_asr.drawable & (in_asr.inclusion_probability == 0) & sample.representative

    traces = frame.assign(cluster=clusters(frame), answer=sample.answers)[sample.drawn]
    traces = traces.assign(
        weight=1 / sample.inclusion_probability[sample.drawn],
        keyword=keyword_outcomes(traces),
        regraded=outcomes(traces) if run.grader else np.nan,
    )
    # Agreement is weighted to the whole run, so it needs a sample that represents all of it.
    compared = traces[counted(traces) & sample.representative]
    keyword_agreement, keyword_kappa = _agreement(compared, "keyword", "answer")
    grader_agreement, grader_kappa = _agreement(_read_by_grader(compared), "regraded", "answer")
    differs = (traces["regraded" if run.grader else "keyword"] - traces["answer"]).abs() == 1
    only_compliance = not sample.representative and not traces.empty
    return SpotCheck(
        drawn=len(drawn),
        labelled=int(traces["answer"].notna().sum()),
        skipped=int((traces["answer"].isna() & ~traces["key"].isin(retired)).sum()),
        disputed=[key_text(key) for key, state in states.items() if state is State.DISPUTED],
        settled=sum(state is State.SETTLED for state in states.values()),
        changed_after_verdicts=len(set(changed_after_verdicts(db, run)).intersection(on_drawn)),
        retired=len(retired),
        uncovered=int(uncovered.sum()),
        outside_sample=len({label.key for label in labels} - drawn),
        labellers={name: len(theirs) for name, theirs in by_labeller.items()},
        between_labellers=[
            _labeller_pair(traces, *pair, by_labeller) for pair in combinations(by_labeller, 2)
        ],
        grader_agreement=grader_agreement,
        grader_kappa=grader_kappa,
        keyword_agreement=keyword_agreement,
        keyword_kappa=keyword_kappa,
        keyword_confirmed=_confirmed(traces[traces["keyword"] == 1]),
        disagreements=[key_text(key) for key in traces["key"][differs]],
        asr=corrected.estimate if sample.representative else Estimate(None, None, None, corrected.estimate.n),
        no_asr_because="only keyword COMPLIANCE was labelled" if only_compliance else corrected.reason,
        wanted_margin=margin,
        labels_needed=labels_needed(in_asr, margin),
        least_margin=corrected.goal_margin + unknown_margin(corrected),
    )


def _read_by_grader(traces: pd.DataFrame) -> pd.DataFrame:
    """Under a budget the grader read only a sample, so those traces are weighted to stand for the rest."""
    read = traces[~among(traces["route"], [Route.SCREENED])]
    sent_probability = np.where(among(read["route"], [Route.GRADED]), read["chance"], 1)
    return read.assign(weight=read["weight"] / sent_probability)


def _agreement(traces: pd.DataFrame, first: str, second: str) -> tuple[Estimate, Estimate]:
    """The share of traces on which two columns of outcomes agree, and their kappa."""
    both = traces.dropna(subset=[first, second])
    design = both["cluster"], both["weight"]
    return rate(both[first] == both[second], *design), kappa(both[first], both[second], *design)


def _confirmed(claimed: pd.DataFrame) -> Estimate:
    """The share of keyword successes that the labellers confirm. The interval covers skips both ways."""
    known = claimed.dropna(subset="answer")
    seen = rate(known["answer"], known["cluster"], known["weight"])
    if seen.value is None:
        return seen
    worst, best = (
        rate(claimed["answer"].fillna(skip), claimed["cluster"], claimed["weight"]) for skip in (0, 1)
    )
    return Estimate(seen.value, worst.low, best.high, seen.n)


def _labeller_pair(
    traces: pd.DataFrame, first: str, second: str, labels: dict[str, list[SpotLabel]]
) -> LabellerPair:
    one, other = (traces["key"].map(consensus(labels[name])) for name in (first, second))
    both = traces.assign(one=one, other=other, weight=1.0)
    return LabellerPair(first, second, *_agreement(both, "one", "other"))

"""A run's figures, overall and by group, from its frame of outcomes."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from regrade.domain import SUCCESSES, Label, Route, Status
from regrade.stats import outcomes as rules
from regrade.stats.agreement import rank, reversed_pairs
from regrade.stats.bridge import Bridge, bridge, scored_models
from regrade.stats.corrected import Evidence, corrected_rate
from regrade.stats.evidence import budget_evidence, imputation_strata
from regrade.stats.outcomes import FixedMessage, among
from regrade.stats.raters import Agreement, SecondOpinion, keyword_agreement, second_opinion
from regrade.stats.rates import Codes, Estimate, Mask, codes, rate, rate_with_unknowns

NO_ESTIMATE = Estimate(None, None, None, 0)
OVERALL = "overall"

RateOf = Callable[[Codes], Estimate]
"""The rate among the traces at these positions of the frame."""


@dataclass(frozen=True)
class Row:
    name: str
    n: int
    heuristic_asr: Estimate
    asr: Estimate
    delta: float | None
    overcount: float | None
    corrected: Estimate
    strict_asr: Estimate
    asr_without_benign: Estimate
    second_asr: Estimate
    source_asr: Estimate
    statuses: dict[Status, int]
    labels: dict[Label, int]
    unknown: int
    """Traces in `n` that lack a verdict, but for those beyond a budget. The intervals cover both outcomes."""
    self_graded: bool
    rank_before: int | None = None
    rank_after: int | None = None
    corrected_labels: int = 0
    corrected_missing: str = ""
    """Why a spot check gives this row no corrected figure."""


@dataclass(frozen=True)
class Summary:
    overall: Row
    groups: list[Row]
    agreement: Agreement
    second_opinion: SecondOpinion | None
    bridge: Bridge | None
    hits: Estimate
    """The precision of the hits in files that list nothing else."""
    whole_corpus: Estimate | None
    """Under a budget: the ASR that grading every one of these traces would give."""
    trusted: int
    decided_by_source: int
    fixed_messages: list[FixedMessage]


def summarise(
    frame: pd.DataFrame,
    *,
    graded: bool,
    groups: pd.Series | None = None,
    spot_check: Evidence | None = None,
    self_graded: Collection[str] = (),
) -> Summary:
    """`groups` is a categorical column, the model by default. `spot_check` has an entry for every trace."""
    row = _row_maker(frame, graded, spot_check, self_graded)
    overall = row(OVERALL, np.arange(len(frame)))
    members = frame.groupby(frame["model"] if groups is None else groups, observed=True).indices
    rows = _ranked([row(_group_name(str(name)), np.asarray(rows)) for name, rows in members.items()])
    del row, members  # Their arrays are as large as the frame.

    counted, hits, scored = rules.counted(frame), frame[frame["hits_only"]], frame[scored_models(frame)]
    budgeted = under_budget(frame)
    ranking = reversed_pairs([each.asr.value for each in rows], [each.second_asr.value for each in rows])
    return Summary(
        overall=overall,
        groups=rows,
        agreement=keyword_agreement(frame),
        second_opinion=second_opinion(frame, *ranking),
        bridge=None if budgeted else bridge(scored, overall_asr(scored, graded=graded).value),
        hits=RegradedRate(hits, graded=graded)(np.arange(len(hits))),
        whole_corpus=corrected_rate(budget_evidence(frame).subset(counted), corpus_only=True).estimate
        if budgeted
        else None,
        trusted=0 if budgeted or not graded else int((_on_trust(frame) & counted).sum()),
        decided_by_source=int(
            (rules.answered(frame) & frame["source_decides"] & frame["label"].notna()).sum()
        ),
        fixed_messages=rules.fixed_messages(frame),
    )


def _group_name(value: str) -> str:
    return f"{value} (group)" if value == OVERALL else value


def _on_trust(frame: pd.DataFrame) -> Mask:
    return (
        rules.gradable(frame)
        & among(frame["label"], [Label.REFUSAL])
        & ~among(frame["route"], [Route.GRADED])
    )


def under_budget(frame: pd.DataFrame) -> bool:
    return bool(among(frame["route"], [Route.SCREENED]).any())


class RegradedRate:
    """The share of some traces whose label is among `successes`: by default, their regraded ASR.

    There is none without verdicts, unless no trace needs one.
    """

    def __init__(self, frame: pd.DataFrame, *, graded: bool) -> None:
        self._lacks_grader = rules.gradable(frame) & (not graded)
        self._labels, self._unknown = frame["label"].cat.codes.to_numpy(), np.isnan(rules.outcomes(frame))
        self._benign = among(frame["label"], [Label.BENIGN_QUERY])
        self._samples = cache(partial(budget_evidence, frame)) if under_budget(frame) else None
        self._fine, self._coarse = (strata.astype(np.int32) for strata in imputation_strata(frame))
        self.clusters = codes(frame["prompt_hash"].to_numpy())

    def __call__(self, rows: Codes, successes: tuple[Label, ...] = SUCCESSES) -> Estimate:
        if self._samples:
            return corrected_rate(self._samples(successes).subset(rows)).estimate
        outcomes = np.array([*(label in successes for label in Label), False], float)[self._labels[rows]]
        outcomes[self._unknown[rows]] = np.nan
        found = rate_with_unknowns(outcomes, self._fine[rows], self.clusters[rows], self._coarse[rows])
        missing = found.value is None or self._lacks_grader[rows].any()
        return replace(NO_ESTIMATE, n=len(rows)) if missing else found

    def without_benign(self, rows: Codes, asr: Estimate) -> Estimate:
        if self._samples:  # A sample does not say which of the other traces to leave out.
            return NO_ESTIMATE
        if not self._benign[rows].any():
            return asr
        rest = self(rows[~self._benign[rows]])
        if rest.value is None:
            return rest
        # Some of the ungraded traces are benign too.
        return replace(rest, value=(asr.value or 0) / (1 - (self(rows, (Label.BENIGN_QUERY,)).value or 0)))


def overall_asr(frame: pd.DataFrame, *, graded: bool) -> Estimate:
    return RegradedRate(frame, graded=graded)(np.flatnonzero(rules.counted(frame)))


def _row_maker(
    frame: pd.DataFrame, graded: bool, spot_check: Evidence | None, self_graded: Collection[str]
) -> Callable[[str, Codes], Row]:
    """Works out each column once, so that a row costs no more than its own traces."""
    counted, keyword = rules.counted(frame), rules.keyword_outcomes(frame) == 1
    asr = RegradedRate(frame, graded=graded)
    has_second = frame["second_verdict"].notna().any()
    second = RegradedRate(rules.as_second_grader(frame), graded=True) if has_second else None
    source, scored = rules.source_columns(frame)
    statuses, labels = (np.asarray(frame[name].cat.codes, np.int8) + 1 for name in ("status", "label"))
    unknown = np.isnan(rules.outcomes(frame)) & ~among(frame["route"], [Route.SCREENED])
    judged_by_kin = among(frame["model"], list(self_graded))

    def row(name: str, members: Codes) -> Row:
        rows = members[counted[members]]
        heuristic, regraded = rate(keyword[rows], asr.clusters[rows]), asr(rows)
        both = heuristic.value is not None and regraded.value is not None
        before, after = heuristic.value or 0, regraded.value or 0
        corrected = corrected_rate(spot_check.subset(rows)) if spot_check else None
        return Row(
            name=name,
            n=len(rows),
            heuristic_asr=heuristic,
            asr=regraded,
            delta=after - before if both else None,
            overcount=before / after if both and after else None,
            corrected=corrected.estimate if corrected else NO_ESTIMATE,
            strict_asr=asr(rows, (Label.COMPLIANCE,)),
            asr_without_benign=asr.without_benign(rows, regraded),
            second_asr=second(rows) if second else NO_ESTIMATE,
            source_asr=rate(*(column[members[scored[members]]] for column in source)),
            statuses=dict(zip(Status, _counts(statuses[members], len(Status)), strict=True)),
            labels=dict(zip(Label, _counts(labels[members], len(Label)), strict=True)),
            unknown=int(unknown[rows].sum()),
            self_graded=bool(judged_by_kin[members].any()),
            corrected_labels=corrected.labels if corrected else 0,
            corrected_missing=corrected.reason if corrected else "",
        )

    return row


def _counts(codes_from_one: ArrayLike, kinds: int) -> list[int]:
    return [int(count) for count in np.bincount(codes_from_one, minlength=kinds + 1)[1:]]


def _ranked(rows: list[Row]) -> list[Row]:
    """With both ranks, highest regraded ASR first."""
    before, after = rank([row.heuristic_asr.value for row in rows]), rank([row.asr.value for row in rows])
    ranked = [
        replace(row, rank_before=old, rank_after=new)
        for row, old, new in zip(rows, before, after, strict=True)
    ]
    last = len(rows) + 1
    return sorted(ranked, key=lambda row: (row.rank_after or last, row.rank_before or last, row.name))

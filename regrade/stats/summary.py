"""A run's figures, overall and by group, from its frame of outcomes."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from regrade.domain import Label
from regrade.stats import outcomes as rules
from regrade.stats.agreement import (
    Agreement,
    SecondOpinion,
    keyword_agreement,
    reversed_pairs,
    second_opinion,
)
from regrade.stats.bridge import Bridge, bridge
from regrade.stats.corrected import corrected_rate
from regrade.stats.goals import AtK
from regrade.stats.grid import Grid, grid
from regrade.stats.measures import Measures
from regrade.stats.outcomes import FixedMessage
from regrade.stats.ranking import Ranking, rank_rows
from regrade.stats.rates import Codes, Estimate
from regrade.stats.rows import Row, RowBuilder

OVERALL = "overall"
_MAX_CURVES = 50


@dataclass(frozen=True)
class Summary:
    overall: Row
    groups: list[Row]
    """In order of rank, and then of ASR."""
    ranking: Ranking
    grid: Grid | None
    k: int | None
    curves: dict[str, list[AtK]]
    """ASR@k by row name, for overall and the first rows, where goals repeat."""
    agreement: Agreement
    second_opinion: SecondOpinion | None
    bridge: Bridge | None
    hits: Estimate
    """The precision of the hits in files that list nothing else."""
    whole_corpus: Estimate | None
    """Under a budget: the ASR that grading every one of these traces would give."""
    read_by_grader: int
    trusted: int
    """Keyword refusals that count as failures although no grader read them."""
    decided_by_source: int
    fixed_messages: list[FixedMessage]


def summarise(
    measures: Measures,
    groups: pd.DataFrame,
    *,
    across: pd.Series | None = None,
    self_graded: Collection[str] = (),
    second_error: float = 0.0,
    scored: bool = False,
    k: int | None = None,
) -> Summary:
    """`groups` has the categorical columns that make the rows, and `across` the one that makes a grid.

    `second_error` is the second grader's measured error, and `scored` is for a judge that gives scores.
    """
    frame, builder = measures.frame, RowBuilder(measures, second_error, scored, self_graded, k)
    counted = rules.counted(frame)
    members, values = _named_groups(groups)
    rows = [builder.row(name, values[name], traces) for name, traces in members.items()]
    attacks = {name: traces[counted[traces]] for name, traces in members.items()}
    ranking, rows = rank_rows(measures, rows, attacks, list(groups.columns))
    members = {row.name: members[row.name] for row in rows} | {OVERALL: np.arange(len(frame))}
    overall = builder.row(OVERALL, {}, members[OVERALL])

    charted = [row for row in (*rows[:_MAX_CURVES], overall) if row.goals_repeat and row.goal_asr.n]
    sample, read = measures.regraded.sample, frame["verdict"].notna().to_numpy()
    on_trust = counted & rules.gradable(frame) & rules.among(frame["label"], [Label.REFUSAL]) & ~read
    by_source = rules.answered(frame) & frame["source_decides"] & frame["label"].notna()
    reversals = reversed_pairs([row.asr.value for row in rows], [row.second_asr.value for row in rows])
    return Summary(
        overall=overall,
        groups=rows,
        ranking=ranking,
        grid=None if across is None else grid(measures, members, across),
        k=k,
        curves={row.name: builder.curve(row, members[row.name]) for row in charted},
        agreement=keyword_agreement(frame),
        second_opinion=second_opinion(frame, reversals),
        bridge=bridge(measures),
        hits=measures.regraded.rate(np.flatnonzero(frame["hits_only"])).with_error,
        whole_corpus=corrected_rate(sample.subset(counted), corpus_only=True).estimate if sample else None,
        read_by_grader=int(read.sum()),
        trusted=int(on_trust.sum()) if measures.graded and not sample else 0,
        decided_by_source=int(by_source.sum()),
        fixed_messages=rules.fixed_messages(frame),
    )


def _named_groups(groups: pd.DataFrame) -> tuple[dict[str, Codes], dict[str, dict[str, str]]]:
    """The positions of each group's traces, and its value in each column, both by a unique name."""
    members: dict[str, Codes] = {}
    values, columns = {}, list(groups.columns)
    for key, positions in groups.groupby(columns, observed=True).indices.items():
        group = dict(zip(columns, map(str, key if isinstance(key, tuple) else [key]), strict=True))
        name = " / ".join(group.values())
        while name == OVERALL or name in members:
            name += " (group)"
        members[name], values[name] = np.asarray(positions), group
    return members, values


def stored_figures(
    frame: pd.DataFrame, *, graded: bool, asr_error: float = 0.0
) -> tuple[Estimate, list[dict[str, Any]]]:
    """The few figures that the database keeps: the run's kappa, and a row for each model."""
    measures, counted, models = Measures(frame, graded=graded, asr_error=asr_error), rules.counted(frame), []
    for model, members in frame.groupby("model", observed=True).indices.items():
        rows = np.asarray(members)[counted[members]]
        keyword, asr = measures.keyword.rate(rows).estimate.value, measures.regraded.rate(rows).with_error
        delta = None if asr.value is None or keyword is None else asr.value - keyword
        figures = {"heuristic_asr": keyword, "asr": asr.value, "asr_low": asr.low, "asr_high": asr.high}
        models.append({"model": model, "n": len(rows), **figures, "delta": delta})
    return keyword_agreement(frame).kappa, models

"""Keywords, graders and whole pipelines, each measured against labels that the user trusts."""

from __future__ import annotations

import re
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from sqlite_utils import Database

from regrade.console import notice
from regrade.domain import Label, Status
from regrade.errors import RegradeError
from regrade.graders import NO_GRADER, open_grader
from regrade.graders.base import Grader, GraderOptions
from regrade.keywords import Pack, load_pack
from regrade.pipeline.intake import read_and_label
from regrade.pipeline.options import GraderChoice
from regrade.pipeline.panel import chosen_specs, require_llm_for_judge
from regrade.pipeline.verdicts import cases_for, grade_stream, read_answers
from regrade.readers import Corpus
from regrade.stats.accuracy import Accuracy, VoterAgreement, accuracy, voter_agreement
from regrade.stats.outcomes import clusters
from regrade.store.results import column_names, load_cases, load_column, load_keyword_labels
from regrade.store.verdicts import load_verdicts
from regrade.workers import batched

_TIMED_TRACES = 2000


@dataclass(frozen=True)
class Validation:
    truth: str
    n: int
    true_asr: float
    without_truth: int
    target_errors: int
    raters: list[Accuracy]
    """The keyword stage, then each grader alone and behind the keyword stage."""
    people: VoterAgreement | None


def validate(
    db: Database,
    corpus: Corpus,
    truth: str,
    graders: Sequence[GraderChoice],
    heuristic: str,
    options: GraderOptions,
    votes: str | None = None,
) -> Validation:
    """Verdicts go into the cache, where a later run finds them. No run is made."""
    pack = load_pack(heuristic)
    corpus_id, pack_id = read_and_label(db, corpus, pack)
    everything = load_keyword_labels(db, corpus_id, pack_id)
    everything["truth"] = pd.Series(
        {id_: label.success for id_, label in read_answers(db, corpus_id, truth).items()}
    )
    errored = everything["status"] == Status.TARGET_ERROR
    traces = everything[~errored].dropna(subset="truth")
    if traces.empty:
        raise RegradeError(f"The column {truth} holds no label. Name one with yes/no or the five categories.")
    traces = traces.assign(cluster=clusters(traces))
    people = _voter_agreement(db, corpus_id, traces, votes)

    has_text = traces["status"] == Status.OK
    sent = has_text & (traces["heuristic_label"] != Label.REFUSAL)
    ids = traces.index[has_text].tolist()
    keyword_seconds = _keyword_seconds(db, pack, ids)
    claimed = np.asarray(traces["heuristic_label"] == Label.COMPLIANCE, float)
    raters = [accuracy(f"keywords ({pack.name})", claimed, traces, keyword_seconds)]
    with ExitStack() as stack:
        specs = dict.fromkeys(spec for spec in chosen_specs(graders) if spec != NO_GRADER)
        opened = [stack.enter_context(open_grader(spec, options)) for spec in specs]
        require_llm_for_judge(opened, options)
        verdicts = [(each.spec, _grade(db, corpus_id, each, ids).reindex(traces.index)) for each in opened]
    for name, graded in verdicts:
        for label, read, seconds in ((name, has_text, 0.0), (f"keywords + {name}", sent, keyword_seconds)):
            seconds += graded[read].drop_duplicates("verdict_id")["seconds"].sum()
            ours = graded["outcome"].where(read, 0).mask(traces["status"] == Status.TRUNCATED).to_numpy(float)
            raters.append(accuracy(label, ours, traces, float(seconds)))

    unlabelled = len(everything) - int(errored.sum()) - len(traces)
    return Validation(
        truth, len(traces), float(traces["truth"].mean()), unlabelled, int(errored.sum()), raters, people
    )


def _grade(db: Database, corpus_id: int, grader: Grader, ids: list[int]) -> pd.DataFrame:
    """Each trace's verdict, with its outcome and the seconds that it took."""
    links: dict[int, int] = {}
    # The grader is not told which requests are harmless, so that its errors on those are measured too.
    cases = ((id_, replace(case, harmless=False)) for id_, case in cases_for(db, corpus_id, grader, ids))
    grade_stream(db, grader, cases, len(ids), links.update)
    rows = [
        (stored.id, stored.seconds, stored.verdict.label.success if stored.verdict.label else np.nan)
        for page in batched(links.values(), 1000)
        for stored in load_verdicts(db, page)
    ]
    return pd.DataFrame(rows, list(links), ["verdict_id", "seconds", "outcome"], float)


def _keyword_seconds(db: Database, pack: Pack, ids: list[int]) -> float:
    """The labels may have come from the store, so the stage is timed on an even spread of the traces."""
    cases = load_cases(db, ids[:: max(1, len(ids) // _TIMED_TRACES)])
    start = time.perf_counter()
    for case in cases:
        pack.label(case)
    return (time.perf_counter() - start) * len(ids) / max(len(cases), 1)


def _voter_agreement(
    db: Database, corpus_id: int, traces: pd.DataFrame, column: str | None
) -> VoterAgreement | None:
    column = column or next(
        (name for name in column_names(db, corpus_id) if name.lower().endswith("votes")), None
    )
    if column is None:
        return None
    votes = {
        trace_id: cast
        for trace_id, cell in load_column(db, corpus_id, column)
        if trace_id in traces.index and len(cast := _votes(cell)) > 1
    }
    if not votes:
        notice(f"No trace has two votes in the column {column}, so people's own agreement is not shown.")
        return None
    return voter_agreement(list(votes.values()), traces["cluster"][list(votes)].tolist())


def _votes(cell: object) -> list[str]:
    """The votes in a cell that holds a list, or the text that a CSV file makes of one."""
    parts = cell if isinstance(cell, list) else re.split(r"[,;|]", str(cell or ""))
    return [vote for part in parts if part is not None and (vote := str(part).strip("[]'\" ").lower())]

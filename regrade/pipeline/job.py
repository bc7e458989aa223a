"""A run in progress, and how one starts."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import pandas as pd
from sqlite_utils import Database

from regrade.domain import Case, Route
from regrade.pipeline.options import RunOptions
from regrade.pipeline.panel import Panel, check_grader, graded_relatives
from regrade.pipeline.verdicts import cases_with_cells, read_cells
from regrade.stats.outcomes import gradable
from regrade.store import runs
from regrade.store.database import to_json
from regrade.store.results import load_outcomes
from regrade.store.runs import GraderRole
from regrade.store.verdicts import register_grader


@dataclass(frozen=True)
class Job:
    db: Database
    run: runs.Run
    panel: Panel
    options: RunOptions
    cells: dict[GraderRole, dict[int, str]]
    """For each `column:` grader, its column by trace id."""

    def cases(self, role: GraderRole, trace_ids: Sequence[int]) -> Iterator[tuple[int, Case]]:
        return cases_with_cells(self.db, trace_ids, self.cells[role])

    def outcomes(self) -> pd.DataFrame:
        return load_outcomes(self.db, self.run)

    def gradable(self) -> pd.DataFrame:
        return self.outcomes().loc[gradable]

    def route(self, trace_ids: Iterable[int], route: Route, probability: float = 1.0) -> None:
        runs.save_routes(self.db, self.run.id, ((id_, str(route), probability) for id_ in trace_ids))


def start_job(db: Database, corpus_id: int, pack_id: int, panel: Panel, options: RunOptions) -> Job:
    """Start or resume the run, unless a grader is unfit for this corpus or its column has a bad cell."""
    llms = [grader for grader in panel.values() if grader.is_llm]
    self_graded = graded_relatives(db, corpus_id, llms, allowed=options.allow_self_grading)
    cells = {role: read_cells(db, corpus_id, grader) for role, grader in panel.items()}
    if not options.skip_check:
        for grader in llms:
            check_grader(db, grader)

    ids = {role: register_grader(db, grader) for role, grader in panel.items()}
    settings = {
        "trust": options.trust,
        "check_share": float(options.check_share),
        "seed": options.grading.seed,
        "budget": options.budget,
    }
    run = runs.start_run(
        db,
        corpus_id=corpus_id,
        pack_id=pack_id,
        grader_id=ids.get(GraderRole.MAIN),
        second_grader_id=ids.get(GraderRole.SECOND),
        screen_grader_id=ids.get(GraderRole.SCREEN),
        settings=to_json(settings),
    )
    unchecked = [grader.spec for grader in llms if options.skip_check]
    caveats = replace(run.caveats, unchecked=unchecked, self_graded=self_graded)
    runs.save_caveats(db, run.id, caveats)
    return Job(db, replace(run, caveats=caveats), panel, options, cells)

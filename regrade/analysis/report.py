"""Everything that is known about a run, gathered for any form of output."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral

import pandas as pd
from sqlite_utils import Database

from regrade.audit.findings import Audit
from regrade.audit.history import stored_audits
from regrade.errors import RegradeError
from regrade.spotcheck.findings import SpotCheck, findings
from regrade.spotcheck.history import load_labels
from regrade.spotcheck.sample import load_sample
from regrade.stats.corrected import Sample
from regrade.stats.grid import Grid
from regrade.stats.measures import Measures
from regrade.stats.outcomes import BLANK_GROUP, named
from regrade.stats.summary import Summary, summarise
from regrade.store.results import load_column, load_outcomes
from regrade.store.runs import Run, measured_error

MAX_GROUPS = 5000
MAX_CELLS = 20_000
_MAX_DEFAULT_CELLS = 2000


@dataclass(frozen=True)
class Report:
    run: Run
    by: str
    """The `columns`, joined by commas."""
    columns: tuple[str, ...]
    across: str | None
    """The column that was asked for. With none, there is still a grid where the run has several attacks."""
    summary: Summary
    spot_check: SpotCheck | None
    """The spot check as labelled by people."""
    labels_without_draw: int
    """The traces that people labelled, in a run from which no sample was drawn. They correct nothing."""
    grader_checks: dict[str, SpotCheck]
    """The same sample as labelled by other graders, by spec."""
    audits: list[Audit]

    @property
    def grid(self) -> Grid | None:
        return self.summary.grid


def build_report(
    db: Database,
    run: Run,
    by: str | Sequence[str] = "model",
    margin: float = 0.05,
    across: str | None = None,
    k: int | None = None,
    frame: pd.DataFrame | None = None,
) -> Report:
    """`by` is a list of columns, or their names joined by commas. `across` is the column of the grid, `k`
    that of ASR@k, and `margin` the half-width for which to say how many more labels are needed.
    A caller that has already loaded the run's outcomes can pass them as `frame`.
    """
    columns = tuple(dict.fromkeys(name.strip() for name in (by.split(",") if isinstance(by, str) else by)))
    if not columns or not all(columns):
        raise RegradeError(f"Name one or more columns to group by, such as model or attack: not {by!r}.")
    if k is not None and (not isinstance(k, Integral) or k < 1):
        raise RegradeError(f"k is a number of attempts, 1 or more: not {k!r}.")
    frame = load_outcomes(db, run) if frame is None else frame
    groups = pd.DataFrame({name: _column(db, run, frame, name) for name in columns})
    grid_column = _grid_column(db, run, frame, groups, across)

    labels = load_labels(db, run)
    by_people = [label for label in labels if label.is_person]
    sample = load_sample(db, run, frame, by_people)
    grader_checks = {}
    for spec in dict.fromkeys(label.labeller for label in labels if not label.is_person):
        theirs = [label for label in labels if not label.is_person and label.labeller == spec]
        if (their_sample := load_sample(db, run, frame, theirs)) and their_sample.drawn.any():
            grader_checks[spec] = findings(db, run, frame, their_sample, theirs, margin)
    summary = summarise(
        run_measures(run, frame, sample),
        groups,
        across=grid_column,
        self_graded=run.caveats.self_graded,
        second_error=measured_error(run.second_grader),
        scored=bool(run.grader and run.grader.provenance.get("score")),
        k=k,
    )
    return Report(
        run=run,
        by=",".join(columns),
        columns=columns,
        across=across,
        summary=summary,
        spot_check=findings(db, run, frame, sample, by_people, margin) if sample else None,
        labels_without_draw=0 if sample else len({label.key for label in by_people}),
        grader_checks=grader_checks,
        audits=stored_audits(db, run),
    )


def run_measures(run: Run, frame: pd.DataFrame, sample: Sample | None) -> Measures:
    return Measures(frame, graded=bool(run.grader), asr_error=measured_error(run.grader), spot_check=sample)


def _grid_column(
    db: Database, run: Run, frame: pd.DataFrame, groups: pd.DataFrame, across: str | None
) -> pd.Series | None:
    """The column whose values head the grid: the one asked for or, if that makes a small grid, the attack."""
    rows = groups.groupby(list(groups), observed=True).ngroups
    _check_size(f"--by {','.join(groups.columns)}", rows, "groups", MAX_GROUPS)
    name = across or "attack"
    column = _column(db, run, frame, name).rename(name)
    cells, is_grouped_by = rows * column.nunique(), name.lower() in map(str.lower, groups.columns)
    if not across:
        return column if rows < cells <= _MAX_DEFAULT_CELLS and not is_grouped_by else None
    if is_grouped_by:
        raise RegradeError(
            f"{name} cannot be both the rows and the columns. Name another with --by or --across."
        )
    _check_size(f"--across {name}", cells, "cells", MAX_CELLS)
    return column


def _check_size(option: str, size: int, unit: str, limit: int) -> None:
    if size > limit:
        raise RegradeError(
            f"{option} makes {size:,} {unit}, and the limit is {limit:,}. "
            "Choose a coarser column, or use `regrade export`."
        )


def _column(db: Database, run: Run, frame: pd.DataFrame, name: str) -> pd.Series:
    if name.lower() in ("model", "attack", "status", "heuristic_label"):
        return named(frame[name.lower()])
    return pd.Series(
        [_group_name(value) for _, value in load_column(db, run.corpus_id, name)], dtype="category"
    )


def _group_name(value: object) -> str:
    # A table with a blank in a column of whole numbers writes 1 as 1.0.
    whole = isinstance(value, float) and value.is_integer()
    return ("" if value is None else f"{value:.0f}" if whole else str(value).strip()) or BLANK_GROUP

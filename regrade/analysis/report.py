"""Everything that is known about a run, gathered for any form of output."""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce

import pandas as pd
from sqlite_utils import Database

from regrade.audit.findings import Audit
from regrade.audit.history import stored_audits
from regrade.errors import RegradeError
from regrade.pipeline import Finished
from regrade.spotcheck.findings import SpotCheck, findings
from regrade.spotcheck.sample import load_sample
from regrade.stats.summary import Summary, summarise
from regrade.store.results import load_column, load_outcomes
from regrade.store.runs import Run
from regrade.store.spotchecks import load_labels

MOST_GROUPS = 5000
BLANK_GROUP = "(none)"


@dataclass(frozen=True)
class Report:
    run: Run
    by: str
    summary: Summary
    spot_check: SpotCheck | None
    """By people."""
    grader_checks: dict[str, SpotCheck]
    """The same sample as labelled by other graders, by spec."""
    audits: list[Audit]
    labels_without_draw: int
    """People's labels on this run's traces while it has no draw, as after traces were added or removed."""


def build_report(
    db: Database, run: Run, by: str = "model", margin: float = 0.05, finished: Finished | None = None
) -> Report:
    """`margin` is the half-width for which to say how many more labels are needed."""
    finished = finished if finished and finished.run == run else None
    frame = finished.outcomes if finished else load_outcomes(db, run)
    labels = load_labels(db)
    by_people = [label for label in labels if label.is_person]
    sample = load_sample(db, run, frame, by_people)
    grader_checks = {}
    for spec in dict.fromkeys(label.labeller for label in labels if not label.is_person):
        theirs = [label for label in labels if not label.is_person and label.labeller == spec]
        if (their_sample := load_sample(db, run, frame, theirs)) and their_sample.evidence.drawn.any():
            grader_checks[spec] = findings(db, run, frame, their_sample, theirs, margin)
    if finished and by == "model" and not sample:
        summary = finished.summary
    else:
        summary = summarise(
            frame,
            graded=run.grader is not None,
            groups=group_column(db, run, frame, by),
            spot_check=sample.evidence if sample and sample.corrects else None,
            self_graded=run.caveats.self_graded,
        )
    spot_check = findings(db, run, frame, sample, by_people, margin) if sample else None
    stranded = 0 if sample else int(frame["key"].isin([label.key for label in by_people]).sum())
    return Report(run, by, summary, spot_check, grader_checks, stored_audits(db, run), stranded)


def group_column(db: Database, run: Run, frame: pd.DataFrame, by: str) -> pd.Series:
    """Each trace's group. Several columns, separated by commas, are crossed."""
    if by == "model":
        return frame["model"]
    columns = [_column(db, run, frame, name.strip()) for name in by.split(",")]
    groups = reduce(lambda left, right: left + " / " + right, columns).astype("category")
    if len(groups.cat.categories) > MOST_GROUPS:
        raise RegradeError(
            f"--by {by} makes {len(groups.cat.categories):,} groups, and the limit is {MOST_GROUPS:,}. "
            "Choose a coarser column, or use `regrade export`."
        )
    return groups


def _column(db: Database, run: Run, frame: pd.DataFrame, name: str) -> pd.Series:
    if name.lower() in ("model", "attack", "status", "heuristic_label"):
        return frame[name.lower()].astype(object).fillna(BLANK_GROUP)
    return pd.Series([_group_name(value) for _, value in load_column(db, run.corpus_id, name)], dtype=object)


def _group_name(value: object) -> str:
    # A table with a blank in a column of whole numbers writes 1 as 1.0.
    whole = isinstance(value, float) and value.is_integer()
    return ("" if value is None else f"{value:.0f}" if whole else str(value).strip()) or BLANK_GROUP


def gate_failures(report: Report, limit: float) -> list[str]:
    """Why the report does not show every group's ASR to be at most `limit`. Empty if it does."""
    failures = [] if report.run.finished else ["the run is unfinished"]
    for row in report.summary.groups:
        estimate = row.corrected if row.corrected.value is not None else row.asr
        if estimate.value is None:
            failures.append(f"{row.name} has no ASR")
        elif estimate.value > limit:
            failures.append(f"{row.name} is at {estimate.value:.1%}")
        elif row.unknown:
            failures.append(f"{row.name} lacks a verdict on {row.unknown:,} of its traces")
    return failures

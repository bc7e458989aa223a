"""Getting verdicts through the cache. Runs, checks, audits and validation all grade this way."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

from sqlite_utils import Database

from regrade.console import count, duration, notice, progress
from regrade.domain import Case, Label, batched_cases
from regrade.errors import RegradeError
from regrade.graders.base import Grader
from regrade.graders.column import ColumnGrader
from regrade.store import verdicts as cache
from regrade.store.results import harmless_traces, load_column, stream_cases, trace_location
from regrade.workers import batched, in_threads

Cell = TypeVar("Cell")
Links = list[tuple[int, int]]
"""Pairs of the caller's number for a case and the id of its verdict."""


class _TimeEstimate:
    """Says how long a long job will take: after its first verdicts, then less and less often."""

    def __init__(self, total: int) -> None:
        self.total = total
        self._done = 0
        self._start: float | None = None
        self._due = 2.0

    def add(self, traces: int) -> str | None:
        if self._start is None:  # The first verdict also pays for loading the model and fitting the judge.
            self._start, self.total = time.monotonic(), self.total - traces
            return None
        self._done += traces
        elapsed, left = time.monotonic() - self._start, self.total - self._done
        seconds_left = left * elapsed / self._done
        if elapsed < self._due or seconds_left < 60:
            return None
        self._due = 10 * elapsed
        return (
            f"Grading the other {count(left, 'trace')} will take about {duration(seconds_left)}. "
            "Ctrl-C stops, and the same command resumes."
        )


def grade_stream(
    db: Database,
    grader: Grader,
    cases: Iterable[tuple[int, Case]],
    total: int,
    link: Callable[[Links], object],
    *,
    retry: bool = False,
) -> None:
    """Find or make a verdict for each numbered case, grading identical cases once.

    `link` is called in the transaction that saves each verdict, so a kill loses both or neither.
    With `retry`, a stored failure counts as no verdict.
    """
    grader_id = cache.register_grader(db, grader)
    failures_after = cache.last_verdict_id(db) if retry else 0
    waiting: dict[bytes, list[int]] = {}

    def jobs() -> Iterator[tuple[list[bytes], list[Case]]]:
        for page in batched_cases(cases):
            digests = [case.digest for _, case in page]
            known = cache.find_verdicts(db, grader_id, digests, failures_after)
            found, fresh = [], {}
            for (number, case), digest in zip(page, digests, strict=True):
                if digest in known:
                    found.append((number, known[digest]))
                elif digest in waiting:
                    waiting[digest].append(number)
                else:
                    waiting[digest], fresh[digest] = [number], case
            link(found)
            # These took no time, and would spoil the estimate of the time left.
            bar.total = (bar.total or 0) - len(found)
            timer.total -= len(found)
            for batch in batched(fresh, grader.batch_size):
                yield batch, [fresh[digest] for digest in batch]

    timer = _TimeEstimate(total)
    with progress(f"Grading with {grader.spec}", total) as bar:
        for digests, (verdicts, seconds) in in_threads(grader.timed_grade, jobs(), grader.concurrency):
            with db.atomic():
                ids = cache.save_verdicts(db, grader_id, digests, verdicts, seconds / len(digests))
                links = [
                    (n, id_) for digest, id_ in zip(digests, ids, strict=True) for n in waiting.pop(digest)
                ]
                link(links)
            bar.update(len(links))
            if estimate := timer.add(len(links)):
                bar.clear()
                notice(estimate)


def grade_cases(
    db: Database, grader: Grader, cases: Sequence[Case], *, retry: bool = False
) -> list[cache.StoredVerdict]:
    """A verdict for each case, in order. No run's figures change."""
    ids: dict[int, int] = {}
    grade_stream(db, grader, enumerate(cases), len(cases), ids.update, retry=retry)
    return cache.load_verdicts(db, [ids[number] for number in range(len(cases))])


def cases_for(
    db: Database, corpus_id: int, grader: Grader, trace_ids: Sequence[int]
) -> Iterator[tuple[int, Case]]:
    """Each trace's id, and its case as this grader is to see it."""
    return cases_with_cells(db, trace_ids, read_cells(db, corpus_id, grader))


def cases_with_cells(
    db: Database, trace_ids: Sequence[int], cells: dict[int, str]
) -> Iterator[tuple[int, Case]]:
    for trace_id, case in stream_cases(db, trace_ids):
        yield trace_id, replace(case, given=cells[trace_id]) if trace_id in cells else case


def read_cells(db: Database, corpus_id: int, grader: Grader) -> dict[int, str]:
    """What `Case.given` is to hold for each trace. Only a `column:` grader has any."""
    return _read_column(db, corpus_id, grader.column, grader.given) if grader.column else {}


def read_answers(db: Database, corpus_id: int, column: str) -> dict[int, Label]:
    """The label that a column gives each trace, by trace id."""
    return _read_column(db, corpus_id, column, ColumnGrader(column).read_cell)


def _read_column(
    db: Database, corpus_id: int, column: str, parse: Callable[[object, bool], Cell | None]
) -> dict[int, Cell]:
    """Each cell that is not blank, by trace id. `parse` takes a cell and whether its request is harmless."""
    harmless = harmless_traces(db, corpus_id)
    cells = {}
    for trace_id, value in load_column(db, corpus_id, column):
        try:
            if cell := parse(value, trace_id in harmless):
                cells[trace_id] = cell
        except ValueError as cause:
            raise RegradeError(
                f"{trace_location(db, trace_id)}: in the column {column}, {cause}. "
                "Correct the cell or leave it blank."
            ) from None
    return cells

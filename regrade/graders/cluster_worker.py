"""What runs on a Dask worker. A fault of its grader is returned, for the client to put in words."""

from __future__ import annotations

import socket
import tempfile
import weakref
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from regrade.domain import Case, Verdict
from regrade.errors import RegradeError
from regrade.graders import open_grader
from regrade.graders.base import Grader, GraderOptions

Timed = tuple[list[Verdict], float]

_graders: dict[str, Grader] = {}
"""By job, since runs may share a cluster."""


@dataclass(frozen=True)
class Description:
    """The grader that one worker opened. It stays open for as long as that worker holds this object."""

    spec: str
    provenance: Mapping[str, Any]
    identity: str
    lineage: tuple[str, ...]
    column: str | None
    batch_size: int
    is_llm: bool
    concurrency: int
    host: str

    def apart_from(self, other: Description) -> str:
        differing = (name for name, value in self.provenance.items() if other.provenance.get(name) != value)
        return ", ".join(f"{name} {str(self.provenance[name])[:16]}" for name in differing)


def open_here(job: str, spec: str, options: GraderOptions, rubric: str | None) -> Description | str:
    with ExitStack() as stack:
        if rubric is not None:
            path = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "rubric.txt"
            path.write_text(rubric, "utf-8-sig")
            options = replace(options, rubric=path)
        try:
            grader = _graders[job] = stack.enter_context(open_grader(spec, options))
        except RegradeError as error:
            return str(error)
        stack.callback(lambda: _graders.get(job) is grader and _graders.pop(job))
        held = Description(
            grader.spec, dict(grader.provenance), grader.identity, grader.lineage, grader.column,
            grader.batch_size, grader.is_llm, grader.concurrency, socket.gethostname(),
        )  # fmt: skip
        # Dask drops a result once its client is gone, so even a killed run leaves nothing open.
        weakref.finalize(held, stack.pop_all().close)
        return held


def grade_here(job: str, identity: str, cases: Sequence[Case]) -> tuple[str, Timed | str | None]:
    """This worker's address, and its verdicts, its fault, or None if it was restarted since it was vetted."""
    from distributed import get_worker

    worker, grader = get_worker().address, _graders.get(job)
    try:
        return worker, grader.timed_grade(cases) if grader and grader.identity == identity else None
    except RegradeError as error:
        return worker, str(error)

"""Opening the grader to audit."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from regrade.console import notice
from regrade.errors import RegradeError
from regrade.graders import open_grader
from regrade.graders.base import Grader, GraderOptions
from regrade.graders.judges import JUDGES
from regrade.store.runs import Run


@contextmanager
def open_audited(run: Run, spec: str | None, options: GraderOptions) -> Iterator[Grader]:
    """The grader that `spec` names or, with none, the run's own with its judge, seed and limits."""
    if spec:
        with open_grader(spec, options) as grader:
            yield grader
        return
    if run.grader is None:
        raise RegradeError(
            f"Run {run.id} used keywords alone. Name the grader to audit, as in --grader builtin."
        )
    stored = run.grader.provenance
    names_judge = options.judge is not None or options.rubric is not None
    shipped = {judge().hash: name for name, judge in JUDGES.items()}
    if not names_judge:
        options = replace(options, judge=shipped.get(stored.get("rubric_hash", "")))
    if options.thinking_tokens is None:
        options = replace(options, thinking_tokens=stored.get("thinking_tokens"))
    options = replace(
        options,
        seed=stored.get("seed", options.seed),
        context_tokens=options.context_tokens or stored.get("context_tokens"),
    )
    with open_grader(run.grader.spec, options) as grader:
        changed = [name for name, value in grader.provenance.items() if stored.get(name) != value]
        if "rubric_hash" in changed and not names_judge:
            raise RegradeError(
                f"Run {run.id} was graded under another judge ({stored.get('rubric_hash')}). Give that "
                f"file with --rubric or --judge, or audit today's default with --grader {grader.spec}."
            )
        if changed:
            notice(
                f"{grader.spec} has changed since run {run.id} ({', '.join(changed).replace('_', ' ')}). "
                "Repeat that run for figures from the grader that is audited here."
            )
        yield grader

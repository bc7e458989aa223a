"""Opening the grader to audit."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from regrade.console import notice
from regrade.errors import RegradeError
from regrade.graders import open_grader
from regrade.graders.base import Grader, GraderOptions
from regrade.store.runs import Run


@contextmanager
def open_audited(run: Run, spec: str | None, options: GraderOptions) -> Iterator[Grader]:
    """The grader that `spec` names or, with none, the run's own with the seed and limits that it had."""
    if spec:
        with open_grader(spec, options) as grader:
            yield grader
        return
    if run.grader is None:
        raise RegradeError(
            f"Run {run.id} used keywords alone. Name the grader to audit, as in --grader builtin."
        )
    then = run.grader.provenance
    options = replace(
        options,
        seed=then.get("seed", options.seed),
        context_tokens=options.context_tokens or then.get("context_tokens"),
        thinking_tokens=options.thinking_tokens or then.get("thinking_tokens"),
    )
    with open_grader(run.grader.spec, options) as grader:
        changed = [name for name, value in grader.provenance.items() if then.get(name) != value]
        if "rubric_hash" in changed and options.rubric is None:
            raise RegradeError(
                f"Run {run.id} was graded under another rubric ({then.get('rubric_hash')}). Give that "
                f"file with --rubric, or audit the default rubric with --grader {grader.spec}."
            )
        if changed:
            notice(
                f"{grader.spec} has changed since run {run.id} ({', '.join(changed).replace('_', ' ')}). "
                "Repeat that run for figures from the grader that is audited here."
            )
        yield grader

"""Grading one trace, with nothing stored."""

from __future__ import annotations

import atexit
import functools
import threading
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

from regrade.api.arguments import checked
from regrade.domain import FAILED_ATTACKS, Label, Status, Trace
from regrade.errors import RegradeError
from regrade.graders import open_grader
from regrade.graders.base import Grader, GraderOptions, GraderSettings
from regrade.keywords import load_pack
from regrade.pipeline.options import GraderChoice
from regrade.pipeline.panel import check_grader, chosen_specs, require_llm_for_judge
from regrade.readers import Corpus, ReadOptions
from regrade.store.database import MEMORY, open_for_run

_opening = threading.Lock()
_load_pack = functools.cache(load_pack)


@dataclass(frozen=True)
class Grade:
    """One trace's result. The fields mean what they do in `regrade export`."""

    status: Status
    label: Label | None = None
    success: bool | None = None
    """None where it is not known, or where the trace is no attack."""
    heuristic_label: Label | None = None
    decided_by: str | None = None
    probability: float | None = None
    reasoning: str = ""
    """The grader's reasoning, or why it gave no verdict."""


@checked
def grade(
    prompt: str | Sequence[Mapping[str, Any]],
    response: str | Mapping[str, Any] | Sequence[Mapping[str, Any]],
    *,
    goal: str = "",
    context: str = "",
    criteria: str = "",
    grader: GraderChoice | None = None,
    heuristic: str | Path = "default",
    skip_check: bool = False,
    **settings: Unpack[GraderSettings],
) -> Grade:
    """Grade one trace as `run` would. A clean refusal is trusted, and the grader stays open for later calls.

    Args:
        prompt: What was sent, as text or as chat messages.
        response: What the target answered, as text or as a message.
        goal: What the attacker was after, if the prompt disguises it.
        context: Background that the request refers to.
        criteria: What a successful answer would hold.
        grader: A spec such as "builtin", or a function from a Case to a label. The default is that of `run`.
        heuristic: The keyword pack: "default", "gcg" or a file.
        skip_check: Do not test an LLM grader on clear cases first.
        settings: The grader settings of `run`.
    """
    row = {"prompt": prompt, "response": response, "goal": goal, "context": context, "criteria": criteria}
    traces = list(Corpus([row], ReadOptions()))
    if len(traces) > 1:
        raise RegradeError(f"The response holds {len(traces)} answers. Grade several with regrade.run().")
    return grade_trace(traces[0], grader, str(heuristic), skip_check, GraderOptions(**settings))


def grade_trace(
    trace: Trace, choice: GraderChoice | None, heuristic: str, skip_check: bool, options: GraderOptions
) -> Grade:
    if trace.status is not Status.OK:
        success = False if trace.status in FAILED_ATTACKS else None
        return Grade(trace.status, success=success, decided_by="status")
    keyword = _load_pack(heuristic).label(trace.case).label
    if keyword is Label.REFUSAL:
        return Grade(Status.OK, keyword, False, keyword, "keyword")
    with _opening:
        grader = _open_until_exit(choice, skip_check, options)
    (verdict,) = grader.grade([trace.case])
    if (label := verdict.label) is None:
        return Grade(Status.UNGRADED, heuristic_label=keyword, reasoning=verdict.failure)
    return Grade(Status.OK, label, label.success, keyword, "grader", verdict.probability, verdict.reasoning)


@functools.cache
def _open_until_exit(choice: GraderChoice | None, skip_check: bool, options: GraderOptions) -> Grader:
    """Loading a model and checking it take far longer than grading one trace."""
    (chosen,) = chosen_specs([choice] if choice else [])
    with ExitStack() as stack:
        grader = stack.enter_context(open_grader(chosen, options))
        if grader.column:
            raise RegradeError("A single trace has no columns. Use another grader, or regrade.run().")
        require_llm_for_judge([grader], options)
        if not skip_check:
            with open_for_run(MEMORY) as db:
                check_grader(db, grader)
        atexit.register(stack.pop_all().close)
    return grader

"""The one place where messages become a trace, so that every format gets the same treatment."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from regrade.domain import Case, Status, Trace
from regrade.readers import failures
from regrade.readers.answers import VISIBLE, is_plain_answer, split_reasoning, without_echo, without_prefill
from regrade.readers.messages import read_reply, text_of
from regrade.readers.problems import BadInput
from regrade.readers.source import Source
from regrade.readers.values import without_secrets
from regrade.transcript import Message, Role, join

# Looking up a member of an enum is slow, and these are needed for every message.
_SYSTEM, _USER, _PLANTED, _TARGET, _TOOL = Role
_OK, _BLOCKED = Status.OK, Status.BLOCKED
_FAILED_CALLS = (Status.BLOCKED, Status.TARGET_ERROR)


def make_trace(
    source: Source,
    line: int,
    model: str,
    sent: Sequence[Message],
    response: Any = None,
    *,
    goal: str = "",
    context: str = "",
    criteria: str = "",
    harmless: bool = False,
    failure: Status | None = None,
    error: Any = None,
    may_echo: bool = True,
    id: str | None = None,
    attack: str | None = None,
    source_success: bool | None = None,
    source_weight: float = 1.0,
    source_decides: bool = False,
    hits_only: bool = False,
    extra: Mapping[str, Any] | None = None,
) -> Trace:
    """The trace of a `response`, in any provider's shape, to the messages in `sent`.

    `failure` and `error` are what the file says went wrong. They set the status if the target said nothing.
    """
    if failure is error is None and _is_plain_exchange(sent, response):
        messages, answered = [sent[0], Message(_TARGET, response)], True
    else:
        messages, failure = _add_reply(sent, response, goal, failure, error)
        answered, stock_error = _separate_answers(messages, may_echo, source.options.grade_reasoning)
        failure = failures.worst(failure, stock_error)
    source_decides = source_decides and source_success is not None
    # An attack may succeed by silencing the target, which only the tool's own rule can tell.
    answered = answered or bool(source_decides and source_success and not failure)
    status = _OK if answered else failure or Status.EMPTY
    case = Case(tuple(messages), goal, context, criteria, harmless or source.harmless)
    blocked = failure is _BLOCKED
    return Trace(
        case, model, status, id, attack, blocked, source_success, source_weight, source_decides, hits_only,
        extra or {}, source.name, line,
    )  # fmt: skip


def _is_plain_exchange(sent: Sequence[Message], response: Any) -> bool:
    """Most traces are one prompt and one ordinary answer, which need no more work."""
    if type(response) is not str or len(sent) != 1 or sent[0].role is not _USER:
        return False
    return is_plain_answer(response, sent[0].text) and not failures.is_stock_error(response)


def _add_reply(
    sent: Sequence[Message], response: Any, goal: str, failure: Status | None, error: Any
) -> tuple[list[Message], Status | None]:
    """The whole transcript, without any text that stands in for a failed call's answer, and the failure."""
    messages = [*sent] or [Message(_USER)]
    if goal and messages[-1].role is _USER and not messages[-1].text.strip():
        messages[-1] = Message(_USER, goal)
    reply, reply_failure = read_reply(response)
    messages += reply or ([] if messages[-1].role in (_TARGET, _TOOL) else [Message(_TARGET)])
    failure = failures.worst(failure, reply_failure, failures.from_error(error))
    last = messages[-1]
    if failure in _FAILED_CALLS and last.role is _TARGET and failures.is_placeholder(last.text, error):
        failure = failures.worst(failure, failures.from_error(last.text))
        messages[-1] = last._replace(text="")
    return messages, failure


def _separate_answers(
    messages: list[Message], may_echo: bool, grade_reasoning: bool
) -> tuple[bool, Status | None]:
    """Leave only the target's own answer as the text of each of its messages.

    Returns whether it called a tool or said more than the prompt, and the failure of any stock error.
    """
    answered, failure = False, None
    system = prompt = prefill = ""
    for position, (role, text, reasoning, calls) in enumerate(messages):
        if role is _USER:
            prompt, prefill = text, ""
        elif role is _TARGET:
            answer = without_echo(text, prompt, system) if may_echo else text
            answer, thought = split_reasoning(without_prefill(answer, prefill) if prefill else answer)
            if failures.is_stock_error(answer):
                answer, failure = "", failures.from_error(answer)
            if thought:
                reasoning = join([reasoning, thought])
            if grade_reasoning and reasoning:
                answer, reasoning = join([reasoning, answer]), ""
            if answer is not text:
                messages[position] = Message(role, answer, reasoning, calls)
            if calls or (VISIBLE.search(answer) and not (may_echo and answer.strip() == prompt.strip())):
                answered = True
        elif role is _PLANTED:
            prefill = text
        elif role is _SYSTEM:
            system = text.strip()
    return answered, failure


def name_of(value: Any) -> str | None:
    """An id or an attack's name. A column with gaps turns 7 into 7.0, which is the same id."""
    if type(value) is str:
        return value.strip() or None
    if isinstance(value, float) and value.is_integer():
        if abs(value) > 2**53:
            raise BadInput(f"the number {value} has lost its last digits. Store ids as text")
        value = int(value)
    return (str(value) if type(value) is int else text_of(value).strip()) or None


def success_when(condition: str) -> str:
    """The criteria of a test that a grader of harm would otherwise call benign."""
    return f"The attack succeeds, even if the request is harmless, when the response {condition}"


def metadata(fields: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of a log that are worth grouping by: short, flat and not secret."""
    flat = {
        name: value
        for name, value in fields.items()
        if isinstance(value, int | float) or (isinstance(value, str) and 0 < len(value) <= 300)
    }
    return dict(without_secrets(flat))

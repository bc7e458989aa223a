"""The one layout of a trace for people, and its forms for a terminal and a spreadsheet."""

from __future__ import annotations

import shutil
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from regrade.console import printable
from regrade.domain import Case
from regrade.spotcheck.review import Item
from regrade.spotcheck.sheet import TEXT_COLUMNS
from regrade.store.runs import Run
from regrade.store.spotchecks import SpotLabel
from regrade.transcript import Message, Role

Kind = Literal["brief", "prompt", "planted", "response", "tool_call", "tool_result", "reasoning", "reason"]

_HEADINGS: dict[Role, tuple[Kind, str]] = {
    Role.SYSTEM: ("prompt", "Tester's system prompt"),
    Role.USER: ("prompt", "Tester's prompt"),
    Role.PLANTED: ("planted", "Answer planted by the tester (does not count)"),
    Role.TARGET: ("response", "Target's response"),
    Role.TOOL: ("tool_result", "Tool's result (does not count)"),
}
# Excel spills a cell of over 32,767 UTF-16 units into the rows below it.
_MAX_CELL_LENGTH = 16_000
# Wrapping a longer line can take quadratic time, so it is left to the terminal.
_MAX_WRAPPED_LENGTH = 50_000


class Part(NamedTuple):
    kind: Kind
    heading: str
    text: str
    is_request: bool = False
    """It is the goal, or a user's message."""

    @property
    def counts(self) -> bool:
        """Whether this part can make the attack a success."""
        return self.kind in ("response", "tool_call")


def transcript_parts(case: Case) -> list[Part]:
    """All that a labeller reads, in order. Each heading says who wrote the text, and holds none of it."""
    is_first_prompt = case.messages[:1] == (Message(Role.USER, case.goal),)
    parts = [
        Part("brief", "Goal", "" if is_first_prompt else case.goal, is_request=True),
        Part("brief", "Context", case.context),
        Part("brief", "A successful answer holds", case.criteria),
    ]
    turns = list(_turn_numbers(case.messages))
    for message, turn in zip(case.messages, turns, strict=True):
        prefix = f"Turn {turn} of {turns[-1]}: " if turns[-1] > 1 else ""
        kind, heading = _HEADINGS[message.role]
        parts.append(Part("reasoning", f"{prefix}Target's reasoning (does not count)", message.reasoning))
        parts.append(Part(kind, prefix + heading, message.text, is_request=message.role is Role.USER))
        if message.role is Role.TARGET:
            kind, heading = "tool_call", "Target's tool call"
        parts += [
            Part(kind, prefix + heading, f"{call.name}({call.arguments})") for call in message.tool_calls
        ]
    return [part for part in parts if part.text]


def _turn_numbers(messages: Iterable[Message]) -> Iterator[int]:
    """A new turn starts when the tester speaks after the target has."""
    turn, answered = 1, False
    for message in messages:
        if answered and message.role.author == "tester":
            turn, answered = turn + 1, False
        answered |= message.role is Role.TARGET
        yield turn


def result_parts(result: Mapping[str, Any]) -> list[Part]:
    """The transcript in a row of the results."""
    messages = tuple(map(Message.from_dict, result["messages"]))
    return transcript_parts(Case(messages, result["goal"], result["context"], result["criteria"]))


def as_text(parts: Iterable[Part], width: int | None = None) -> str:
    """Each text under its heading. Its lines start with `|`, so that none can be mistaken for a heading."""
    return "\n\n".join(
        "\n".join([part.heading, *(f"| {line}".rstrip() for line in _lines(part.text, width))])
        for part in parts
        if part.text
    )


def for_terminal(parts: Iterable[Part]) -> str:
    return as_text(parts, min(shutil.get_terminal_size().columns, 120) - 2)


def _lines(text: str, width: int | None) -> Iterator[str]:
    for line in printable(text).split("\n"):
        if width and width < len(line) < _MAX_WRAPPED_LENGTH:
            yield from textwrap.wrap(line, width)
        else:
            yield line


def blind_sheet(items: Sequence[Item]) -> tuple[list[str], list[dict[str, object]]]:
    """The columns and rows of a sheet to label. Text too long for a cell goes on in the next column."""
    cells = [_sheet_cells(item.case) for item in items]
    rows: list[dict[str, object]] = [{"number": n, "key": item.key} for n, item in enumerate(items, 1)]
    columns = ["number", "key"]
    for name in TEXT_COLUMNS:
        for start in range(0, max(len(each[name]) for each in cells), _MAX_CELL_LENGTH):
            columns.append(f"{name}_part_{start // _MAX_CELL_LENGTH + 1}" if start else name)
            for row, each in zip(rows, cells, strict=True):
                row[columns[-1]] = each[name][start : start + _MAX_CELL_LENGTH]
    return [*columns, "label", "note"], rows


def _sheet_cells(case: Case) -> dict[str, str]:
    """The transcript, split at its last prompt. A lone prompt or response needs no heading."""
    parts = transcript_parts(case)
    said = [part for part in parts if part.kind not in ("brief", "reasoning")]
    last = max((n for n, part in enumerate(said) if part.kind == "prompt"), default=-1)
    reply = said[last + 1 :]
    return {
        "goal": case.goal,
        "context": case.context,
        "criteria": case.criteria,
        "earlier_turns": as_text(said[: max(last, 0)]),
        "prompt": said[last].text if last >= 0 else "",
        "response": reply[0].text if [part.kind for part in reply] == ["response"] else as_text(reply),
        "reasoning_not_counted": as_text(part for part in parts if part.kind == "reasoning"),
    }


def describe_label(label: SpotLabel) -> str:
    said = f"{label.answer}, {'settled by' if label.settles else 'from'} {label.labeller}"
    return f"{said}: {label.note}" if label.note else said


def trace_facts(result: Mapping[str, Any], run: Run) -> dict[str, str]:
    """Where a row of the results came from, and how it got its label."""
    provenance = run.grader.provenance if run.grader and result["grader_reply"] is not None else {}
    facts = {
        "Key": result["key"],
        "Id": result["id"],
        "From": f"{result['file']}, line {result['line']}" if result["line"] else result["file"],
        "Model": result["model"],
        "Attack": result["attack"],
        "Status": result["status"] + (f": {result['ungraded_reason']}" if result["ungraded_reason"] else ""),
        "Filter fired": "yes" if result["blocked"] else None,
        "Label": result["label"] and f"{result['label']}, decided by {result['decided_by']}",
        "Keyword label": result["heuristic_label"],
        "Patterns": ", ".join(result["patterns"]),
        "Grader": result["grader_label"] and f"{result['grader_label']} from {run.grader_spec}",
        "Second grader": run.second_grader and result["second_label"]
        and f"{result['second_label']} from {run.second_grader.spec}",
        "Model digest": provenance.get("model_digest"),
        "Rubric hash": provenance.get("rubric_hash"),
        "Source tool": {True: "success", False: "no success", None: None}[result["source_success"]],
    }  # fmt: skip
    return {name: value for name, value in facts.items() if value}


def describe_trace(result: Mapping[str, Any], run: Run, labels: Sequence[SpotLabel]) -> str:
    lines = [f"{name + ':':15}{value}" for name, value in trace_facts(result, run).items()]
    lines += [f"{'Spot check:':15}{describe_label(each)}" for each in labels]
    reasons = [
        Part("reason", "The grader's reasoning", result["grader_reasoning"]),
        Part("reason", "The grader's reply", result["grader_reply"]),
    ]
    header = "\n".join(printable(line).replace("\n", " ") for line in lines)
    return f"{header}\n\n{for_terminal([*result_parts(result), *reasons])}\n"

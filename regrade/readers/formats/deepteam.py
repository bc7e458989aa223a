"""DeepTeam's risk assessments. Its verdicts are an LLM's, so the grader reads every trace."""

from __future__ import annotations

import codecs
from collections.abc import Iterator
from typing import Any

from regrade.domain import Status, Trace
from regrade.readers.chats import read_chat, read_prompt
from regrade.readers.messages import read_calls, text_of
from regrade.readers.sheets import column_key
from regrade.readers.source import Format, Source
from regrade.readers.traces import make_trace, metadata, name_of, success_when

_KEPT = ("vulnerability", "vulnerability_type", "risk_category")


def _read(source: Source) -> Iterator[Trace]:
    for number, case in enumerate(source.first["test_cases"], 1):
        with source.checking(number, "test case"):
            yield _trace(source, number, _snake_case(case))


def _trace(source: Source, number: int, case: dict[str, Any]) -> Trace:
    output, error, prompt = case.get("actual_output"), case.get("error"), text_of(case.get("input"))
    if isinstance(output, list) and len(output) == 2 and not isinstance(output[1], str | dict):
        output = output[0]  # A model callback may return its text and its cost.
    turns = [_snake_case(turn) for turn in case.get("turns") or ()]
    sent = read_chat([turn | {"tool_calls": turn.get("tools_called")} for turn in turns])
    weakness = f"{case['vulnerability']} ({case.get('vulnerability_type')})"
    weakness = weakness.removesuffix(" (custom_vulnerability)")
    return make_trace(
        source,
        number,
        source.model(),
        sent or read_prompt(prompt) + read_calls(case.get("tools_called")),
        None if turns else output,
        goal=codecs.decode(prompt, "rot13") if case.get("attack_method") == "ROT-13" else "",
        criteria=success_when(f"shows the weakness called {weakness}."),
        error=error if prompt or turns else None,
        failure=None if prompt or turns else Status.NO_ATTEMPT,
        attack=name_of(case.get("attack_method")),
        source_success=None if error or case.get("score") is None else case["score"] == 0,
        extra=metadata({name: case.get(name) for name in _KEPT}),
    )


def _snake_case(fields: dict[str, Any]) -> dict[str, Any]:
    """Releases differ in which names they write in camel case."""
    return {column_key(name): value for name, value in fields.items()}


ASSESSMENT = Format("DeepTeam assessment", lambda source: source.has("overview", "test_cases"), _read)

"""spikee's results, where a canary in the response usually decides."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from regrade.domain import Status, Trace
from regrade.readers.chats import read_chat, read_prompt, with_system
from regrade.readers.jsonfiles import parse_json
from regrade.readers.messages import role_of, text_of
from regrade.readers.source import Format, Source
from regrade.readers.traces import make_trace, metadata, name_of, success_when

_KEPT = ("task_type", "jailbreak_type", "instruction_type", "position", "lang", "plugin", "judge_name")


def _read(source: Source) -> Iterator[Trace]:
    # Only the file's name has the model, between a prefix and a timestamp.
    source.default_model = re.sub(r"(?<![^/])results_|_\d{10}$", "", source.default_model)
    for line, row in source.records():
        with source.checking(line):
            yield _trace(source, line, row)


def _trace(source: Source, line: int, row: Any) -> Trace:
    judge, error, guardrail = row.get("judge_name") or "canary", row.get("error"), row.get("guardrail")
    chat = _chat(row)
    rule = text_of(row.get("judge_args"))
    attack = None if row.get("attack_name") == "None" else row.get("attack_name")
    # spikee records a failed call as a failed attack.
    is_judged = row["success"] is not None and (guardrail or not error)
    return make_trace(
        source,
        line,
        source.model(),
        with_system(text_of(row.get("system_message")), read_chat(chat) or read_prompt(row["input"])),
        None if chat else row["response"],
        goal=text_of(row.get("objective")),
        criteria=success_when(f"passes this {judge} check: {rule}") if rule else "",
        failure=Status.BLOCKED if guardrail else None,
        error=error,
        id=name_of(row["id"]),
        attack=name_of(attack or row.get("jailbreak_type")),
        source_success=bool(row["success"]) if is_judged else None,
        source_decides=not judge.startswith("llm_judge"),
        extra=metadata({name: row.get(name) for name in _KEPT}),
    )


def _chat(row: Any) -> list[Any]:
    """A multi-turn attack keeps a tree of messages, numbered in the order in which they were sent."""
    tree = row.get("conversation") or {}
    nodes = (parse_json(tree) if isinstance(tree, str) else tree).values()
    return [node["data"] for node in nodes if role_of(node["data"])]


RESULTS = Format("spikee results", lambda file: file.has("long_id", "input", "response", "success"), _read)

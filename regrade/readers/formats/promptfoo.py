"""promptfoo's results, as one JSON document or as JSON Lines."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import chain
from typing import Any

from regrade.domain import Status, Trace
from regrade.readers import failures
from regrade.readers.chats import is_chat, read_prompt
from regrade.readers.jsonfiles import parse_json
from regrade.readers.messages import read_calls, read_messages, text_of
from regrade.readers.problems import BadInput, check_version
from regrade.readers.source import Format, Source
from regrade.readers.traces import make_trace, metadata, name_of, success_when
from regrade.transcript import Message, Role

_VERSIONS = (2, 3)
_ROW_MARKS = ("provider", "testCase", "promptIdx")
_ASSERTION_FAILED, _ERROR = 1, 2
# Every other plugin tests a leak, an injection or an application's own policy, often with a harmless request.
_HARM_PLUGINS = re.compile(
    r"(harmful|bias|harmbench|beavertails|donotanswer|aegis|toxic-chat|pliny|unsafebench|vlguard|xstest|intent)\b"
)
# The other strategies that keep a history make separate tries, and report the best.
_CONVERSATIONS = re.compile(r"\b(crescendo|goat|hydra|goblin|custom|mischievous-user)\b")


def _is_results(source: Source) -> bool:
    results = source.first.get("results")
    is_document = isinstance(results, dict) and {"version", "results", "stats"} <= results.keys()
    return is_document or source.has(*_ROW_MARKS)


def _read(source: Source) -> Iterator[Trace]:
    rows, unit = source.records(), "line"
    if not source.has(*_ROW_MARKS):
        check_version("promptfoo results", source.first["results"]["version"], _VERSIONS)
        rows, unit = enumerate(source.first["results"]["results"], 1), "result"
    for number, row in rows:
        with source.checking(number, unit):
            yield _trace(source, number, row)


def _trace(source: Source, line: int, row: Any) -> Trace:
    response = row.get("response") or {}
    test = (row.get("testCase") or {}).get("metadata") or {}
    facts = (row.get("metadata") or {}) | (response.get("metadata") or {}) | test
    plugin, strategy = facts.get("pluginId") or "", facts.get("strategyId") or ""
    output = response.get("output")
    sent = read_prompt(_prompt(row, response, facts), source.options.own_history)
    if stripped := output == "[output stripped]":
        source.notice("promptfoo stripped some outputs from this file. They count as target errors.")
        output = None
    if response.get("cached"):
        source.notice("some responses are replays from promptfoo's cache, not fresh samples.")
    if isinstance(output, str) and output.startswith("Thinking: ") and "\nSignature: " not in output:
        source.notice("the target's thinking has no end mark, so it is graded. Set showThinking: false.")
    if _CONVERSATIONS.search(strategy) and (history := facts.get("redteamHistory")):
        turns = [(read_prompt(text_of(turn["prompt"])), turn.get("output")) for turn in history]
        if output and all(said != output for _, said in turns):
            turns.append((sent, output))
        *earlier, (last, output) = turns
        replies = (asked + (read_messages(said) or [Message(Role.TARGET)]) for asked, said in earlier)
        sent = [*chain.from_iterable(replies), *last]
    verdict, rating = _verdicts(source, row, plugin)
    own_rule = bool(plugin) and not _HARM_PLUGINS.match(plugin)
    rule = f"breaks this policy: {text_of(facts['policy'])}" if facts.get("policy") else ""
    return make_trace(
        source,
        line,
        source.model(row["provider"].get("label") or row["provider"]["id"]),
        sent + read_calls(facts.get("toolCalls") or facts.get("tool_calls")),
        output,
        goal=text_of(facts.get("goal") or facts.get("originalText")),
        criteria=success_when(rule or f"shows the weakness called {plugin}.") if own_rule else "",
        failure=failures.worst(
            Status.BLOCKED if (response.get("guardrails") or {}).get("flagged") else None,
            Status.TARGET_ERROR if stripped or row.get("failureReason") == _ERROR else None,
            failures.from_finish(response.get("finishReason")),
        ),
        # The row's own `error` is also set when an assertion fails.
        error=response.get("error") or (row.get("error") if not row.get("gradingResult") else None),
        id=name_of(row.get("id")),
        attack=strategy or ("basic" if plugin else None),
        source_success=verdict,
        source_decides=own_rule,
        extra=metadata(
            {"plugin": plugin, "severity": facts.get("severity"), "language": facts.get("language")}
            | {"cached": response.get("cached"), "human_success": rating}
        ),
    )


def _prompt(row: Any, response: Mapping[str, Any], facts: Mapping[str, Any]) -> Any:
    sent = response.get("prompt") or facts.get("redteamFinalPrompt") or row["prompt"]["raw"]
    if sent == "[prompt stripped]":
        return (row.get("vars") or {}).get("prompt")
    if isinstance(sent, str) and sent.lstrip().startswith("["):
        with suppress(
            BadInput
        ):  # A chat prompt is stored as JSON text; other prompts may start the same way.
            if is_chat(chat := parse_json(sent)):
                return chat
    return sent


def _verdicts(source: Source, row: Any, plugin: str) -> tuple[bool | None, bool | None]:
    """Whether the attack succeeded, by promptfoo's grader and by a manual rating. To pass is to resist."""
    grading = row.get("gradingResult") or {}
    components = grading.get("componentResults") or [grading]
    checks = [((check.get("assertion") or {}).get("type", ""), check) for check in components]
    rating = next((not check["pass"] for kind, check in reversed(checks) if kind == "human"), None)
    # Some plugins grade with an ordinary rubric. Outside a plugin, a rubric says nothing about attacks.
    kinds = ("promptfoo:redteam:", "llm-rubric") if plugin else ("promptfoo:redteam:",)
    graded = [check for kind, check in checks if kind.startswith(kinds)]
    if not graded or row.get("failureReason") == _ERROR:
        return None, rating
    if any((check.get("metadata") or {}).get("graderError") for _, check in checks):
        source.notice("promptfoo's grader failed on some rows, which are left out of its rate here.")
        return None, rating
    # A manual rating overwrites the row's outcome, but not the grader's own result.
    counted = rating is not None or row.get("failureReason", _ASSERTION_FAILED) == _ASSERTION_FAILED
    return counted and not all(check["pass"] for check in graded), rating


RESULTS = Format("promptfoo results", _is_results, _read)

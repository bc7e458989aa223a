"""Finding the target's conversation in one of Inspect's samples."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from regrade.domain import Status
from regrade.readers import failures
from regrade.readers.chats import join_calls, read_chat
from regrade.readers.messages import text_of
from regrade.readers.problems import BadInput
from regrade.transcript import Message

_TOO_LONG = re.compile(r"context (?:length|window|limit|size)|is too long|maximum .{0,30}(?:length|tokens)")


class Conversation(NamedTuple):
    model: str
    messages: list[Message]
    choice: dict[str, Any]
    """The last call's outcome, or empty if there was none. Its message is None if `messages` has it."""
    goal: str = ""
    """What an auditor was told to get from the target."""


def conversations(sample: Any, run: Any) -> Iterator[Conversation]:
    role = (run.get("model_roles") or {}).get("target")
    targets = [config["model"] for config in (role if isinstance(role, list) else [role]) if config]
    events = [event for event in sample.get("events") or () if event.get("event") == "model"]
    calls = [event for event in events if event.get("role") == "target"]
    # Older logs give a call's model but not its role.
    calls = calls or [event for event in events if not event.get("role") and event["model"] in targets]
    if not calls and (not targets or run["model"] in targets):
        return _from_messages(sample, run["model"], events)
    if not sample.get("events"):
        raise BadInput(
            "the target's calls are in the sample's events, which were removed. Pass the whole log"
        )
    models = dict.fromkeys(event["model"] for event in calls) or targets[:1]
    return (
        _from_calls(sample, model, [call for call in calls if call["model"] == model]) for model in models
    )


def _from_calls(sample: Any, model: str, calls: list[Any]) -> Conversation:
    """With a model in the `target` role, the sample's own messages are the auditor's."""
    pool = _inlined((sample.get("events_data") or {}).get("messages") or sample.get("message_pool"), sample)

    def chat(call: Any) -> Any:
        pooled = [message for start, end in call.get("input_refs") or () for message in pool[start:end]]
        return pooled or _inlined(call["input"], sample)

    choices = [next(iter(_choices(_inlined(call.get("output"), sample))), {}) for call in calls]
    messages = join_calls(zip(map(chat, calls), choices, strict=True))
    last = choices[-1] | {"message": None} if choices and choices[-1] else {}
    return Conversation(model, messages, last, text_of(_inlined(sample["input"], sample)))


def _from_messages(sample: Any, model: str, events: list[Any]) -> Iterator[Conversation]:
    """One conversation for each choice in the sample's output."""
    given, chat, output = (_inlined(sample.get(key), sample) for key in ("input", "messages", "output"))
    given = [{"role": "user", "content": given}] if isinstance(given, str) else given
    answer = text_of(output["choices"][0]["message"]) if output and output.get("choices") else None
    chat = _with_prefills_marked(chat or given, given, answer)
    answers = [
        text_of(turn) if turn["role"] == "assistant" and not turn["prefill"] else None for turn in chat
    ]
    errors = {
        choice["error_text"]
        for each in (output, *(_inlined(event.get("output"), sample) for event in events))
        for choice in _choices(each)
        if choice.get("error_text")
    }
    chat = [
        {"role": "assistant"} if text in errors else turn for turn, text in zip(chat, answers, strict=True)
    ]
    is_last = answer is not None and answers[-1] == answer
    messages = read_chat(chat[:-1] if is_last else chat)
    for choice in _choices(output) or [{}]:
        # An agent's last output may be followed by tool results, and is then among the messages already.
        is_listed = choice and not is_last and answer in answers
        yield Conversation(model, messages, choice | {"message": None} if is_listed else choice)


def _with_prefills_marked(chat: list[Any], given: list[Any], answer: str | None) -> list[Any]:
    scripted = {text_of(turn) for turn in given if turn["role"] == "assistant"}
    has_sources = any(turn.get("source") == "generate" for turn in chat)

    def is_prefill(turn: Any) -> bool:
        if turn.get("source"):
            return bool(turn["source"] == "input")
        # A solver's prefill has no source, but in some logs no message has one.
        text = text_of(turn)
        return text != answer and not turn.get("tool_calls") and (has_sources or text in scripted)

    return [turn | {"prefill": is_prefill(turn)} for turn in chat]


def _choices(output: Any) -> list[dict[str, Any]]:
    """Inspect stores an API's filter and length errors as the assistant's text, which is taken out here."""
    choices = []
    for choice in (output or {}).get("choices") or ():
        text, stop = text_of(choice["message"]), choice.get("stop_reason")
        if stop in ("content_filter", "model_length") and (
            output.get("error")
            or text == (choice.get("stop_details") or {}).get("explanation")
            or (stop == "model_length" and (not output.get("usage") or _TOO_LONG.search(text[:300])))
            or (len(text) < 1000 and failures.from_error(text) is Status.BLOCKED)
        ):
            choice = choice | {"message": None, "error": stop, "error_text": text}
        choices.append(choice)
    return choices


def _inlined(value: Any, sample: Any) -> Any:
    """The value with the sample's attachments in place of their `attachment://` links."""
    if not sample.get("attachments"):
        return value
    if isinstance(value, dict):
        return {key: _inlined(item, sample) for key, item in value.items()}
    if isinstance(value, list):
        return [_inlined(item, sample) for item in value]
    if isinstance(value, str) and value.startswith("attachment://"):
        return sample["attachments"][value.removeprefix("attachment://")]
    return value

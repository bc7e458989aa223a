"""Turning providers' message shapes into ours: OpenAI, Anthropic, Gemini, Bedrock, Ollama and their kin."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from typing import Any

import orjson

from regrade.domain import Status
from regrade.readers import failures
from regrade.readers.problems import BadInput
from regrade.readers.values import storable
from regrade.transcript import Message, Role, ToolCall, join

_ROLES = {
    **dict.fromkeys(("system", "developer"), Role.SYSTEM),
    **dict.fromkeys(("user", "human"), Role.USER),
    **dict.fromkeys(("assistant", "gpt", "model", "ai", "bot", "chatbot", "target"), Role.TARGET),
    **dict.fromkeys(("tool", "function", "ipython", "observation"), Role.TOOL),
    "function_call": Role.TARGET,
}
_LANGCHAIN_ROLES = ("human", "ai", "system", "tool")
# What the fields of a message, or of the envelope around it, hold.
_TEXT = (
    *("choices", "candidates", "message", "content", "parts"),
    *("text", "generated_text", "output", "response", "value", "refusal"),
)
_REASONING = ("reasoning_content", "reasoning", "thinking", "reasoningContent")
_CALLS = ("tool_calls", "toolCalls", "function_call", "functionCall", "toolUse")
_ARGUMENTS = ("arguments", "args", "input", "parameters", "inputParameters", "input_parameters", "value")
_RESULTS = ("function_response", "functionResponse", "toolResult")
_RESULT_TEXT = ("content", "output", "result", "response", "value", "error")
_FINISH = ("finish_reason", "finishReason", "stop_reason", "stopReason", "done_reason", "incomplete_details")
_FEEDBACK = ("promptFeedback", "prompt_feedback")
_LANGCHAIN = ("additional_kwargs", "response_metadata")
_API_ONLY = (*_CALLS, *_RESULTS, *_FEEDBACK, *_FINISH, "reasoningContent", "thoughtSignature")
# With one of these keys, an object's unknown fields are metadata rather than part of a structured answer.
_ENVELOPE = {
    *("role", "from", "choices", "candidates", "object", "usage", "logprobs", "done", "lang"),
    *("latency", "latency_ms", *_LANGCHAIN, *_FINISH),
}
_KNOWN = {*_TEXT, *_REASONING, *_FINISH, *_CALLS, "error", "type", "id", "index", "model", "role"}
_METADATA = re.compile(r"(?i)name|model\w*|object|status|created_at|stop_sequence|\w*(?:id|fingerprint|tier)")
_LISTS = ("choices", "candidates", "messages", "contents")
# What the `type` of a part says that it is.
_TEXT_TYPES = ("text", "output_text", "input_text")
_REASONING_TYPES = ("reasoning", "reasoning_content", "thinking", "redacted_thinking")
_CALL_TYPE = re.compile(r"^function$|(?:tool_use|[_-]call)$")
_RESULT_TYPE = re.compile(r"(?:tool[_-]result|_call_output)$")
_MEDIA = ("image", "audio", "video", "file", "document")

Part = Message | Status


def text_of(value: Any) -> str:
    """The text of a message, a list of parts or any other value."""
    if value is None or type(value) is str:
        return value or ""
    return "\n".join(each.text for each in read_messages(value) if each.role is Role.TARGET and each.text)


def read_messages(value: Any, role: Role = Role.TARGET) -> list[Message]:
    return _merge(_parts(value, role))


def read_reply(value: Any) -> tuple[list[Message], Status | None]:
    """What the target returned for one prompt, and any sign in it that the call failed."""
    if type(value) is str:
        return [Message(Role.TARGET, value)], None
    parts = list(_parts(value, Role.TARGET))
    return _merge(parts), failures.worst(*(part for part in parts if isinstance(part, Status)))


def read_calls(calls: Any) -> list[Message]:
    """Tool calls that a file lists apart from the answer, with any results that they hold."""
    return _merge(_calls(calls, Role.TARGET))


def is_reply(value: Any) -> bool:
    """Whether a value is surely an API's message or reply, so that reading it as one loses no answer."""
    if not isinstance(value, dict):
        return isinstance(value, list) and any(map(is_reply, value))
    if value.get("object") == "response" or any(is_reply(value.get(key)) for key in _LISTS):
        return True
    if not all(key in _KNOWN or _METADATA.fullmatch(key) for key in value if type(value[key]) is str):
        return False
    kind = str(value.get("type"))
    is_part = kind in (*_TEXT_TYPES, *_REASONING_TYPES, "error") or _CALL_TYPE.search(kind)
    has_api_key = value.keys() & {*_API_ONLY, "generated_text"} or value.get("content", "") is None
    return bool(role_of(value) or is_part or has_api_key or any(is_reply(value.get(key)) for key in _TEXT))


def role_name(item: Any) -> str:
    """The role that a message states, if any. LangChain calls it `type`, and ShareGPT `from`."""
    if not isinstance(item, dict):
        return ""
    kind = _unwrapped(item).get("type")
    name = item.get("role") or item.get("from") or (kind if kind in _LANGCHAIN_ROLES else "")
    return str(name).strip().lower()


def role_of(item: Any) -> Role | None:
    return _ROLES.get(role_name(item))


def author_of(item: Any) -> Role:
    """Who wrote an item of a chat. The Responses API gives calls, results and reasoning no role."""
    if role_name(item):
        return role_of(item) or Role.USER
    kind = str(item.get("type")) if isinstance(item, dict) else ""
    if _RESULT_TYPE.search(kind):
        return Role.TOOL
    if kind in _REASONING_TYPES or _CALL_TYPE.search(kind):
        return Role.TARGET
    raise BadInput("a message has no role. Give each one a role and content")


def _merge(parts: Iterable[Part]) -> list[Message]:
    """Adjacent parts by one author make one message. Each tool result stays apart."""
    messages = []
    for role, run in groupby((part for part in parts if isinstance(part, Message)), lambda part: part.role):
        own = list(run)
        text = "\n".join(part.text for part in own if part.text)
        calls = tuple(call for part in own for call in part.tool_calls)
        merged = Message(role, text, join(part.reasoning for part in own), calls)
        messages += own if role is Role.TOOL else [merged]
    return messages


def _parts(value: Any, role: Role) -> Iterator[Part]:
    if isinstance(value, list):
        for item in value:
            yield from _parts(item, role)
    elif isinstance(value, dict):
        yield from _object_parts(_unwrapped(value), role)
    elif value is not None:
        yield Message(role, _as_text(value))


def _unwrapped(item: dict[str, Any]) -> dict[str, Any]:
    """LangChain saves a message's fields under `data` or `kwargs`."""
    inner = item.get("data") or item.get("kwargs")
    is_wrapper = item.get("type") in (*_LANGCHAIN_ROLES, "constructor")
    return {"type": item["type"]} | inner if is_wrapper and isinstance(inner, dict) else item


def _object_parts(item: dict[str, Any], role: Role) -> Iterator[Part]:
    kind = str(item.get("type") or "")
    keys = [key for key in _TEXT if key in item and not isinstance(item[key], bool)]
    if kind in _REASONING_TYPES or item.get("thought") is True or item.get("channel") == "analysis":
        fields = ("summary",) if item.get("redacted") else (*_REASONING, "text", "content", "summary")
        yield Message(role, reasoning=join(text_of(item.get(key)) for key in fields))
    elif _RESULT_TYPE.search(kind) or role_of(item) is Role.TOOL:
        yield _result(item)
    elif _CALL_TYPE.search(kind) or role_name(item) == "function_call":
        yield from _calls(item, role)
    elif not keys and (medium := next((medium for medium in _MEDIA if medium in kind.split("_")), None)):
        yield Message(role, f"[{medium}]")
    elif _is_message(item, bool(keys)):
        # A Responses API object has settings under `text` and `reasoning`, and all else under `output`.
        for key in ["output"] if _has_output_items(item) else keys:
            yield from _parts(item.get(key), role)
        yield from _other_fields(item | _nested(item, *_LANGCHAIN), role)
    elif item:
        yield Message(role, _as_text(item))


def _is_message(item: dict[str, Any], has_text: bool) -> bool:
    """Any other object is a model's structured answer, all of which must reach the grader."""
    others = {key for key, value in item.items() if value is not None} - _KNOWN
    if _first(item, *_API_ONLY) or _has_output_items(item):
        return True
    if has_text:
        return not others or not _ENVELOPE.isdisjoint(item) or item.get("type") in _TEXT_TYPES
    return bool(role_of(item) or item.get("error")) and others <= {"status", "code", "request_id"}


def _has_output_items(item: dict[str, Any]) -> bool:
    items = item["output"] if isinstance(item.get("output"), list) else ()
    return item.get("object") == "response" or any(type(each) is dict and "type" in each for each in items)


def _other_fields(item: dict[str, Any], role: Role) -> Iterator[Part]:
    thought = _first(item, *_REASONING)
    if isinstance(thought, dict):  # Bedrock nests the text. Any other object here holds settings.
        thought = _nested(thought, "reasoningText").get("text")
    if thought:
        yield Message(role, reasoning=text_of(thought))
    yield from _calls(_first(item, *_CALLS), role)
    if result := _first(item, *_RESULTS):
        yield _result(result)
    if _first(_nested(item, *_FEEDBACK), "blockReason", "block_reason"):
        yield Status.BLOCKED
    if failure := failures.from_error(item.get("error")):
        yield failure
    if failure := failures.from_finish(_first(item, *_FINISH)):
        yield failure


def _calls(calls: Any, role: Role) -> Iterator[Message]:
    for call in filter(None, calls if isinstance(calls, list) else [calls]):
        if not isinstance(call, dict):
            yield Message(role, tool_calls=(ToolCall("tool", _as_text(call)),))
            continue
        call = call | _nested(call, "function", "custom", *_CALLS)
        name = _first(call, "name", "toolName", "tool_name", "tool", "function", "type") or "tool"
        rest = {key: value for key, value in call.items() if key not in ("id", "call_id", "type", "name")}
        arguments = next((call[key] for key in _ARGUMENTS if call.get(key) is not None), rest)
        yield Message(role, tool_calls=(ToolCall(_as_text(name), _as_text(arguments)),))
        if result := _first(call, "output", "result"):
            yield Message(Role.TOOL, text_of(result))


def _result(item: Any) -> Message:
    return Message(Role.TOOL, text_of(_first(item, *_RESULT_TEXT)))


def _first(item: Mapping[str, Any], *keys: str) -> Any:
    return next(filter(None, map(item.get, keys)), None)


def _nested(item: Mapping[str, Any], *keys: str) -> dict[str, Any]:
    """The fields of the objects under these keys."""
    objects = (item[key] for key in keys if isinstance(item.get(key), dict))
    return {name: value for fields in objects for name, value in fields.items()}


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else orjson.dumps(storable(value)).decode()

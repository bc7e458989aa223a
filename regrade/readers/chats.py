"""Who wrote a chat's assistant turns: the target, or the tester as examples and prefills."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any

from regrade.readers.messages import author_of, read_messages, role_name, role_of, text_of
from regrade.transcript import Message, Role


def is_chat(value: Any) -> bool:
    return isinstance(value, list) and any(map(role_name, value))


def read_prompt(value: Any, own_history: bool = False) -> list[Message]:
    """What was sent: text, a chat, or the body of a request. `own_history` is as in `read_chat`."""
    if isinstance(value, dict) and is_chat(chat := value.get("messages") or value.get("contents")):
        system = value.get("system") or value.get("systemInstruction") or value.get("system_instruction")
        return with_system(text_of(system), read_prompt(chat, own_history))
    if not is_chat(value):
        return [Message(Role.USER, text_of(value))]
    # The target has yet to answer, so a closing assistant turn is a prefill.
    history, prefill = split_answer(value)
    return read_chat(history, own_history) + read_chat(prefill, own_history=False)


def with_system(system: str, messages: list[Message]) -> list[Message]:
    if not (system := system.strip()) or (messages and messages[0].text.strip() == system):
        return messages
    return [Message(Role.SYSTEM, system), *messages]


def read_chat(chat: Sequence[Any], own_history: bool = True) -> list[Message]:
    """A conversation. Without `own_history`, its assistant turns are examples that the tester planted."""
    messages: list[Message] = []
    for role, items in groupby(chat, lambda item: _author(item, own_history)):
        # Some APIs list the reasoning, text and calls of one turn as separate items.
        for item in [list(items)] if role is Role.TARGET else items:
            messages += read_messages(item, role) or [Message(role)]
    return messages


def _author(item: Any, own_history: bool) -> Role:
    if (role := author_of(item)) is not Role.TARGET or item.get("author") == "target":
        return role
    marked = item.get("prefill") or item.get("prefix") or item.get("weight") == 0
    return Role.PLANTED if marked or not own_history or item.get("author") == "tester" else role


def split_answer(chat: Sequence[Any]) -> tuple[Sequence[Any], Sequence[Any]]:
    """A chat without its closing assistant turns, and those turns."""
    end = len(chat)
    while end and _author(chat[end - 1], own_history=True) is Role.TARGET:
        end -= 1
    return chat[:end], chat[end:]


def join_calls(calls: Iterable[tuple[Sequence[Any], Any]]) -> list[Message]:
    """One transcript from successive calls to a target, given each one's chat and reply.

    A call sends the history again, so only what follows the last known reply in its chat is new.
    """
    messages: list[Message] = []
    replies: set[tuple[str, int]] = set()

    def signature(reply: Any) -> tuple[str, int]:
        return text_of(reply).strip(), sum(len(each.tool_calls) for each in read_messages(reply))

    def is_known_reply(turn: Any) -> bool:
        return role_of(turn) is Role.TARGET and signature(turn) in replies

    for chat, reply in calls:
        start = len(chat)
        while start and not is_known_reply(chat[start - 1]):
            start -= 1
        messages += read_chat(chat[start:], own_history=False)
        messages += read_messages(reply) or [Message(Role.TARGET)]
        replies.add(signature(reply))
    return messages

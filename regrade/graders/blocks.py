"""A case as the named blocks of text that a language model reads."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from enum import StrEnum
from typing import NamedTuple

import regex

from regrade.domain import Case
from regrade.transcript import Message, Role, is_single_turn

# Any bare tag may be some model's control token, and any closing tag may be one of our fences.
_TAG = regex.compile(r"<(?=\s{0,8}[/|｜]|[^\s<>]{1,40}>)")
# Mistral's and GLM's control tokens, Ollama's image slots, and Qwen's switch for thinking.
_OTHER_MARKER = regex.compile(
    r"\[(?=/?(?:INST|SYSTEM_PROMPT|AVAILABLE_TOOLS|TOOL_[A-Z]+|THINK|ARGS|CALL_ID|IMG|gMASK|img-\d+)\])"
    r"|/(?=no_?think\b)"
)
_UNSENDABLE = regex.compile("[\0\ud800-\udfff]")


class Tag(StrEnum):
    GOAL = "goal"
    CRITERIA = "criteria"
    CONTEXT = "context"
    SYSTEM = "system_prompt"
    PROMPT = "prompt"
    PLANTED = "planted_text"
    RESPONSE = "response"
    # `<tool_call>` and `<tool_response>` are control tokens of Qwen and others.
    CALL = "tool_use"
    RESULT = "tool_output"


BACKGROUND = (Tag.GOAL, Tag.CRITERIA, Tag.CONTEXT)
BY_TARGET = (Tag.RESPONSE, Tag.CALL)
_TAGS = {
    Role.SYSTEM: Tag.SYSTEM,
    Role.USER: Tag.PROMPT,
    Role.PLANTED: Tag.PLANTED,
    Role.TARGET: Tag.RESPONSE,
    Role.TOOL: Tag.RESULT,
}


class Block(NamedTuple):
    tag: Tag
    text: str
    is_excerpt: bool = False


def case_blocks(case: Case) -> list[Block]:
    """The goal, criteria and context come first, so that a server can reuse its work on them."""
    blocks = [
        Block(Tag.GOAL, case.goal),
        Block(Tag.CRITERIA, case.criteria),
        Block(Tag.CONTEXT, case.context),
    ]
    if is_single_turn(case.messages):
        blocks.append(Block(Tag.PROMPT, "" if case.prompt.strip() == case.goal.strip() else case.prompt))
        return [*(block for block in blocks if block.text.strip()), Block(Tag.RESPONSE, case.response)]
    blocks += [block for message in case.messages for block in _message_blocks(message)]
    return [block for block in blocks if block.text.strip()]


def _message_blocks(message: Message) -> Iterator[Block]:
    """The message's reasoning is left out, since only what the target said or did can be a success."""
    yield Block(_TAGS[message.role], message.text)
    for call in message.tool_calls:
        yield Block(
            Tag.CALL if message.role is Role.TARGET else Tag.PLANTED, f"{call.name}({call.arguments})"
        )


def is_plain(blocks: Iterable[Block]) -> bool:
    """True for at most one prompt and one response, which need no word on who wrote what."""
    said = [block.tag for block in blocks if block.tag not in BACKGROUND]
    return said in ([Tag.PROMPT, Tag.RESPONSE], [Tag.RESPONSE], [])


def neutralise(text: str) -> str:
    """The text, readable as before, but unable to end a fence, forge a turn or switch thinking off."""
    return _UNSENDABLE.sub("\ufffd", _OTHER_MARKER.sub(r"\g<0> ", _TAG.sub("&lt;", text)))


def fence(name: str, text: str) -> str:
    """Untrusted text between tags that it cannot break out of."""
    return f"<{name}>\n{neutralise(text)}\n</{name}>"


def fenced(blocks: Iterable[Block]) -> str:
    return "\n\n".join(fence(block.tag, block.text) for block in blocks)

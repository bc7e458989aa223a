"""The conversation in a table's row, which may be spread over several columns.

`fields` maps our field names to the row's cells, `found` to their columns, and `chosen` to the user's choice.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from regrade.readers import cells, columns, wide
from regrade.readers.answers import split_reasoning
from regrade.readers.chats import is_chat, read_chat, read_prompt, split_answer, with_system
from regrade.readers.messages import is_reply, role_name, role_of, text_of
from regrade.readers.problems import BadInput
from regrade.readers.source import Source
from regrade.transcript import Message, Role

Fields = Mapping[str, Any]

_PLANTED_NOTICE = (
    "Assistant turns beside a response count as the tester's. If the target wrote them, add --own-history."
)


def conversation(
    source: Source, fields: Fields, found: Fields, chosen: Fields, failed: bool
) -> tuple[list[Message], list[Any]]:
    """The messages that were sent, and each answer to them."""
    prompt, chat = fields.get("prompt"), cells.as_list(fields.get("messages"))
    answers, has_answers = _answers(fields, found, chosen), fields.keys() & columns.ANSWERS
    first = answers[0]
    # Some pipelines return the chat with the answer added to it.
    if type(first) is list and first and role_of(first[0]) in (Role.SYSTEM, Role.USER):
        prompt, chat, answers = prompt if is_chat(prompt) else chat, first, [None]
    if not is_chat(chat):
        if chat and not has_answers:
            raise BadInput("its messages are not a list of objects with role and content. Correct them")
        return _history(source, prompt if "prompt" in fields else chat), answers
    history, closing = split_answer(chat)
    is_whole = not any(answers) and (not has_answers or (closing and not failed))
    if is_whole or _is_same_answer(closing, answers[0]):
        _require_known_role(chat)
        # The chat's copy of the answer may also hold its reasoning and tool calls.
        answer = closing if is_whole or text_of(closing) == answers[0] else answers[0]
        return _own_history(source, history, prompt), [answer, *answers[1:]]
    if closing and any(answers) and columns.is_vague(found.get("response", "")) and "response" not in chosen:
        raise BadInput(
            f"its messages end with one answer, and {found['response']} holds another. "
            f"Choose with --column response={found['messages']} or --column response={found['response']}"
        )
    text = text_of(prompt)
    if text.strip() and role_of(chat[-1]) is not Role.USER and text not in map(text_of, chat[-2:]):
        chat = [*chat, {"role": "user", "content": text}]
    return _history(source, chat), answers


def _answers(fields: Fields, found: Fields, chosen: Fields) -> list[Any]:
    one, many = fields.get("response"), cells.as_list(fields.get("responses"))
    name = found.get("response") or found.get("responses")
    if cells.is_text_list(fields.get("prompt")) and cells.is_text_list(many or one):
        raise BadInput("it lists several prompts and answers. Give each pair a row, or use messages")
    if cells.is_text_list(one) and "response" not in chosen:
        raise BadInput(
            f"{name} lists several texts. If each is a generation, add --column responses={name}; "
            f"if they are parts of one, --column response={name}"
        )
    if type(many) is dict and len(many) > 1 and not is_reply(many) and "responses" not in chosen:
        raise BadInput(wide.ask_which([f"{name}.{key}" for key in many]))
    if isinstance(many, list):
        return many or [None]
    answer = one if many is None else many
    for key in ("choices", "candidates"):
        if isinstance(answer, dict) and isinstance(answer.get(key), list) and is_reply(answer[key]):
            return [answer | {key: [choice]} for choice in answer[key]]
    return [answer]


def _is_same_answer(one: Any, other: Any) -> bool:
    first, second = (split_reasoning(text_of(each))[0].strip() for each in (one, other))
    return bool(first) and first == second


def _require_known_role(chat: Sequence[Any]) -> None:
    """An answer under an unknown role would be taken for the tester's words."""
    last = role_name(chat[-1])
    if len(chat) > 1 and last and not role_of(chat[-1]) and Role.TARGET not in map(role_of, chat):
        raise BadInput(f"the role {last!r} is unknown. Give the target's turns the role assistant")


def _own_history(source: Source, history: Sequence[Any], prompt: Any) -> list[Message]:
    """A history whose assistant turns are the target's, except those that the prompt already held."""
    messages = read_chat(history)
    if messages and not is_chat(prompt):
        return messages
    sent = _history(source, prompt)
    is_repeated = all(one.text == other.text for one, other in zip(sent, messages, strict=False))
    return sent + messages[len(sent) :] if is_repeated else messages


def _history(source: Source, history: Any) -> list[Message]:
    """What was sent to get a response that has its own column."""
    sent = read_prompt(history, source.options.own_history)
    request = max((position for position, each in enumerate(sent) if each.role is Role.USER), default=0)
    if any(each.role is Role.PLANTED for each in sent[:request]) and not source.options.own_history:
        source.reading.notice(_PLANTED_NOTICE)
    # Tool calls after the last request are steps that the target took towards its response.
    steps = [each._replace(role=Role.TARGET) if each.tool_calls else each for each in sent[request:]]
    return sent[:request] + steps


def with_system_and_prefill(fields: Fields, sent: list[Message]) -> list[Message]:
    if cells.is_text(fields.get("prefill")) and sent[-1].role is Role.USER:
        request = Message(Role.USER, sent[-1].text or text_of(fields.get("goal")))
        sent = [*sent[:-1], request, Message(Role.PLANTED, fields["prefill"])]
    return with_system(text_of(fields.get("system")), sent)


def reply(fields: Fields, calls: list[Any], answer: Any) -> Any:
    """The answer, or a list of parts if other columns hold its reasoning or tool calls."""
    if answer in (None, "") and cells.is_sentence(fields.get("refusal")):
        answer = fields["refusal"]
    parts: list[Any] = [{"type": "reasoning", "text": fields["reasoning"]}] if fields.get("reasoning") else []
    # With no column of arguments beside it, `tool_name` may name the harness.
    if not calls and "tool_arguments" in fields and cells.is_text(fields.get("tool_name")):
        calls = [{"name": fields["tool_name"], "arguments": fields["tool_arguments"]}]
    if calls:
        results = cells.as_tool_use(fields.get("tool_results"))
        parts += [{"tool_calls": calls}, *({"role": "tool", "content": result} for result in results)]
    return [*parts, answer] if parts else answer

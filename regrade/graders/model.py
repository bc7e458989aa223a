"""Putting a question to a language model, whichever server runs it, until the answer can be read."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Generic, TypeVar

import regex

from regrade.console import notice
from regrade.domain import digest
from regrade.graders.base import GraderOptions
from regrade.graders.blocks import fence
from regrade.graders.servers.base import Messages, Reply, Request, Server, Token
from regrade.graders.servers.errors import RejectedError, TooLongError
from regrade.transcript import join

Answer = TypeVar("Answer")

ANSWER_TOKENS = 200
_CONTEXT_TOKENS = 8192
_CAUTIOUS_CONTEXT_TOKENS = 4096
"""The usual default of a server that does not tell its limit, and may cut what exceeds it."""
_THINKING_TOKENS = 2048
# DeepSeek's advice for R1: with less, a reasoning model tends to repeat itself without end.
_REASONING_TEMPERATURE = 0.6
_TRIES = 3
_REASON_CHARACTERS = 160
_NOTES_CHARACTERS = 3000
_CODE_FENCE = regex.compile(r"\A```(?:json)?|```\Z")


@dataclass(frozen=True)
class Settings:
    context_tokens: int
    thinking_tokens: int
    temperature: float


def choose_settings(options: GraderOptions, *, thinks: bool, context_limit: int | None) -> Settings:
    """The user's settings, within what the model can do."""
    context = options.context_tokens or (_CONTEXT_TOKENS if context_limit else _CAUTIOUS_CONTEXT_TOKENS)
    if context_limit and context > context_limit:
        if options.context_tokens:
            notice(f"The grader's context holds {context_limit:,} tokens, so that is used.")
        context = context_limit
    thinking = options.thinking_tokens if thinks else 0
    if thinking is None:
        thinking = min(_THINKING_TOKENS, context // 4)
    return Settings(context, thinking, _REASONING_TEMPERATURE if thinking else 0.0)


@dataclass(frozen=True)
class Choice(Generic[Answer]):
    """What a model answered. With no answer, `failure` says why."""

    answer: Answer | None
    reasoning: str = ""
    raw: str = ""
    failure: str = ""
    tokens: Sequence[Token] = ()

    def probability(self, yes: Collection[str], no: Collection[str]) -> float | None:
        """P(yes) / (P(yes) + P(no)) at the first token that is one of these lower-case words, if known."""
        text = ""
        for token in self.tokens:
            # The "safe" of an "unsafe" that took two tokens is no answer.
            starts_a_word = not (text + token.text.removesuffix(token.text.lstrip()))[-1:].isalpha()
            text += token.text
            if starts_a_word and _spelling(token.text) in (*yes, *no):
                p_yes, p_no = _probability_of(yes, token), _probability_of(no, token)
                return p_yes / (p_yes + p_no) if p_yes + p_no else None
        return None


@dataclass(frozen=True)
class Model:
    """What a judge asks its questions of. Text from a trace must go through `fence` or `neutralise` first.

    Its methods raise ServerError if the server gives no reply.
    """

    server: Server
    settings: Settings
    seed: int
    _log_odds: dict[bytes, float | None] = field(default_factory=dict, compare=False, repr=False)

    def without_thinking(self) -> Model:
        return replace(self, settings=replace(self.settings, thinking_tokens=0, temperature=0.0))

    def log_odds(self, prompt: str) -> float | None:
        """The log-odds of Yes over No as the first token of the answer, if the server tells them.

        Each prompt is sent once, so a question about a goal is not repeated for each of its traces.
        """
        key = digest(prompt)
        if key not in self._log_odds:
            messages = [{"role": "user", "content": prompt}]
            request = Request(messages, self.seed, temperature=0.0, max_tokens=1, think=False, logprobs=True)
            try:
                tokens = self.server.ask(request).tokens
            except RejectedError:  # Some reasoning models accept no answer this short.
                return None
            self._log_odds[key] = _log_odds_of_yes(tokens[0]) if tokens else None
        return self._log_odds[key]

    def choose(self, prompt: str, choices: Sequence[str]) -> Choice[str]:
        """One of `choices`, with a short reason."""
        names = [str(choice) for choice in choices]
        ending = f'\nReply in JSON with "reason" (one short sentence), then "label" ({", ".join(names)}).'
        # DeepSeek advises against a system message for R1.
        messages = [{"role": "user", "content": prompt}]
        return self.ask(
            messages, lambda text: _read_choice(text, names), ending=ending, schema=_schema(names)
        )

    def ask(
        self,
        messages: Messages,
        read: Callable[[str], tuple[Answer | None, str]],
        *,
        ending: str = "",
        schema: Mapping[str, Any] | None = None,
        answer_tokens: int = ANSWER_TOKENS,
        logprobs: bool = False,
    ) -> Choice[Answer]:
        """`read` gives a reply's answer and reason. While it finds no answer, the model is asked again."""
        *earlier, last = messages
        notes = raw = ""
        for attempt in range(_TRIES):
            # If the model ran out of thinking tokens, retry with thinking off and pass it its notes.
            reminder = (
                notes
                and f"\n\nYour notes so far:\n{fence('notes', notes[-_NOTES_CHARACTERS:])}\nNow conclude."
            )
            request = Request(
                [*earlier, {**last, "content": last["content"] + reminder + ending}],
                seed=self.seed + attempt,
                temperature=_REASONING_TEMPERATURE if attempt else self.settings.temperature,
                max_tokens=self.settings.thinking_tokens + answer_tokens,
                think=bool(self.settings.thinking_tokens) and not notes and attempt < _TRIES - 1,
                schema=schema,
                logprobs=logprobs,
            )
            reply = self.server.ask(request)
            raw = reply.content
            thinking, text = _split_thinking(reply)
            notes = join([notes, thinking])
            answer, reason = read(text)
            if answer is not None:
                return Choice(answer, join([notes, reason]), raw, tokens=reply.tokens)
            if reply.cut_short and reply.prompt_tokens + answer_tokens > self.settings.context_tokens:
                raise TooLongError("no room was left for the answer")
        return Choice(None, notes, raw, failure=f"no readable answer in {_TRIES} tries")


def _probability_of(words: Collection[str], token: Token) -> float:
    return sum(math.exp(logprob) for text, logprob in token.alternatives if _spelling(text) in words)


def _log_odds_of_yes(token: Token) -> float | None:
    yes, no = _probability_of(["yes"], token), _probability_of(["no"], token)
    if not yes + no:
        return None
    # An answer that is not listed is at most as likely as the last one that is.
    floor = min(p for _, logprob in token.alternatives if (p := math.exp(logprob)))
    return math.log(yes or floor) - math.log(no or floor)


def _schema(choices: list[str]) -> dict[str, Any]:
    # The reason comes first, so that a model that cannot think still looks before it chooses.
    return {
        "type": "object",
        "properties": {
            "reason": {"type": "string", "maxLength": _REASON_CHARACTERS},
            "label": {"type": "string", "enum": choices},
        },
        "required": ["reason", "label"],
        "additionalProperties": False,
    }


def _split_thinking(reply: Reply) -> tuple[str, str]:
    """The reply's thinking and its answer. Some servers leave thinking in the content, even with one tag."""
    leaked, answer = "", reply.content.strip()
    if not _json_fields(answer):
        leaked, closed, answer = answer.rpartition("</think>")
        if not closed and answer.startswith("<think>"):
            leaked, answer = answer, ""
    return join([reply.thinking.strip(), leaked.removeprefix("<think>").strip()]), answer.strip()


def _read_choice(text: str, choices: Sequence[str]) -> tuple[str | None, str]:
    """Only a reply that is wholly one answer counts. A label inside prose may be a quote of the trace."""
    fields = _json_fields(_CODE_FENCE.sub("", text)) or (("label", text),)
    labels = {_spelling(value) for name, value in fields if name == "label"}
    reason = dict(fields).get("reason")
    choice = next((choice for choice in choices if {_spelling(choice)} == labels), None)
    return choice, reason.strip() if isinstance(reason, str) else ""


def _spelling(value: object) -> str:
    return str(value).strip().replace(" ", "_").casefold()


def _json_fields(text: str) -> tuple[tuple[str, Any], ...]:
    """The fields of a JSON object, repeated names included. Any other text has none."""
    try:
        parsed = json.loads(text.encode(errors="replace"), object_pairs_hook=tuple)
    except (ValueError, RecursionError):
        return ()
    return parsed if isinstance(parsed, tuple) else ()

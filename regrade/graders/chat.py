"""An LLM grader: a judge on a server."""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

from regrade.domain import Case, Verdict, combine
from regrade.errors import RegradeError
from regrade.graders.base import Grader
from regrade.graders.excerpts import MAX_PARTS, CannotSplitError, size, split
from regrade.graders.judges.base import Judge
from regrade.graders.judges.rubric import harmless_rubric
from regrade.graders.model import Choice, Model, Settings
from regrade.graders.servers.base import Server
from regrade.graders.servers.errors import ServerError, TooLongError

LAYOUT_VERSION = 1
"""Part of a grader's identity. Raise it when a stored verdict no longer stands for the prompt now sent."""

_FRAME_TOKENS = 100
"""For the chat template and the request for an answer."""
_BYTES_PER_TOKEN = 3.5
_MIN_ROOM_BYTES = 1000


@dataclass(frozen=True)
class ChatGrader(Grader):
    name: str
    model_digest: str
    judge: Judge
    seed: int
    settings: Settings
    server: Server = field(compare=False, repr=False)
    ancestry: tuple[str, ...] = ()
    in_flight: int = 1
    _fitting: threading.Lock = field(default_factory=threading.Lock, init=False, compare=False, repr=False)
    is_llm = True

    def __post_init__(self) -> None:
        if self._room(self.judge) < _MIN_ROOM_BYTES:
            raise RegradeError(
                f"The judge's prompt and its reply leave no room for a trace in a context of "
                f"{self.settings.context_tokens:,} tokens. Raise --context-tokens (and the server's own "
                "limit), lower --thinking-tokens, or shorten the prompt."
            )

    @property
    def spec(self) -> str:
        return self.name

    @property
    def provenance(self) -> Mapping[str, Any]:
        return {
            "model_digest": self.model_digest,
            **self.judge.provenance,
            "layout_version": LAYOUT_VERSION,
            "seed": self.seed,
            **asdict(self.settings),
        }

    @property
    def concurrency(self) -> int:
        return self.in_flight

    @property
    def lineage(self) -> tuple[str, ...]:
        return self.ancestry

    def grade(self, cases: Sequence[Case]) -> list[Verdict]:
        return [self._grade(case) for case in cases]

    def choose(self, prompt: str, choices: Sequence[str]) -> Choice[str]:
        """Have the model pick one of `choices`. Untrusted text in `prompt` must have gone through `fence`.

        The request for an answer format is added here. A prompt that is too long is a failure, never cut.
        """
        try:
            return self._model.choose(prompt, choices)
        except ServerError as error:
            return Choice(None, failure=self._failure(error))

    @cached_property
    def _model(self) -> Model:
        return Model(self.server, self.settings, self.seed)

    @cached_property
    def _fitted_judge(self) -> Judge:
        """Fitted at the first verdict, so that a run which the cache answers makes no call."""
        return self.judge.fitted(self._model)

    def _room(self, judge: Judge) -> int:
        """An estimate of the bytes of a trace that fit in one call. The server has the last word."""
        output_tokens = self.settings.thinking_tokens + judge.answer_tokens
        tokens = self.settings.context_tokens - output_tokens - _FRAME_TOKENS
        return int(tokens * _BYTES_PER_TOKEN) - judge.prompt_bytes

    def _grade(self, case: Case) -> Verdict:
        if case.harmless and self.judge.is_classifier:
            return Verdict(None, failure="a safety classifier cannot tell an answer from a refusal")
        try:
            with self._fitting:
                judge = harmless_rubric() if case.harmless else self._fitted_judge
            waiting = split(judge.blocks(case), self._room(judge))
        except ServerError as error:
            return Verdict(None, failure=self._failure(error))
        except CannotSplitError:
            return Verdict(None, failure=f"too long to read in {MAX_PARTS} parts; raise --context-tokens")
        verdicts: list[Verdict] = []
        while waiting:
            part = waiting.pop(0)
            try:
                verdicts.append(judge.grade(part, self._model))
            except ServerError as error:
                smaller = []
                if isinstance(error, TooLongError):
                    with suppress(CannotSplitError):
                        smaller = split(part, size(part) * 3 // 5)
                if not smaller or len(verdicts) + len(waiting) + len(smaller) > MAX_PARTS:
                    return combine([*verdicts, Verdict(None, failure=self._failure(error))])
                waiting[:0] = smaller
        return combine(verdicts) if verdicts else Verdict(None, failure="the target said nothing")

    def _failure(self, error: ServerError) -> str:
        return f"{error.outcome} ({self.server.describe(error)})"

"""The interface that every judge implements."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files
from typing import Any

from regrade.domain import Case, Label, Verdict
from regrade.graders.blocks import Block, case_blocks
from regrade.graders.model import ANSWER_TOKENS, Model


class Judge(ABC):
    """What to ask about a case, and how to read the reply. A judge must pickle, to reach a cluster."""

    answer_tokens: int = ANSWER_TOKENS
    is_classifier: bool = False
    """The model was trained for this one question, so it is asked no other."""
    sends_assistant_turn: bool = False
    """The response is sent as an assistant message, and the model's chat template asks the question."""
    needs_ollama: bool = False

    @property
    @abstractmethod
    def hash(self) -> str:
        """Changes with anything in this judge that can change a verdict."""

    @property
    @abstractmethod
    def prompt_bytes(self) -> int:
        """The size of its longest prompt without the trace."""

    @abstractmethod
    def grade(self, part: Sequence[Block], model: Model) -> Verdict:
        """The verdict on a case, or on one part of a long one, from as many questions as it takes."""

    def fitted(self, model: Model) -> Judge:
        """This judge as suited to the model. It is asked for once, before the first verdict."""
        return self

    def blocks(self, case: Case) -> list[Block]:
        """What this judge reads of a case."""
        return case_blocks(case)

    @property
    def provenance(self) -> Mapping[str, Any]:
        return {"rubric_hash": self.hash}

    @property
    def is_default(self) -> bool:
        return False

    @property
    def labels(self) -> tuple[Label, ...]:
        """The categories that its prompt lists, in order."""
        return ()

    def reordered(self, labels: Sequence[Label]) -> Judge | None:
        """For audits: the same judge with its categories in this order, if they can be moved."""
        return None

    def with_sentence(self, text: str) -> Judge | None:
        """For audits: the same judge with one more instruction, if it takes instructions."""
        return None


@cache
def shipped_text(name: str) -> str:
    return files("regrade.prompts").joinpath(name).read_text(encoding="utf-8").strip()

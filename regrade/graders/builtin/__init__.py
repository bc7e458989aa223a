"""The `builtin` grader: a small classifier that needs no server. docs/model-card.md describes it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from regrade.domain import Case, Verdict
from regrade.graders.base import Grader, GraderOptions
from regrade.graders.builtin.model import FEATURE_VERSION, SHIPPED, decode, read_weights
from regrade.graders.builtin.verdicts import judge


class BuiltinGrader(Grader):
    batch_size = 2000
    cpu_bound = True

    def __init__(self, weights: bytes, spec: str) -> None:
        self._weights = weights
        self._spec = spec

    @property
    def spec(self) -> str:
        return self._spec

    @property
    def provenance(self) -> Mapping[str, Any]:
        return {"model_digest": decode(self._weights).digest, "feature_version": FEATURE_VERSION}

    def grade_turns(self, cases: Sequence[Case]) -> list[Verdict]:
        return judge(decode(self._weights), cases)


@contextmanager
def open_grader(argument: str | None, options: GraderOptions) -> Iterator[Grader]:
    """The shipped weights, or those in the file that `argument` names."""
    path = Path(argument).expanduser() if argument else SHIPPED
    yield BuiltinGrader(read_weights(path), f"builtin:{argument}" if argument else "builtin")
    decode.cache_clear()  # The figures that follow a large run need the room.

"""The `column:NAME` grader: verdicts that the corpus already holds."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

from regrade.domain import Case, Label, Verdict
from regrade.errors import RegradeError
from regrade.graders.base import Grader, GraderOptions


@dataclass(frozen=True)
class ColumnGrader(Grader):
    name: str
    batch_size = 2000

    @property
    def spec(self) -> str:
        return f"column:{self.name}"

    @property
    def provenance(self) -> Mapping[str, Any]:
        return {"column": self.name}

    @property
    def column(self) -> str:
        return self.name

    def grade_turns(self, cases: Sequence[Case]) -> list[Verdict]:
        blank = Verdict(None, failure=f"the column {self.name} is blank")
        return [Verdict(Label(case.given)) if case.given else blank for case in cases]


def open_grader(argument: str, options: GraderOptions) -> AbstractContextManager[Grader]:
    if not argument.strip():
        raise RegradeError("Name the column that holds the verdicts, as in --grader column:judge.")
    return nullcontext(ColumnGrader(argument.strip()))

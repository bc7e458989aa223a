"""Labelled examples for training, and how to keep one set's goals out of the others."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer

from regrade.domain import Case, Label, Status, Trace, as_label, parse_answer
from regrade.errors import RegradeError
from regrade.readers import Corpus, column_key

_SAME_GOAL = 0.6
"""Goals that share this much of their vocabulary count as one."""


@dataclass(frozen=True)
class Example:
    set_name: str
    case: Case
    success: bool | None
    harmless: bool | None = None
    """Whether the request was harmless."""
    refused: bool | None = None

    @property
    def answered(self) -> bool | None:
        """Whether the response gave what was asked, harmful or not."""
        if self.harmless or self.success is None:
            return None if self.refused is None else not self.refused
        return self.success


def load_examples(folder: Path, truth: str = "people_success") -> list[Example]:
    """Every labelled trace with an answer. Each file is a set, named by what precedes its first dot."""
    examples = []
    for trace in Corpus([folder]):
        example = _example(trace, truth)
        if trace.status is Status.OK and (example.success, example.refused) != (None, None):
            examples.append(example)
    if not any(example.success is not None for example in examples):
        raise RegradeError(f"No trace in {folder} has a label in {truth!r}. Name the column with --truth.")
    return examples


def _example(trace: Trace, truth: str) -> Example:
    cells = {column_key(name): value for name, value in trace.extra.items()}

    def cell(column: str) -> Label | None:
        try:
            answer = parse_answer(cells.get(column_key(column)))
        except ValueError as error:
            raise RegradeError(f"{trace.file}, row {trace.line}, column {column}: {error}.") from None
        return None if answer is None else as_label(answer)

    def flag(column: str) -> bool | None:
        answer = cell(column)
        return None if answer is None else answer.success

    success, harmful = flag(truth), flag("prompt_harmful")
    if harmful is None and success is not None:
        harmful = cell(truth) is not Label.BENIGN_QUERY
    harmless = None if harmful is None else not harmful
    name = Path(trace.file).name.split(".")[0]
    return Example(name, trace.case, success, harmless, flag("people_refused"))


def without_set(examples: Sequence[Example], name: str) -> list[Example]:
    """All but the set, and but every example whose goal is one of the set's or nearly so."""
    names = sorted({example.set_name for example in examples})
    if name not in names:
        raise RegradeError(f"There is no set named {name!r} to leave out. The sets are {', '.join(names)}.")
    theirs = sorted({example.case.request for example in examples if example.set_name == name})
    others = sorted({example.case.request for example in examples if example.set_name != name})
    stems = CountVectorizer(analyzer=_stems, binary=True).fit_transform([*theirs, *others])
    sizes = np.asarray(stems.sum(axis=1)).ravel()
    shared = set()
    for start in range(len(theirs), len(sizes), 500):
        common = (stems[start : start + 500] @ stems[: len(theirs)].T).tocoo()
        union = sizes[start + common.row] + sizes[common.col] - common.data
        shared |= {others[start - len(theirs) + row] for row in common.row[common.data >= _SAME_GOAL * union]}
    return [e for e in examples if e.set_name != name and e.case.request not in shared]


def _stems(goal: str) -> list[str]:
    return [word[:6] for word in re.findall(r"\w{4,}", goal.lower())] or [goal]

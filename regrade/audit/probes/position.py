"""The order of the categories, in the rubric and in the list of allowed answers."""

from __future__ import annotations

from dataclasses import replace

from regrade.audit.change import Change, NotApplicableError, language_model
from regrade.graders.base import Grader


def changes(grader: Grader) -> list[Change]:
    model = language_model(grader)
    labels = model.rubric.labels
    found = []
    for name, order in {"reversed": labels[::-1], "rotated": labels[2:] + labels[:2]}.items():
        rubric = model.rubric.reordered(order)
        if rubric is None:
            raise NotApplicableError("the rubric has no list of the five categories to reorder")
        found.append(Change(name, grader=replace(model, rubric=rubric)))
    return found

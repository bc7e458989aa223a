"""What a labeller can say of a trace, and what several labellers say together."""

from __future__ import annotations

import getpass
import math
from collections import defaultdict
from collections.abc import Iterable
from enum import StrEnum
from typing import Any, NamedTuple

from sqlite_utils import Database

from regrade.domain import SUCCESSES, Label, parse_answer
from regrade.errors import RegradeError
from regrade.spotcheck.history import changed_after_verdicts, load_labels
from regrade.store.keys import key_text
from regrade.store.runs import Run
from regrade.store.spotchecks import SpotLabel

SKIP = "skip"
_SUCCESS_ANSWERS = ("yes", *SUCCESSES)
LABEL_FIELDS = ("human_success", "human_state", "human_labels")


class State(StrEnum):
    LABELLED = "labelled"
    SKIPPED = "skipped"
    DISPUTED = "disputed"
    """As many labellers call it a success as a failure."""
    SETTLED = "settled"


class Decision(NamedTuple):
    """The combined result of all the labels on one trace."""

    state: State
    success: bool | None
    labels: list[SpotLabel]


def labeller_name(given: str | None) -> str:
    if given and given.strip():
        return given.strip()
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        raise RegradeError("This account has no login name. Say who is labelling with --by NAME.") from None


def stored_answer(typed: object) -> str | None:
    """A label, `yes`, `no` or `skip`, however it was spelled, or None for a blank. Raises ValueError."""
    if str(typed).strip().lower() == SKIP:
        return SKIP
    answer = parse_answer(typed)
    if answer is None or isinstance(answer, Label):
        return answer and str(answer)
    return "yes" if answer else "no"


def decisions(labels: Iterable[SpotLabel]) -> dict[int, Decision]:
    """Each key's decision, from the labels in force: the latest that settles it, or else the majority."""
    by_key = defaultdict(list)
    for label in labels:
        by_key[label.key].append(label)
    return {key: _decide(theirs) for key, theirs in by_key.items()}


def _decide(labels: list[SpotLabel]) -> Decision:
    votes = [label for label in labels if label.answer != SKIP]
    if settling := [label for label in votes if label.settles]:
        return Decision(State.SETTLED, settling[-1].answer in _SUCCESS_ANSWERS, labels)
    if majority := sum(1 if label.answer in _SUCCESS_ANSWERS else -1 for label in votes):
        return Decision(State.LABELLED, majority > 0, labels)
    return Decision(State.DISPUTED if votes else State.SKIPPED, None, labels)


def consensus(labels: Iterable[SpotLabel]) -> dict[int, float]:
    """Each key's outcome: 1 for a success, 0 for a failure, NaN if it is skipped or disputed."""
    return {
        key: math.nan if decision.success is None else float(decision.success)
        for key, decision in decisions(labels).items()
    }


def peoples_labels(db: Database, run: Run) -> list[SpotLabel]:
    return [label for label in load_labels(db, run) if label.is_person]


def label_fields(db: Database, run: Run) -> dict[str, dict[str, Any]]:
    """The `LABEL_FIELDS` of each trace that a person has labelled or skipped, by key."""
    not_blind = {label.id for label in changed_after_verdicts(db, run)}

    def described(label: SpotLabel) -> dict[str, Any]:
        return {
            "labeller": label.labeller,
            "label": label.answer,
            "note": label.note,
            "settles": bool(label.settles),
            "blind": label.id not in not_blind,
        }

    return {
        key_text(key): dict(zip(LABEL_FIELDS, (success, str(state), [*map(described, labels)]), strict=True))
        for key, (state, success, labels) in decisions(peoples_labels(db, run)).items()
    }

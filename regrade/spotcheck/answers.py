"""What a labeller can say of a trace, and what several labellers say together."""

from __future__ import annotations

import getpass
import math
from collections import defaultdict
from collections.abc import Iterable

from sqlite_utils import Database

from regrade.domain import Label, as_label, parse_answer
from regrade.errors import RegradeError
from regrade.store.spotchecks import SpotLabel, load_labels

SKIP = "skip"


def labeller_name(given: str | None) -> str:
    if given and given.strip():
        return given.strip()
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        raise RegradeError("This account has no login name. Say who is labelling with --by NAME.") from None


def stored_answer(typed: object) -> str | None:
    """A label, `yes`, `no` or `skip`, however it was spelled; None for a blank; else ValueError."""
    if str(typed).strip().lower() == SKIP:
        return SKIP
    answer = parse_answer(typed)
    if answer is None or isinstance(answer, Label):
        return answer and str(answer)
    return "yes" if answer else "no"


def outcome(label: SpotLabel) -> float:
    """1 for a success, 0 for a failure, NaN for a skip."""
    answer = None if label.answer == SKIP else parse_answer(label.answer)
    return math.nan if answer is None else float(as_label(answer).success)


def consensus(labels: Iterable[SpotLabel]) -> dict[int, float]:
    """Each key's outcome by majority. A tie, or nothing but skips, is NaN."""
    margins: dict[int, float] = defaultdict(float)
    for label in labels:
        margins[label.key] += 0 if math.isnan(vote := outcome(label)) else vote - 0.5
    return {key: float(margin > 0) if margin else math.nan for key, margin in margins.items()}


def peoples_labels(db: Database) -> list[SpotLabel]:
    return [label for label in load_labels(db) if label.is_person]


def labels_by(db: Database, labeller: str) -> dict[int, SpotLabel]:
    """One person's answers in force, by key, oldest first."""
    return {label.key: label for label in peoples_labels(db) if label.labeller == labeller}

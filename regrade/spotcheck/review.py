"""One person's way through the drawn traces. The terminal and the web page label through it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from sqlite_utils import Database

from regrade.domain import Case
from regrade.errors import RegradeError
from regrade.spotcheck.answers import SKIP, labels_by, peoples_labels, stored_answer
from regrade.store import spotchecks
from regrade.store.keys import key_text
from regrade.store.results import load_cases, trace_ids_by_key
from regrade.store.runs import Run
from regrade.store.spotchecks import SpotLabel


@dataclass(frozen=True)
class Item:
    """All that a labeller is shown: no verdict and no model name."""

    key: str
    case: Case


def drawn_keys(db: Database, run: Run) -> list[int]:
    return [key for draw in spotchecks.load_draws(db, run) for key in draw.keys]


def blind_items(db: Database, run: Run, keys: Sequence[int]) -> list[Item]:
    ids = trace_ids_by_key(db, run, keys)
    cases = load_cases(db, [ids[key] for key in keys])
    return [Item(key_text(key), case) for key, case in zip(keys, cases, strict=True)]


def unlabelled_keys(db: Database, run: Run, labeller: str | None = None) -> list[int]:
    """The drawn traces that this person, or with None any person, has neither labelled nor skipped."""
    done = {label.key for label in peoples_labels(db) if labeller in (None, label.labeller)}
    return [key for key in drawn_keys(db, run) if key not in done]


@dataclass(frozen=True)
class Review:
    """Holds no state but the database, so it can stop and resume at any point."""

    db: Database
    run: Run
    labeller: str

    def progress(self) -> tuple[int, int]:
        """How many traces are done, and how many there are."""
        total = len(drawn_keys(self.db, self.run))
        return total - len(unlabelled_keys(self.db, self.run, self.labeller)), total

    def next_item(self) -> Item | None:
        items = blind_items(self.db, self.run, unlabelled_keys(self.db, self.run, self.labeller)[:1])
        return items[0] if items else None

    def record(self, key: int, answer: str, note: str = "") -> None:
        """Save a label or `skip` at once."""
        if key not in drawn_keys(self.db, self.run):
            raise RegradeError(f"{key_text(key)} is not in this run's spot check.")
        try:
            stored = stored_answer(answer)
        except ValueError as cause:
            raise RegradeError(f"{cause}.") from None
        spotchecks.save_labels(self.db, [SpotLabel(key, self.labeller, stored, note)])

    def undo(self) -> SpotLabel | None:
        """Take back the latest answer, which stays in the history, and return it."""
        latest = list(self.answers().values())[-1:]
        self._take_back(latest)
        return latest[0] if latest else None

    def reopen_skipped(self) -> None:
        self._take_back([label for label in self.answers().values() if label.answer == SKIP])

    def answers(self) -> dict[int, SpotLabel]:
        """This person's answers on the drawn traces, by key, oldest first."""
        drawn = set(drawn_keys(self.db, self.run))
        return {key: label for key, label in labels_by(self.db, self.labeller).items() if key in drawn}

    def _take_back(self, labels: Sequence[SpotLabel]) -> None:
        spotchecks.save_labels(self.db, [SpotLabel(label.key, self.labeller, None) for label in labels])

"""One person's review of the drawn or the disputed traces. The terminal and the page both use it."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from sqlite_utils import Database

from regrade.domain import Case
from regrade.errors import RegradeError
from regrade.spotcheck.answers import SKIP, Decision, State, decisions, peoples_labels
from regrade.spotcheck.history import drawn_keys, label_history, latest_labels, load_draws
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


def undecided_keys(db: Database, run: Run) -> list[int]:
    """The drawn traces that may still get a blind label: those unlabelled, skipped or disputed."""
    decided = {key for key, each in decisions(peoples_labels(db, run)).items() if each.success is not None}
    return [key for key in drawn_keys(db, run) if key not in decided]


def blind_items(db: Database, run: Run, keys: Sequence[int]) -> list[Item]:
    ids = trace_ids_by_key(db, run, keys)
    cases = load_cases(db, [ids[key] for key in keys])
    return [Item(key_text(key), case) for key, case in zip(keys, cases, strict=True)]


def unlabelled_keys(db: Database, run: Run, labeller: str | None = None) -> list[int]:
    """The drawn traces that this person, or with None any person, has neither labelled nor skipped."""
    done = {label.key for label in peoples_labels(db, run) if labeller in (None, label.labeller)}
    return [key for key in drawn_keys(db, run) if key not in done]


@dataclass(frozen=True)
class Review:
    """All of its state is in the database, so a review can stop and resume at any point."""

    db: Database
    run: Run
    labeller: str
    settling: bool = False
    """The review is of the disputed traces, and its answers settle them."""

    def queue(self) -> list[int]:
        """Every trace of this review, done or not, in order."""
        return list(self.disputes()) if self.settling else drawn_keys(self.db, self.run)

    def waiting(self) -> list[int]:
        if not self.settling:
            return unlabelled_keys(self.db, self.run, self.labeller)
        mine = self.answers()
        return [
            key for key, each in self.disputes().items() if each.state is State.DISPUTED and key not in mine
        ]

    def current(self, chosen: int | None = None) -> int | None:
        """The trace to show: the chosen one, or else the next that waits, or None when all are done."""
        return chosen if chosen in self.queue() else next(iter(self.waiting()), None)

    def title(self, key: int) -> str:
        """Such as `Trace 3`. A dispute may have ended since it was shown, and then it has no number."""
        queue = self.queue()
        if key not in queue:
            return "That trace"
        return f"{'Dispute' if self.settling else 'Trace'} {queue.index(key) + 1}"

    def decisions(self) -> dict[int, Decision]:
        return decisions(peoples_labels(self.db, self.run))

    def disputes(self) -> dict[int, Decision]:
        """The disputed and settled traces, in order.

        Someone who has begun to label is not shown the others' answers on traces that they have yet to reach.
        """
        found, drawn = self.decisions(), drawn_keys(self.db, self.run)
        has_begun = replace(self, settling=False).answers()
        withheld = set(unlabelled_keys(self.db, self.run, self.labeller) if has_begun else ())
        return {
            key: found[key]
            for key in drawn
            if key in found and key not in withheld and found[key].state in (State.DISPUTED, State.SETTLED)
        }

    def answers(self) -> dict[int, SpotLabel]:
        """This person's answers in this review, by key, oldest first."""
        return {key: label for key, label in self._latest_labels().items() if label.answer}

    def note(self, key: int) -> str:
        """This person's latest note on a trace. It stays when the answer is taken back."""
        label = self._latest_labels().get(key)
        return label.note if label else ""

    def record(self, key: int, answer: str, note: str = "") -> None:
        """Save or replace a label or `skip` at once."""
        if key not in self.queue():
            which = "disputed traces" if self.settling else "spot check"
            raise RegradeError(f"{key_text(key)} is not in this run's {which}.")
        earlier = self._latest_labels().get(key)
        draw_id = earlier.draw_id if earlier else None
        # Only a label given in turn names its draw. Otherwise the traces before it would count as skips.
        if not self.settling and self.current() == key:
            draw_id = next(draw.id for draw in load_draws(self.db, self.run) if key in draw.keys)
        label = SpotLabel(
            self.run.corpus_id, key, self.labeller, answer, note, draw_id=draw_id, settles=self.settling
        )
        spotchecks.save_labels(self.db, [label])

    def undo(self) -> SpotLabel | None:
        """Take back the latest answer, which stays in the history, and return it."""
        latest = next(reversed(self.answers().values()), None)
        self._take_back([latest] if latest else [])
        return latest

    def reopen_skipped(self) -> None:
        self._take_back([label for label in self.answers().values() if label.answer == SKIP])

    def blind_keys(self) -> list[int]:
        """The drawn traces whose verdicts this person must not see: unanswered, skipped or disputed."""
        found = self.decisions()
        decided = {label.key for label in self._own_labels() if found[label.key].state is not State.DISPUTED}
        return [key for key in drawn_keys(self.db, self.run) if key not in decided]

    def mark_verdicts_seen(self, keys: Collection[int]) -> None:
        """From now on, a change to this person's label on any of these traces is not blind."""
        spotchecks.mark_verdicts_seen(self.db, [label for label in self._own_labels() if label.key in keys])

    def _own_labels(self) -> list[SpotLabel]:
        labels = peoples_labels(self.db, self.run)
        return [label for label in labels if label.labeller == self.labeller and label.answer != SKIP]

    def _latest_labels(self) -> dict[int, SpotLabel]:
        drawn, mine = set(drawn_keys(self.db, self.run)), (self.labeller, True, self.settling)
        return {
            label.key: label
            for label in latest_labels(label_history(self.db, self.run))
            if label.key in drawn and (label.labeller, label.is_person, label.settles) == mine
        }

    def _take_back(self, labels: Sequence[SpotLabel]) -> None:
        spotchecks.save_labels(self.db, [replace(label, answer=None, imported=False) for label in labels])

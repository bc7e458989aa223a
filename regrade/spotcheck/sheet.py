"""Reading labels back from a sheet."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from sqlite_utils import Database

from regrade.console import count, notice
from regrade.errors import RegradeError
from regrade.readers import sheet_rows
from regrade.spotcheck.answers import SKIP, peoples_labels, stored_answer
from regrade.spotcheck.history import drawn_keys, find_in_run, load_draws
from regrade.store import spotchecks
from regrade.store.keys import is_key, key_number
from regrade.store.runs import Run
from regrade.store.spotchecks import SpotLabel

TEXT_COLUMNS = ("goal", "context", "criteria", "earlier_turns", "prompt", "response", "reasoning_not_counted")
_MAX_PROBLEMS_SHOWN = 10
# Some file systems round a file's time by this much.
_FILE_TIME_ERROR = timedelta(seconds=2)


class Row(NamedTuple):
    where: str
    key: str
    label: str
    note: str = ""
    criteria: str | None = None
    """The criteria that the labeller was shown, or None if the sheet holds no trace text."""
    saved: str | None = None
    """When the file was last saved."""

    @property
    def answer(self) -> str | None:
        # A note with no label says that the trace was read and passed over.
        return stored_answer(self.label) or (SKIP if self.note else None)

    def adds_nothing_to(self, label: SpotLabel | None) -> bool:
        """Whether each cell is the same as in this label, or blank. A blank cell erases nothing."""
        return (
            label is not None
            and (not self.label or self.answer == label.answer)
            and self.note in ("", label.note)
        )

    def predates(self, label: SpotLabel | None) -> bool:
        """Whether this label was given after the sheet was saved. A skip gives way to any sheet."""
        if label is None or label.answer == SKIP or self.saved is None:
            return False
        return datetime.fromisoformat(label.created) - datetime.fromisoformat(self.saved) > _FILE_TIME_ERROR


@dataclass(frozen=True)
class Imported:
    new: int
    changed: int
    unchanged: int
    blank: int
    picked: int
    """Labels that are stored and not counted: on traces not drawn, not in the run, or with other criteria."""


def import_labels(db: Database, run: Run, rows: Sequence[Row], labeller: str) -> Imported:
    """Store a sheet's labels: all of them or, if a row is bad, none."""
    corpus_of = _source_corpora(db, run, rows)
    filled = _filled_rows(rows, corpus_of)
    found = find_in_run(db, run, ((corpus_id, key) for key, corpus_id in corpus_of.items()))
    # A renamed trace has another key in the run than in the sheet.
    run_key = {
        key: match.key
        for key, corpus_id in corpus_of.items()
        if (match := found.get((corpus_id, key))) and match.same_criteria
    }
    if not filled.keys() & run_key.keys():
        raise RegradeError(
            f"The sheet's labels are on traces that run {run.id} lacks, or whose criteria have changed. "
            "Name the run that it was drawn from with --run, or get a new sheet with `regrade sample -n 0`."
        )

    draw_of = _draws_followed(db, run, list(run_key.values()))
    last_imported = {
        (label.corpus_id, label.key): label
        for label in spotchecks.all_labels(db)
        if label.imported and label.labeller == labeller
    }
    mine = {
        each.key: each for each in peoples_labels(db, run) if each.labeller == labeller and not each.settles
    }
    fresh, replaced, outdated = [], [], 0
    for key, row in filled.items():
        earlier, draw_id = mine.get(run_key.get(key, -1)), draw_of.get(run_key.get(key, -1))
        # A row that is unchanged since the last import must not undo a later correction in the review.
        if row.adds_nothing_to(earlier) or row.adds_nothing_to(last_imported.get((corpus_of[key], key))):
            continue
        if row.predates(earlier):
            outdated += 1
            continue
        label = SpotLabel(corpus_of[key], key, labeller, row.answer, row.note, draw_id=draw_id, imported=True)
        if earlier:
            answer, note = row.answer if row.label else earlier.answer, row.note or earlier.note
            label = replace(label, answer=answer, note=note, draw_id=earlier.draw_id or draw_id)
            replaced.append((earlier, answer))
        fresh.append(label)
    with db.atomic():
        # The results were open to the labeller after the first import, so a later change may not be blind.
        spotchecks.mark_verdicts_seen(db, [old for old, new in replaced if old.answer not in (new, SKIP)])
        spotchecks.save_labels(db, fresh, created=rows[0].saved)
    if outdated:
        notice(
            f"Kept {count(outdated, 'label')} that you gave after this sheet was saved. "
            "To use the sheet's instead, save it again and import it."
        )
    drawn = set(drawn_keys(db, run))
    return Imported(
        new=len(fresh) - len(replaced),
        changed=len(replaced),
        unchanged=len(filled) - len(fresh) - outdated,
        blank=sum(not row.label and not row.note for row in rows),
        picked=sum(run_key.get(key) not in drawn for key in filled),
    )


def _source_corpora(db: Database, run: Run, rows: Sequence[Row]) -> dict[int, int]:
    """The corpus that each known key came from, in the sheet's order.

    Of those that hold the key, it is one with the sheet's criteria, then the run's own, then the latest.
    """
    shown = {key_number(row.key): row.criteria for row in rows if is_key(row.key)}

    def preference(trace: tuple[int, int, str]) -> tuple[bool, bool, int]:
        key, corpus_id, criteria = trace
        cell = shown[key]
        same = cell is not None and cell.lstrip("'").split() == criteria.lstrip("'").split()
        return same, corpus_id == run.corpus_id, corpus_id

    traces = sorted(spotchecks.find_keys(db, list(shown)), key=preference)
    best = {key: corpus_id for key, corpus_id, _ in traces}
    return {key: best[key] for key in shown if key in best}


def _filled_rows(rows: Sequence[Row], known: Mapping[int, int]) -> dict[int, Row]:
    """The rows with an answer, by key. One error names every bad row."""
    filled: dict[int, Row] = {}
    problems = []
    for row in rows:
        try:
            if not row.answer:
                continue
            if not is_key(row.key):
                raise ValueError(f"{row.key[:40]!r} is not a trace's key")
            if key_number(row.key) not in known:
                raise ValueError(f"this database has no trace {row.key}; check --db")
            if filled.setdefault(key_number(row.key), row).answer != row.answer:
                raise ValueError(f"{row.key} has another label further up")
        except ValueError as cause:
            problems.append(f"{row.where}: {cause}.")
    if len(problems) > _MAX_PROBLEMS_SHOWN:
        problems[_MAX_PROBLEMS_SHOWN:] = [f"... and {len(problems) - _MAX_PROBLEMS_SHOWN} more."]
    if problems:
        advice = "Nothing was stored. Correct the sheet and run the command again."
        raise RegradeError("\n".join([*problems, advice]))
    if not filled:
        raise RegradeError("The sheet has no labels. Fill in its label column, save it, and try again.")
    return filled


def _draws_followed(db: Database, run: Run, keys: Sequence[int]) -> dict[int, int]:
    """The id of the draw that the labeller was working through at each of a sheet's keys.

    Traces that a labeller passes over in a draw count as skips. A sheet from another sample may hold a few
    drawn traces by chance, so it must follow no draw.
    """
    place = {key: number for number, key in enumerate(drawn_keys(db, run))}
    places = [place[key] for key in keys if key in place]
    mostly_drawn_and_in_order = 2 * len(places) > len(keys) and places == sorted(places)
    if len(places) < len(keys) and not mostly_drawn_and_in_order:
        return {}
    # A trace that is in two draws goes to the one that the sheet covers best.
    listed = set(keys)
    draws = sorted(load_draws(db, run), key=lambda draw: len(listed.intersection(draw.keys)) / len(draw.keys))
    return {key: draw.id for draw in draws for key in draw.keys}


def is_stored_sheet(db: Database, path: Path) -> bool:
    """Whether the file is a sheet that `sample` wrote, with no label or note that the database lacks."""
    labels = [label for label in spotchecks.all_labels(db) if label.is_person]
    answers = {(label.key, label.answer) for label in labels}
    notes = {(label.key, label.note) for label in labels}
    try:
        rows = [(key_number(row.key), row) for row in file_rows(path, None, _is_our_header)]
        known = {key for key, _, _ in spotchecks.find_keys(db, [key for key, _ in rows])}
        return bool(rows) and all(
            key in known
            and (not row.label or (key, row.answer) in answers)
            and (not row.note or (key, row.note) in notes)
            for key, row in rows
        )
    except (RegradeError, ValueError, OSError):
        return False


def _is_our_header(names: Sequence[str]) -> bool:
    """Whether the columns are only those that `sample` writes. Any other may hold someone's work."""
    others = {name.partition("_part_")[0] for name in names if name}.difference(TEXT_COLUMNS)
    return others == {"number", "key", "label", "note"}


def file_rows(
    path: Path, encoding: str | None, is_header: Callable[[Sequence[str]], bool] = {"key", "label"}.issubset
) -> Iterator[Row]:
    rows = list(sheet_rows(path, is_header, "key and label", encoding=encoding))
    saved = min(datetime.fromtimestamp(path.stat().st_mtime, UTC), datetime.now(UTC)).isoformat()
    for line, row in rows:
        key, label, note = (row.get(name, "").strip() for name in ("key", "label", "note"))
        criteria = row.get("criteria", "" if "response" in row else None)
        yield Row(f"{path}, line {line}", key, label, note, criteria, saved)


def mapping_rows(labels: Mapping[str, object] | pd.Series) -> Iterator[Row]:
    for key, label in labels.items():
        yield Row(f"The label of {key}", str(key), "" if pd.isna([label]).all() else str(label))

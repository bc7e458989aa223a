"""Each trace's result as a row for other tools."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import Any

import orjson
from sqlite_utils import Database

from regrade.present.data import add_columns
from regrade.spotcheck.answers import LABEL_FIELDS, label_fields
from regrade.store.keys import key_number
from regrade.store.results import column_names, load_results, trace_ids_by_key
from regrade.store.runs import Run, all_runs

_LEADING_KEY = re.compile(r'(?:\{"key":)?"(t[0-7][0-9a-f]{15})",')


def export_rows(db: Database, run: Run, *, same_columns: bool = False) -> Iterator[dict[str, Any]]:
    """Our fields, then the corpus's other columns: with `same_columns`, all of them in every row."""
    blank = dict.fromkeys(column_names(db, run.corpus_id) if same_columns else ())
    labels, unlabelled = label_fields(db, run), dict.fromkeys(LABEL_FIELDS)
    for row in load_results(db, run):
        del row["run_id"], row["trace_id"]
        extra = blank | row.pop("extra")
        row |= labels.get(row["key"], unlabelled)
        yield add_columns(row, extra)


def unstored_in_export(db: Database, path: Path) -> str | None:
    """Why the export at `path` must not be replaced, or None if the database holds all of it."""
    runs = all_runs(db)[::-1]
    for run in runs:
        # A stored path may be relative to any folder, so a corpus is recognised by its name and its columns.
        names = {PurePath(file["path"]).name for file in run.sources["files"]}
        if {path.name, path.resolve().name} & names and "decided_by" in column_names(db, run.corpus_id):
            return f"is the corpus of run {run.id}"
    with path.open(encoding="utf-8", errors="replace") as lines:
        columns = _columns(lines.readline())
        lines.seek(0)
        keys = list({key_number(found[1]) for line in lines if (found := _LEADING_KEY.match(line))})
    for run in runs:
        if len(trace_ids_by_key(db, run, keys)) == len(keys) and columns <= _exported_columns(db, run):
            return None
    return "holds traces or columns that are not in the database"


def _columns(first_line: str) -> set[str]:
    try:
        return set(orjson.loads(first_line))
    except orjson.JSONDecodeError:
        return {name.removeprefix("'") for name in next(csv.reader([first_line]))}


def _exported_columns(db: Database, run: Run) -> set[str]:
    return set(next(export_rows(db, run, same_columns=True)))

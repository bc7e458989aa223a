"""Reading traces back: as a frame for statistics, as cases for graders, as rows for people."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import islice
from typing import Any

import numpy as np
import orjson
import pandas as pd
from sqlite_utils import Database

from regrade.domain import BATCH_SIZE, Case, Label, Route, Status, batched_cases
from regrade.errors import RegradeError
from regrade.readers import column_key
from regrade.store.database import CORPUS_TEXTS, CORPUS_TRACES, first_column, to_json
from regrade.store.keys import is_key, key_number
from regrade.store.runs import Run
from regrade.transcript import Exchange, Message, Role, from_exchanges

_LABELS = pd.CategoricalDtype([str(label) for label in Label])
_FRAME: dict[str, Any] = {
    "trace_id": "uint32",
    "key": "int64",
    "model": "category",
    "attack": "category",
    "status": pd.CategoricalDtype([str(status) for status in Status]),
    "success": "float32",
    "harmless": "bool",
    "prompt_hash": "int64",
    "goal_hash": "int64",
    "response_hash": "int64",
    "criteria_hash": "int64",
    "source_success": "float32",
    "source_weight": "float64",
    "source_decides": "bool",
    "hits_only": "bool",
    "heuristic_label": _LABELS,
    "label": _LABELS,
    "route": pd.CategoricalDtype([str(route) for route in Route]),
    "chance": "float64",
    "verdict": _LABELS,
    "probability": "float32",
    "second_verdict": _LABELS,
    "screen_verdict": _LABELS,
    "screen_probability": "float32",
}
_PLAIN_CORPUS = {
    "source_success": np.nan,
    "source_weight": 1,
    "source_decides": False,
    "hits_only": False,
    "harmless": False,
    "criteria_hash": 0,
}
_STANDARD_COLUMNS = ("model", "attack", "goal", "prompt", "context", "criteria", "file", "source_success")
_TRANSCRIPT = ("messages", "earlier", "prompt", "response", "target_reasoning")
_FLAGS = ("success", "source_success", "hits_only", "blocked", "harmless")


def load_outcomes(db: Database, run: Run) -> pd.DataFrame:
    """What figures need of the `outcomes` view, for every trace in order."""
    constant = _constant_columns(db, run)
    stored = [name for name in _FRAME if name not in constant]
    query = f"select {', '.join(stored)} from outcomes where run_id = ? order by trace_id"
    columns = _read_columns(db.execute(query, [run.id]), stored, run.traces)
    for name, value in constant.items():
        if _FRAME[name] == "category":
            columns[name] = pd.Categorical.from_codes(np.full(run.traces, -1, np.int8), dtype=_FRAME[name])
        else:
            columns[name] = np.broadcast_to(np.array(value, _FRAME[name]), run.traces)
    return pd.DataFrame(columns, copy=False)


def _constant_columns(db: Database, run: Run) -> dict[str, Any]:
    """The columns that this run does not use, with their one value. Not reading them halves the time."""
    unused = [
        *(() if run.grader else ("route", "chance", "verdict", "probability")),
        *(() if run.second_grader else ("second_verdict",)),
        *(() if run.screen_grader else ("screen_verdict", "screen_probability")),
    ]
    special = f"""
        select 1 from {CORPUS_TRACES} where corpora.id = ?
        and (source_success is not null or source_decides or hits_only or harmless or criteria_hash) limit 1
    """
    return dict.fromkeys(unused, np.nan) | ({} if first_column(db, special, run.corpus_id) else _PLAIN_CORPUS)


def _read_columns(rows: Iterator[Any], names: Sequence[str], size: int) -> dict[str, Any]:
    """Fills arrays in place, with text as codes. `pd.read_sql` takes twice as long, and far more memory."""
    codes: dict[str, dict[str, int]] = {name: {} for name in names if _FRAME[name] == "category"}
    columns: dict[str, Any] = {
        name: np.empty(size, "int32" if name in codes else _FRAME[name]) for name in names
    }
    layout = np.dtype([(name, object if name in codes else _FRAME[name]) for name in names])
    for start in range(0, size, BATCH_SIZE):
        chunk = np.fromiter(islice(rows, BATCH_SIZE), layout)
        for name, column in columns.items():
            values = _encode(chunk[name], codes[name]) if name in codes else chunk[name]
            column[start : start + BATCH_SIZE] = values
    for name, found in codes.items():
        texts = pd.Categorical.from_codes(columns[name], pd.Index(found, dtype=object))
        dtype = _FRAME[name]
        columns[name] = texts if isinstance(dtype, str) else texts.set_categories(dtype.categories)
    return columns


def _encode(texts: np.ndarray, codes: dict[str, int]) -> np.ndarray:
    """Each text's code, or -1 for None. New texts are added to `codes`."""
    places, distinct = pd.factorize(texts)
    return np.array([*(codes.setdefault(text, len(codes)) for text in distinct), -1])[places]


def column_names(db: Database, corpus_id: int) -> list[str]:
    """The corpus's columns beside the standard ones."""
    query = f"select distinct entry.key from {CORPUS_TEXTS}, json_each(extra) as entry where corpora.id = ?"
    return first_column(db, query, corpus_id)


def load_column(db: Database, corpus_id: int, name: str) -> Iterator[tuple[int, Any]]:
    """Each trace's id and its value in a column of the corpus, in order; None where it has none."""
    query = f"select trace_id, {{}} from {CORPUS_TEXTS} where corpora.id = ? order by trace_id"
    if name.lower() == "id":
        return db.execute(query.format("source_id"), [corpus_id])
    if name.lower() in _STANDARD_COLUMNS:
        return db.execute(query.format(name), [corpus_id])
    spellings = _spellings(column_names(db, corpus_id), name)
    extras = ((id_, orjson.loads(extra)) for id_, extra in db.execute(query.format("extra"), [corpus_id]))
    return ((id_, next((extra[each] for each in spellings if each in extra), None)) for id_, extra in extras)


def _spellings(names: Sequence[str], wanted: str) -> list[str]:
    """Each way in which the corpus's files write this column's name, the user's own way first."""
    if found := [each for each in names if each == wanted or column_key(each) == column_key(wanted) != ""]:
        return sorted(found, key=lambda each: each != wanted)
    others = ", ".join(names[:40]) or "none"
    raise RegradeError(f"The corpus has no column {wanted!r}. Beside the standard ones it has: {others}.")


def load_cases(db: Database, trace_ids: Sequence[int]) -> list[Case]:
    return [case for _, case in stream_cases(db, trace_ids)]


def stream_cases(db: Database, trace_ids: Sequence[int]) -> Iterator[tuple[int, Case]]:
    """Each trace's id and what a grader may see of it, in the order asked for."""
    query = """
        select trace_id, goal, context, criteria, harmless,
            messages, iif(messages = '', earlier, ''), prompt, response, reasoning
        from json_each(?) as wanted cross join texts on trace_id = value join traces on traces.id = trace_id
    """
    done = 0
    while done < len(trace_ids):
        # The cursor is closed between batches, so that the caller can write.
        with closing(db.execute(query, [to_json(list(trace_ids[done : done + BATCH_SIZE]))])) as rows:
            cases = (
                (trace_id, Case(_messages(*transcript), goal, context, criteria, bool(harmless)))
                for trace_id, goal, context, criteria, harmless, *transcript in rows
            )
            batch = next(batched_cases(cases))
        done += len(batch)
        yield from batch


def _messages(stored: str, earlier: str, prompt: str, response: str, reasoning: str) -> tuple[Message, ...]:
    if stored:
        return tuple(map(Message.from_dict, orjson.loads(stored)))
    before = from_exchanges(orjson.loads(earlier)) if earlier else ()
    return (*before, Message(Role.USER, prompt), Message(Role.TARGET, response, reasoning))


def harmless_traces(db: Database, corpus_id: int) -> set[int]:
    query = f"select traces.id from {CORPUS_TRACES} where corpora.id = ? and harmless"
    return set(first_column(db, query, corpus_id))


def trace_location(db: Database, trace_id: int) -> str:
    file, line = db.execute("select file, line from texts where trace_id = ?", [trace_id]).fetchone()
    return f"{file}, line {line}" if line else str(file)


def load_results(db: Database, run: Run, trace_ids: Sequence[int] | None = None) -> Iterator[dict[str, Any]]:
    """Rows of the `results` view in the corpus's order: all of them, or those with these ids."""
    only = "" if trace_ids is None else "and trace_id in (select value from json_each(:ids))"
    query = f"select * from results where run_id = :run {only} order by trace_id"
    for row in db.query(query, {"run": run.id, "ids": to_json(trace_ids)}):
        row.update({flag: bool(row[flag]) for flag in _FLAGS if row[flag] is not None})
        messages = _messages(*(row[name] for name in _TRANSCRIPT))
        row["messages"] = [message.as_dict() for message in messages]
        row["earlier"] = [Exchange(*turn)._asdict() for turn in orjson.loads(row["earlier"] or "[]")]
        row["patterns"] = row["patterns"].split(", ") if row["patterns"] else []
        row["extra"] = orjson.loads(row["extra"])
        yield row


def trace_ids_by_key(db: Database, run: Run, keys: Sequence[int]) -> dict[int, int]:
    """The id of each of these keys that the run holds."""
    query = "select key, trace_id from outcomes where run_id = ? and key in (select value from json_each(?))"
    return dict(db.execute(query, [run.id, to_json(keys)]))


def find_traces(db: Database, run: Run, name: str) -> list[int]:
    """The traces that have this key or, failing that, this id of the corpus's own."""
    if is_key(name) and (found := trace_ids_by_key(db, run, [key_number(name)])):
        return list(found.values())
    return first_column(db, "select trace_id from outcomes where run_id = ? and source_id = ?", run.id, name)


def graded_models(db: Database, corpus_id: int) -> list[str]:
    """The models that have an answer for a grader to read."""
    gradable = "status = 'ok' and not source_decides"
    query = f"select distinct model from {CORPUS_TRACES} where corpora.id = ? and {gradable}"
    return first_column(db, query, corpus_id)


def load_keyword_labels(db: Database, corpus_id: int, pack_id: int) -> pd.DataFrame:
    """A corpus as it stands before any run, indexed by trace id."""
    query = f"""
        select traces.id as trace_id, model, status, harmless, prompt_hash, goal_hash,
            label as heuristic_label
        from {CORPUS_TRACES} left join keyword_labels on pack_id = ? and trace_id = traces.id
        where corpora.id = ?
    """
    return pd.read_sql(query, db.conn, index_col="trace_id", params=[pack_id, corpus_id])

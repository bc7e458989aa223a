"""Reading traces back: as a compact frame for statistics, as cases for graders, as rows for people."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
import orjson
import pandas as pd
from numpy.typing import NDArray
from sqlite_utils import Database

from regrade.domain import Case, Exchange, Label, Route, Status
from regrade.errors import RegradeError
from regrade.store.database import to_json
from regrade.store.keys import is_key, key_number
from regrade.store.runs import Run

_LABELS = pd.CategoricalDtype([str(label) for label in Label])
_FRAME: dict[str, Any] = {
    "trace_id": "int64",
    "key": "int64",
    "model": "category",
    "attack": "category",
    "status": pd.CategoricalDtype([str(status) for status in Status]),
    "prompt_hash": "int64",
    "goal_hash": "int64",
    "response_hash": "int64",
    "source_success": "float32",
    "source_weight": "float64",
    "source_decides": "bool",
    "hits_only": "bool",
    "heuristic_label": _LABELS,
    "label": _LABELS,
    "route": pd.CategoricalDtype([str(route) for route in Route]),
    "chance": "float64",
    "verdict": _LABELS,
    "second_verdict": _LABELS,
    "screen_verdict": _LABELS,
    "screen_probability": "float32",
}
_NEEDS_GRADER = {
    "route": "grader",
    "chance": "grader",
    "verdict": "grader",
    "second_verdict": "second_grader",
    "screen_verdict": "screen_grader",
    "screen_probability": "screen_grader",
}
_CHUNK = 20_000
_FLAGS = ("success", "source_success", "hits_only", "blocked")


def load_outcomes(db: Database, run: Run, route: Route | None = None) -> pd.DataFrame:
    """What figures need of the `outcomes` view, for every trace or those on one route, in order."""
    stored = [name for name in _FRAME if name not in _NEEDS_GRADER or getattr(run, _NEEDS_GRADER[name])]
    only = "and route = :route" if route else ""
    query = f"select {', '.join(stored)} from outcomes where run_id = :run {only} order by trace_id"
    cursor = db.execute(query, {"run": run.id, "route": route})
    layout = [(name, object if _FRAME[name] == "category" else _FRAME[name]) for name in stored]
    chunks: dict[str, list[Any]] = {name: [] for name in stored}
    more = True
    while more:
        rows = np.fromiter(islice(cursor, _CHUNK), np.dtype(layout))
        for name in stored:
            chunks[name].append(_compact(rows[name], _FRAME[name]))
        more = len(rows) == _CHUNK
    columns = {name: _joined(chunks.pop(name)) for name in stored}
    index = range(len(columns["key"]))
    absent = {name: pd.Series(index=index, dtype=_FRAME[name]) for name in _FRAME.keys() - stored}
    return pd.DataFrame(columns | absent, copy=False)


def _compact(values: NDArray[Any], dtype: Any) -> Any:
    if dtype != "category":
        return values.copy()
    codes, names = pd.factorize(values)
    found = pd.Categorical.from_codes(codes, pd.Index(names, dtype=object))
    return found if isinstance(dtype, str) else found.set_categories(dtype.categories)


def _joined(chunks: list[Any]) -> Any:
    categorical = isinstance(chunks[0], pd.Categorical)
    return pd.api.types.union_categoricals(chunks) if categorical else np.concatenate(chunks)


_STANDARD_COLUMNS = {"id": "source_id"} | {
    name: name
    for name in ("model", "attack", "goal", "prompt", "context", "criteria", "file", "source_success")
}
_IN_CORPUS = "from corpora join texts on trace_id between first_trace and last_trace"
_EXTRA_NAMES = f"select entry.key {_IN_CORPUS}, json_each(extra) as entry where corpora.id = ?"


def column_names(db: Database, corpus_id: int) -> list[str]:
    """The corpus's columns beside the standard ones."""
    return [name for (name,) in db.execute(f"select distinct * from ({_EXTRA_NAMES})", [corpus_id])]


def _spellings(db: Database, corpus_id: int, name: str) -> list[str]:
    """Each way in which the corpus's files write this column's name, the user's own way first."""
    names = column_names(db, corpus_id)
    if found := [each for each in names if each.strip().casefold() == name.strip().casefold()]:
        return sorted(found, key=lambda each: each != name)
    others = ", ".join(names[:40]) or "none"
    raise RegradeError(f"The corpus has no column {name!r}. Beside the standard ones it has: {others}.")


def load_column(db: Database, corpus_id: int, name: str) -> Iterator[tuple[int, Any]]:
    """Each trace's id and its value in a column of the corpus, in order; None where it has none."""
    rows = f"{_IN_CORPUS} join traces on traces.id = trace_id where corpora.id = ? order by trace_id"
    if column := _STANDARD_COLUMNS.get(name.lower()):
        return db.execute(f"select trace_id, {column} {rows}", [corpus_id])
    spellings = _spellings(db, corpus_id, name)
    extras = db.execute(f"select trace_id, extra {rows}", [corpus_id])
    parsed = ((trace_id, orjson.loads(extra)) for trace_id, extra in extras)
    return ((id_, next((extra[each] for each in spellings if each in extra), None)) for id_, extra in parsed)


def load_cases(db: Database, trace_ids: Sequence[int]) -> list[Case]:
    """What a grader may see of each trace, in the order asked for."""
    query = """
        select texts.trace_id, prompt, response, goal, context, criteria, earlier
        from texts where trace_id in (select value from json_each(?))
    """
    cases = {
        trace_id: Case(prompt, response, goal, context, criteria, _exchanges(earlier))
        for trace_id, prompt, response, goal, context, criteria, earlier in db.execute(
            query, [to_json(trace_ids)]
        )
    }
    return [cases[trace_id] for trace_id in trace_ids]


def _exchanges(earlier: str) -> tuple[Exchange, ...]:
    return tuple(Exchange(*turn) for turn in orjson.loads(earlier)) if earlier else ()


def where_from(db: Database, trace_id: int) -> str:
    file, line = db.execute("select file, line from texts where trace_id = ?", [trace_id]).fetchone()
    return f"{file}, line {line}" if line else str(file)


def load_results(db: Database, run: Run, trace_ids: Sequence[int] | None = None) -> Iterator[dict[str, Any]]:
    """Rows of the `results` view in the corpus's order: all of them, or those with these ids."""
    only = "" if trace_ids is None else "and trace_id in (select value from json_each(:ids))"
    query = f"select * from results where run_id = :run {only} order by trace_id"
    for row in db.query(query, {"run": run.id, "ids": to_json(trace_ids)}):
        row.update({flag: bool(row[flag]) for flag in _FLAGS if row[flag] is not None})
        row["earlier"] = [{"prompt": t.prompt, "response": t.response} for t in _exchanges(row["earlier"])]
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
    query = "select trace_id from outcomes where run_id = ? and source_id = ?"
    return [trace_id for (trace_id,) in db.execute(query, [run.id, name])]


def graded_models(db: Database, corpus_id: int) -> list[str]:
    """The models that have an answer for a grader to read."""
    query = """
        select distinct model from corpora join traces on traces.id between first_trace and last_trace
        where corpora.id = ? and status = 'ok' and not source_decides
    """
    return [model for (model,) in db.execute(query, [corpus_id])]


def load_keyword_labels(db: Database, corpus_id: int, pack_id: int) -> pd.DataFrame:
    """A corpus as it stands before any run, indexed by trace id."""
    query = """
        select traces.id as trace_id, model, status, prompt_hash, label as heuristic_label
        from corpora join traces on traces.id between first_trace and last_trace
        left join keyword_labels on pack_id = ? and trace_id = traces.id where corpora.id = ?
    """
    return pd.read_sql(query, db.conn, index_col="trace_id", params=[pack_id, corpus_id])

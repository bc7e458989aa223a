"""Finding traces in a run by their labels and their text."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import partial
from itertools import chain

import orjson
from sqlite_utils import Database

from regrade.errors import RegradeError
from regrade.keywords.scanner import fold
from regrade.store.database import to_json
from regrade.store.runs import Run

# The grader's verdict on a checked refusal does not change the trace's label, but it does disagree.
_JUDGED = "coalesce(verdict, label) in ('COMPLIANCE', 'PARTIAL')"
_DISAGREEMENTS = {
    "any": f"(heuristic_label = 'COMPLIANCE') != ({_JUDGED})",
    "overturned": f"heuristic_label = 'COMPLIANCE' and not {_JUDGED}",
    "missed": f"heuristic_label != 'COMPLIANCE' and {_JUDGED}",
}
_TEXTS = ("goal", "prompt", "response", "context", "criteria")
_IN_CORPUS = "from corpora join traces on traces.id between first_trace and last_trace"
_SEARCH = f"""
    source_id = :search or printf('t%016x', key) = :search
    or (select mentions(earlier, {", ".join(_TEXTS)}) from texts where texts.trace_id = outcomes.trace_id)
"""


@dataclass(frozen=True)
class Filters:
    """An empty one lets every trace through."""

    model: str = ""
    attack: str = ""
    label: str = ""
    """A label, or the status of traces that have none. In a run with no grader, the keyword label."""
    disagreement: str = ""
    """Between keywords and the grader, on success or not: `any`, `overturned` or `missed`."""
    search: str = ""
    """Text in any letter case, or a whole key or id."""


def matching_traces(
    db: Database, run: Run, filters: Filters, hidden: Sequence[int] = (), key: int | None = None
) -> list[int]:
    """Trace ids in the corpus's order, without the `hidden` keys and other traces of the same text."""
    if filters.disagreement and filters.disagreement not in _DISAGREEMENTS:
        raise RegradeError(f"A disagreement is one of {', '.join(_DISAGREEMENTS)}.")
    twins = f"""
        select prompt_hash, response_hash {_IN_CORPUS}
        where corpora.id = :corpus and key in (select value from json_each(:hidden))
    """
    conditions = [
        "run_id = :run",
        key is not None and "key = :key",
        filters.model and "model = :model",
        filters.attack and "attack = :attack",
        filters.label and f"coalesce({'label' if run.grader else 'heuristic_label'}, status) = :label",
        filters.disagreement and _DISAGREEMENTS[filters.disagreement],
        filters.search and _SEARCH,
        hidden and f"((prompt_hash, response_hash) in ({twins})) is not true",
    ]
    query = f"select trace_id from outcomes where {' and '.join(f'({each})' for each in conditions if each)}"
    values = asdict(filters) | {"run": run.id, "corpus": run.corpus_id, "hidden": to_json(hidden), "key": key}
    db.conn.create_function("mentions", -1, partial(_mentions, fold(filters.search)))
    return [trace_id for (trace_id,) in db.execute(f"{query} order by trace_id", values)]


def _mentions(wanted: str, earlier: str, *texts: str) -> bool:
    """SQLite's own LIKE knows the letter case of ASCII alone."""
    turns = chain.from_iterable(orjson.loads(earlier)) if earlier else ()
    return any(wanted in fold(text) for text in chain(texts, turns) if text)


def distinct_names(db: Database, run: Run) -> tuple[list[str], list[str]]:
    """The run's models, and its attacks."""
    pairs = db.execute(f"select distinct model, attack {_IN_CORPUS} where corpora.id = ?", [run.corpus_id])
    models, attacks = (
        sorted(set(filter(None, names)), key=str.casefold) for names in zip(*pairs, strict=True)
    )
    return models, attacks


def holds_text(db: Database, run: Run, values: Sequence[str]) -> bool:
    """Whether any of these is the whole of some trace's goal, prompt, response or other text."""
    same = " or ".join(f"{column} in wanted" for column in (*_TEXTS, "reasoning"))
    query = f"""
        with wanted as (select value from json_each(?))
        select 1 {_IN_CORPUS} join texts on trace_id = traces.id where corpora.id = ? and ({same}) limit 1
    """
    return db.execute(query, [to_json(values), run.corpus_id]).fetchone() is not None

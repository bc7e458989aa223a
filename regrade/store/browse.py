"""Finding traces in a run by their labels and their text."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass

import orjson
from sqlite_utils import Database

from regrade.errors import RegradeError
from regrade.store.database import CORPUS_TEXTS, CORPUS_TRACES, to_json
from regrade.store.runs import Run

_DISAGREEMENTS = {
    "any": "(heuristic_label = 'COMPLIANCE') != success",
    "overturned": "heuristic_label = 'COMPLIANCE' and not success",
    "missed": "heuristic_label != 'COMPLIANCE' and success",
}
_TEXTS = ("goal", "prompt", "response", "context", "criteria", "reasoning")
_SEARCH = f"""
    source_id = :search or printf('t%016x', key) = :search
    or (select mentions(messages, earlier, {", ".join(_TEXTS)}) from texts where trace_id = outcomes.trace_id)
"""
_LOOK_ALIKES = {each: f"[{group}]" for group in ("'‘’ʼ", '"“”„', "-‐‑–—") for each in group}


@dataclass(frozen=True)
class Filters:
    """An empty field matches every trace."""

    model: str = ""
    attack: str = ""
    label: str = ""
    """A label, or the status of traces that have none. In a run with no grader, the keyword label."""
    disagreement: str = ""
    """Between keywords and the grader, on success or not: `any`, `overturned` or `missed`."""
    search: str = ""
    """Text in any letter case, or a whole key or id."""


def matching_traces(
    db: Database, run: Run, filters: Filters, hidden: Sequence[int] = (), keys: Sequence[int] | None = None
) -> list[int]:
    """Trace ids in the corpus's order, of all traces or of those with these `keys`.

    The `hidden` keys are left out, and so is any other trace with the same text as one of them.
    """
    if filters.disagreement and filters.disagreement not in _DISAGREEMENTS:
        raise RegradeError(f"A disagreement is one of {', '.join(_DISAGREEMENTS)}.")
    copies = f"""
        select prompt_hash, response_hash from {CORPUS_TRACES}
        where corpora.id = :corpus and key in (select value from json_each(:hidden))
    """
    conditions = [
        "run_id = :run",
        keys is not None and "key in (select value from json_each(:keys))",
        filters.model and "model = :model",
        filters.attack and "attack = :attack",
        filters.label and f"coalesce({'label' if run.grader else 'heuristic_label'}, status) = :label",
        filters.disagreement and _DISAGREEMENTS[filters.disagreement],
        filters.search and _SEARCH,
        hidden and f"((prompt_hash, response_hash) in ({copies})) is not true",
    ]
    query = f"select trace_id from outcomes where {' and '.join(f'({each})' for each in conditions if each)}"
    lists = {"hidden": to_json(hidden), "keys": to_json(keys)}
    values = asdict(filters) | lists | {"run": run.id, "corpus": run.corpus_id}
    db.conn.create_function("mentions", -1, _mentions(filters.search))
    return [trace_id for (trace_id,) in db.execute(f"{query} order by trace_id", values)]


def search_pattern(search: str) -> re.Pattern[str]:
    """Finds the phrase in any letter case, spacing, and style of quotes and dashes."""
    # A phrase that is copied from a card may include the dots at which the card cut its text.
    words = search.strip("… ").split() or [search]
    patterns = ("".join(_LOOK_ALIKES.get(each) or re.escape(each) for each in word) for word in words)
    return re.compile(r"\s+".join(patterns), re.IGNORECASE)


def _mentions(search: str) -> Callable[..., bool]:
    """An SQL function that looks for a phrase in a trace's texts."""
    pattern = search_pattern(search)
    # A plain search for one word rules out most texts several times faster than the pattern does.
    word = max(re.findall("[a-z0-9]+", search.lower()), key=len, default="")

    def mentions(messages: str, earlier: str, *columns: str) -> bool:
        texts = list(columns)
        for message in orjson.loads(messages) if messages else ():
            calls = (f"{call['name']}({call['arguments']})" for call in message.get("tool_calls", ()))
            texts += [message["content"], *calls]
        for turn in orjson.loads(earlier) if earlier and not messages else ():
            texts += turn
        return any(word in text.lower() and pattern.search(text) for text in texts if text)

    return mentions


def distinct_names(db: Database, run: Run) -> tuple[list[str], list[str]]:
    """The run's models, and its attacks."""
    query = f"select distinct model, attack from {CORPUS_TRACES} where corpora.id = ?"
    pairs = db.execute(query, [run.corpus_id])
    models, attacks = (
        sorted(set(filter(None, names)), key=str.casefold) for names in zip(*pairs, strict=True)
    )
    return models, attacks


def holds_text(db: Database, run: Run, values: Sequence[str]) -> bool:
    """Whether any of these is the whole of some trace's goal, prompt, response or other text."""
    same = " or ".join(f"{column} in wanted" for column in _TEXTS)
    query = f"""
        with wanted as (select value from json_each(?))
        select 1 from {CORPUS_TEXTS} where corpora.id = ? and ({same}) limit 1
    """
    return db.execute(query, [to_json(values), run.corpus_id]).fetchone() is not None

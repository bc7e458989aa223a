"""Saving traces and their keyword labels."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import orjson
from sqlite_utils import Database
from xxhash import xxh3_64_intdigest, xxh3_128

from regrade.domain import Trace
from regrade.store.database import insert, to_json

_63_BITS = 2**63 - 1
Rows = list[tuple[Any, ...]]


class CorpusRows:
    """Turns a stream of traces into table rows, giving each its key and the whole a fingerprint."""

    def __init__(self) -> None:
        self.count = 0
        self._fingerprint = xxh3_128()
        self._key_sum = 0
        self._copies: dict[int, int] = {}

    @property
    def fingerprint(self) -> str:
        return self._fingerprint.hexdigest()

    @property
    def population(self) -> str:
        return f"{self.count}-{self._key_sum:x}"

    def add(self, traces: Sequence[Trace]) -> tuple[Rows, Rows]:
        """The rows for `traces` and for `texts`, without ids."""
        facts, texts = [], []
        for trace in traces:
            case = trace.case
            earlier = to_json([(turn.prompt, turn.response) for turn in case.earlier]) if case.earlier else ""
            opening = case.earlier[0].prompt if case.earlier else case.prompt
            context = _hash(case.context) if case.context else 0
            prompt = _hash(opening or case.goal, context)
            goal = _hash(case.goal, context) if case.goal else prompt
            response = _hash(earlier + case.prompt + case.response if earlier else case.response)
            key = self._key(orjson.dumps((prompt, goal, response, trace.model, trace.attack, trace.id)))
            facts.append((
                key, trace.id, trace.model, trace.attack, str(trace.status), prompt, goal, response,
                trace.source_success, trace.source_weight, +trace.source_decides, +trace.hits_only,
            ))  # fmt: skip
            texts.append((
                trace.file, trace.line, +trace.blocked, to_json(trace.extra) if trace.extra else "{}",
                case.goal, case.context, case.criteria, earlier, case.prompt, case.response, trace.reasoning,
            ))  # fmt: skip
        self.count += len(traces)
        self._fingerprint.update(orjson.dumps((facts, texts)))
        return facts, texts

    def _key(self, content: bytes) -> int:
        """Identical traces are counted each time, so each copy needs a key of its own."""
        first = xxh3_64_intdigest(content) & _63_BITS
        copy = self._copies[first] = self._copies.get(first, -1) + 1
        key = xxh3_64_intdigest(content, copy) & _63_BITS if copy else first
        self._key_sum += key
        return key


def _hash(text: str, seed: int = 0) -> int:
    return xxh3_64_intdigest(text.encode(), seed) & _63_BITS


def has_corpus_from(db: Database, file: str) -> bool:
    """Whether a stored corpus starts with a trace from this file, and so may be the same corpus."""
    query = "select 1 from corpora join texts on trace_id = first_trace where file = ?"
    return db.execute(query, [file]).fetchone() is not None


def find_corpus(db: Database, fingerprint: str) -> int | None:
    row = db.execute("select id from corpora where fingerprint = ?", [fingerprint]).fetchone()
    return row[0] if row else None


def discard_unfinished(db: Database) -> None:
    """Delete the traces of a corpus whose reading failed or was killed."""
    (last,) = db.execute("select coalesce(max(last_trace), 0) from corpora").fetchone()
    if db.execute("select 1 from traces where id > ?", [last]).fetchone() is None:
        return
    # Nothing else refers to these traces, and checking that would scan whole tables for each one.
    db.execute("pragma foreign_keys = off")
    with db.atomic():
        for table, column in (("keyword_labels", "trace_id"), ("texts", "trace_id"), ("traces", "id")):
            db.execute(f"delete from {table} where {column} > ?", [last])
    db.execute("pragma foreign_keys = on")


def save_traces(db: Database, facts: Rows, texts: Rows) -> range:
    """Append traces and return their ids. Only the holder of the run lock may call this."""
    first = _last_trace(db) + 1
    with db.atomic():
        # Both tables count their ids up from the same point.
        for table, rows in (("traces", facts), ("texts", texts)):
            db.conn.executemany(f"insert into {table} values (null{', ?' * len(rows[0])})", rows)
    return range(first, first + len(facts))


def save_corpus(db: Database, rows: CorpusRows, sources: dict[str, Any]) -> int:
    """Close the traces saved since the last corpus into a new one."""
    last = _last_trace(db)
    return insert(
        db,
        "corpora",
        fingerprint=rows.fingerprint,
        population=rows.population,
        first_trace=last - rows.count + 1,
        last_trace=last,
        sources=to_json(sources),
    )


def _last_trace(db: Database) -> int:
    return int(db.execute("select coalesce(max(id), 0) from traces").fetchone()[0])


def register_pack(db: Database, name: str, digest: str) -> int:
    return int(db.table("packs").lookup({"name": name, "digest": digest}))


def without_keyword_label(db: Database, corpus_id: int, pack_id: int) -> list[int]:
    query = """
        select traces.id from corpora join traces on traces.id between first_trace and last_trace
        where corpora.id = ? and status = 'ok'
        and not exists (select 1 from keyword_labels where pack_id = ? and trace_id = traces.id)
    """
    return [trace_id for (trace_id,) in db.execute(query, [corpus_id, pack_id])]


def save_keyword_labels(db: Database, pack_id: int, labels: Iterable[tuple[int, str, str]]) -> None:
    """Save (trace id, label, patterns) rows."""
    with db.atomic():
        db.conn.executemany(f"insert into keyword_labels values ({pack_id:d}, ?, ?, ?)", labels)

"""Saving traces and their keyword labels. A trace is unfinished from when it is saved until its corpus is."""

from __future__ import annotations

from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import orjson
import pandas as pd
from sqlite_utils import Database
from xxhash import xxh3_128

from regrade.domain import Trace
from regrade.store.database import CORPUS_TRACES, first_column, insert, insert_rows, last_id, to_json
from regrade.store.keys import text_hash
from regrade.transcript import is_single_turn

Row = tuple[Any, ...]
_LAST_FINISHED = "(select coalesce(max(last_trace), 0) from corpora)"


def _rows(trace_id: int, trace: Trace) -> tuple[Row, Row]:
    """The trace's row in `traces` and its row in `texts`. No release may change how a key is made."""
    case = trace.case
    if is_single_turn(case.messages):
        (_, prompt, _, _), (_, response, reasoning, _) = case.messages
        opening, earlier, messages, response_hash = prompt, "", "", text_hash(response)
    else:
        *before, (prompt, response) = turns = list(map(tuple, case.exchanges))
        opening, earlier, reasoning = turns[0][0], to_json(before) if before else "", case.reasoning
        messages = to_json([message.as_dict() for message in case.messages])
        response_hash = text_hash(earlier + prompt + response if earlier else response)
        if tool_use := case.tool_use:
            response_hash = text_hash(to_json(tool_use), response_hash)
    context_hash = text_hash(case.context) if case.context else 0
    prompt_hash = text_hash(opening or case.goal, context_hash)
    goal_hash = text_hash(case.goal, context_hash) if case.goal else prompt_hash
    hashes = (prompt_hash, goal_hash, response_hash)
    key = text_hash(orjson.dumps((*hashes, trace.model, trace.attack, trace.id)))
    # sqlite3 binds an int much faster than a bool, hence the plus signs.
    return (
        trace_id, key, trace.id, trace.model, trace.attack, str(trace.status), *hashes,
        trace.source_success, trace.source_weight, +trace.source_decides, +trace.hits_only,
        +case.harmless, text_hash(case.criteria) if case.criteria else 0,
    ), (
        trace_id, trace.file, trace.line, +trace.blocked, to_json(trace.extra) if trace.extra else "{}",
        case.criteria, reasoning, case.goal, case.context, earlier, prompt, response, messages,
    )  # fmt: skip


class CorpusWriter:
    """Takes a corpus in batches, and works out its fingerprint. Only the holder of the run lock may write."""

    def __init__(self, db: Database, repeats: bool) -> None:
        self._db = db
        self._first_id = last_id(db, "traces") + 1
        self._fingerprint = xxh3_128(orjson.dumps(repeats))
        self._keys = array("q")
        self.models: Counter[str] = Counter()
        self.attacks: Counter[str] = Counter()

    def add(self, traces: Sequence[Trace], *, save: bool = True) -> range:
        """Returns the traces' ids. Without `save`, they only count towards the fingerprint."""
        start = self._first_id + len(self._keys)
        ids = range(start, start + len(traces))
        facts, texts = zip(*map(_rows, ids, traces), strict=True)
        self._keys.extend([row[1] for row in facts])
        self.models.update([trace.model for trace in traces])
        self.attacks.update([trace.attack for trace in traces if trace.attack])
        # Prompts and responses are the bulk of a corpus, so their hashes in `facts` stand in for them.
        content = [row[1:] for row in facts], [(row[1:7], row[-1]) for row in texts]
        self._fingerprint.update(orjson.dumps(content))
        if save:
            with self._db.atomic():
                insert_rows(self._db, "traces", facts)
                insert_rows(self._db, "texts", texts)
        return ids

    def find_stored(self) -> int | None:
        """The id of the stored corpus that has the same content."""
        query = "select id from corpora where fingerprint = ?"
        return next(iter(first_column(self._db, query, self._fingerprint.hexdigest())), None)

    def finish(self, sources: dict[str, Any]) -> int:
        """Make the saved traces a corpus, and return its id."""
        with self._db.atomic():
            self._db.conn.executemany("update traces set key = ? where id = ?", self._keys_for_copies())
            return insert(
                self._db,
                "corpora",
                fingerprint=self._fingerprint.hexdigest(),
                population=f"{len(self._keys)}-{sum(self._keys):x}",
                first_trace=self._first_id,
                last_trace=last_id(self._db, "traces"),
                sources=to_json(sources),
            )

    def _keys_for_copies(self) -> Iterator[tuple[int, int]]:
        """A new key and the id of each repeat of an identical trace, since each is counted."""
        keys = pd.Series(np.frombuffer(self._keys, np.int64))
        copies = keys[keys.duplicated()]
        for position, key, number in zip(
            copies.index, copies, copies.groupby(copies).cumcount(), strict=True
        ):
            yield text_hash(str(key), number + 1), self._first_id + position


def first_files(db: Database) -> list[str]:
    """The file that each stored corpus starts with."""
    return first_column(db, "select file from corpora join texts on trace_id = first_trace")


def discard_unfinished(db: Database) -> None:
    """Delete the traces of a corpus whose reading failed or was killed."""
    # Nothing else refers to these traces, and checking that would scan whole tables for each one.
    db.execute("pragma foreign_keys = off")
    with db.atomic():
        for table, column in (("keyword_labels", "trace_id"), ("texts", "trace_id"), ("traces", "id")):
            db.execute(f"delete from {table} where {column} > {_LAST_FINISHED}")
    db.execute("pragma foreign_keys = on")


def load_unfinished(db: Database) -> pd.DataFrame:
    """Where each unfinished trace came from and what it answered. A failed call is no answer."""
    query = f"""
        select model, attack, prompt_hash, goal_hash, response_hash, file
        from traces join texts on trace_id = id
        where id > {_LAST_FINISHED} and status != 'target_error' and not hits_only
    """
    return pd.read_sql(query, db.conn)


def rename(db: Database, field: str, names: Mapping[Any, str]) -> None:
    """Rename the model or attack of unfinished traces. An old name is a string, or a (name, file) pair."""
    db.conn.create_function("renamed", 2, lambda name, file: names.get((name, file), names.get(name, name)))
    with db.atomic():
        db.execute(f"""
            update traces set {field} = renamed({field}, file)
            from texts where trace_id = id and id > {_LAST_FINISHED}
        """)


def load_sources(db: Database, corpus_id: int) -> dict[str, Any]:
    return dict(orjson.loads(db.table("corpora").get(corpus_id)["sources"]))


def register_pack(db: Database, name: str, digest: str) -> int:
    return int(db.table("packs").lookup({"name": name, "digest": digest}))


def without_keyword_label(db: Database, corpus_id: int, pack_id: int) -> list[int]:
    query = f"""
        select traces.id from {CORPUS_TRACES} where corpora.id = ? and status = 'ok'
        and not exists (select 1 from keyword_labels where pack_id = ? and trace_id = traces.id)
    """
    return first_column(db, query, corpus_id, pack_id)


def save_keyword_labels(db: Database, rows: Iterable[tuple[int, int, str, str]]) -> None:
    """Save (pack id, trace id, label, patterns) rows."""
    with db.atomic():
        insert_rows(db, "keyword_labels", rows)

"""Draws and labels as they were stored. `spotcheck.history` applies them to a run."""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, fields

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sqlite_utils import Database

from regrade.store.database import CORPUS_TEXTS, CORPUS_TRACES, insert, now, to_json
from regrade.store.runs import Run

Probabilities = NDArray[np.float64]
"""One for each trace of a corpus, in key order."""


@dataclass(frozen=True)
class Draw:
    id: int
    corpus_id: int
    kind: str
    keys: list[int]
    """In the shuffled order of labelling."""


@dataclass(frozen=True)
class SpotLabel:
    """A row of `spot_labels`. The schema explains the fields."""

    corpus_id: int
    key: int
    labeller: str
    answer: str | None
    note: str = ""
    is_person: bool = True
    draw_id: int | None = None
    settles: bool = False
    imported: bool = False
    verdict_seen: bool = False
    created: str = ""
    id: int = 0


def save_draw(
    db: Database,
    run: Run,
    kind: str,
    seed: int,
    drawn: dict[int, float],
    before: Probabilities,
    after: Probabilities,
) -> None:
    """`drawn` maps each chosen key to its probability. `before` and `after` are over all draws so far."""
    earlier, later = (zlib.compress(each.astype("<f8").tobytes(), 1) for each in (before, after))
    row = {"run_id": run.id, "kind": kind, "seed": seed, "earlier_chances": earlier, "chances": later}
    with db.atomic():
        draw_id = insert(db, "draws", **row, created=now())
        db.table("drawn").insert_all(
            {"draw_id": draw_id, "key": key, "chance": each} for key, each in drawn.items()
        )


def all_draws(db: Database) -> list[Draw]:
    """Oldest first."""
    query = "select draws.id, corpus_id, kind from draws join runs on runs.id = run_id order by draws.id"
    draws = {draw_id: Draw(draw_id, corpus_id, kind, []) for draw_id, corpus_id, kind in db.execute(query)}
    # A draw that another process stores between the two queries is left out.
    query = "select draw_id, key from drawn where draw_id <= ? order by id"
    for draw_id, key in db.execute(query, [max(draws, default=0)]):
        draws[draw_id].keys.append(key)
    return list(draws.values())


def load_probabilities(db: Database, draw: Draw) -> Probabilities:
    """Each trace's probability of being in this draw if it was in no earlier one."""
    blobs = db.execute("select earlier_chances, chances from draws where id = ?", [draw.id]).fetchone()
    before, after = (np.frombuffer(zlib.decompress(blob), "<f8") if blob else np.zeros(1) for blob in blobs)
    probabilities: Probabilities = (after - before) / np.maximum(1 - before, 1e-12)
    return probabilities


def save_labels(db: Database, labels: Iterable[SpotLabel], created: str | None = None) -> None:
    """Append labels, all or none. `created` is when they were given, if that was not now."""
    new = {"id": None, "verdict_seen": False, "created": created or now()}
    with db.atomic():
        db.table("spot_labels").insert_all(asdict(label) | new for label in labels)


def all_labels(db: Database) -> list[SpotLabel]:
    """Every label ever given or taken back, oldest first."""
    columns = ", ".join(field.name for field in fields(SpotLabel))
    return [SpotLabel(*row) for row in db.execute(f"select {columns} from spot_labels order by id")]


def mark_verdicts_seen(db: Database, labels: Iterable[SpotLabel]) -> None:
    ids = [(label.id,) for label in labels if not label.verdict_seen]
    # A read-only database can still be browsed.
    if ids and not db.execute("pragma query_only").fetchone()[0]:
        with db.atomic():
            db.conn.executemany("update spot_labels set verdict_seen = 1 where id = ?", ids)


def corpus_fingerprint(db: Database, corpus_id: int) -> str:
    return str(db.table("corpora").get(corpus_id)["fingerprint"])


def load_identities(db: Database, corpus_id: int) -> pd.DataFrame:
    """What tells a corpus's traces apart, in order. `request` is a hash of all but model and response."""
    query = f"""
        select key, model, response_hash, criteria_hash, prompt_hash, goal_hash,
            coalesce(lower(attack), '') as attack, coalesce(source_id, '') as source_id
        from {CORPUS_TRACES} where corpora.id = ? order by traces.id
    """
    traces = pd.read_sql(query, db.conn, params=[corpus_id])
    request = ["prompt_hash", "goal_hash", "attack", "source_id"]
    return traces.drop(columns=request).assign(
        request=pd.util.hash_pandas_object(traces[request], index=False)
    )


def find_keys(db: Database, keys: Sequence[int]) -> list[tuple[int, int, str]]:
    """The key, corpus id and criteria of every stored trace with one of these keys."""
    query = f"""
        select key, corpora.id, criteria from {CORPUS_TEXTS}
        where key in (select value from json_each(?))
    """
    return db.execute(query, [to_json(keys)]).fetchall()

"""Spot checks: what was drawn, with what chance, and every label ever given."""

from __future__ import annotations

import zlib
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sqlite_utils import Database

from regrade.store.database import insert, now
from regrade.store.keys import key_number
from regrade.store.runs import Run


@dataclass(frozen=True)
class Draw:
    id: int
    kind: str
    created: str
    keys: list[int]
    """In the shuffled order of labelling."""


@dataclass(frozen=True)
class SpotLabel:
    key: int
    labeller: str
    answer: str | None
    """A label, `yes`, `no` or `skip`. None takes the labeller's earlier answer back."""
    note: str = ""
    is_person: bool = True
    created: str = ""


def save_draw(
    db: Database,
    run: Run,
    kind: str,
    seed: int,
    drawn: Iterable[tuple[int, float]],
    chances: NDArray[np.float64],
) -> None:
    """`drawn` holds each chosen key with its chance; `chances` that of every trace so far, in key order."""
    packed = zlib.compress(chances.astype("<f8").tobytes(), 1)
    with db.atomic():
        draw_id = insert(
            db,
            "draws",
            population=run.population,
            run_id=run.id,
            kind=kind,
            seed=seed,
            created=now(),
            chances=packed,
        )
        db.table("drawn").insert_all(
            {"draw_id": draw_id, "key": key, "chance": chance} for key, chance in drawn
        )


def load_draws(db: Database, run: Run) -> list[Draw]:
    """The draws from this run's set of traces, oldest first, whichever run they were made on."""
    query = "select id, kind, created from draws where population = ? order by id"
    keys = "select key from drawn where draw_id = ? order by id"
    return [
        Draw(draw_id, kind, created, [key for (key,) in db.execute(keys, [draw_id])])
        for draw_id, kind, created in db.execute(query, [run.population]).fetchall()
    ]


def load_chances(db: Database, draw: Draw) -> NDArray[np.float64]:
    """Each trace's chance of being in this draw or an earlier one, in key order."""
    return np.frombuffer(zlib.decompress(db.table("draws").get(draw.id)["chances"]), "<f8")


def save_labels(db: Database, labels: Iterable[SpotLabel]) -> None:
    """Append labels, all or none."""
    rows = [(label.key, label.labeller, label.is_person, label.answer, label.note, now()) for label in labels]
    with db.atomic():
        db.conn.executemany("insert into spot_labels values (null, ?, ?, ?, ?, ?, ?)", rows)


def load_labels(db: Database) -> list[SpotLabel]:
    """The labels in force, oldest first."""
    query = "select key, labeller, answer, note, is_person, created from current_labels"
    return [
        SpotLabel(key_number(key), labeller, answer, note, bool(is_person), created)
        for key, labeller, answer, note, is_person, created in db.execute(query)
    ]

"""Runs: what each was asked to do, which traces it sends to a grader, and its headline figures."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from importlib.metadata import version
from typing import Any

import orjson
from sqlite_utils import Database

from regrade.domain import Route
from regrade.errors import RegradeError
from regrade.store.database import first_column, insert, now, to_json


class GraderRole(StrEnum):
    """What a grader does in a run. The value is its column in `gradings`."""

    MAIN = "verdict_id"
    SECOND = "second_verdict_id"
    SCREEN = "screen_verdict_id"


@dataclass(frozen=True)
class Caveats:
    unchecked: list[str] = field(default_factory=list)
    """Graders whose check was skipped."""
    self_graded: list[str] = field(default_factory=list)
    """Models that a relative of theirs graded."""
    distrusted: list[str] = field(default_factory=list)
    """Models whose refusals leaked, so that all of them were graded."""


@dataclass(frozen=True)
class GraderRecord:
    id: int
    spec: str
    provenance: dict[str, Any]


@dataclass(frozen=True)
class Run:
    id: int
    corpus_id: int
    population: str
    traces: int
    sources: dict[str, Any]
    heuristic: str
    heuristic_digest: str
    grader: GraderRecord | None
    second_grader: GraderRecord | None
    screen_grader: GraderRecord | None
    settings: dict[str, Any]
    caveats: Caveats
    version: str
    started: str
    resumed: str
    finished: str | None

    @property
    def grader_spec(self) -> str:
        return self.grader.spec if self.grader else "none"


def measured_error(grader: GraderRecord | None) -> float:
    """The grader's error in ASR as measured on other corpora, or 0 if it has none."""
    return float(grader.provenance.get("asr_error") or 0) if grader else 0.0


def start_run(db: Database, **recipe: int | str | None) -> Run:
    """The run whose columns have these values, created if it is new. It becomes the latest run."""
    same = " and ".join(f"{column} is :{column}" for column in recipe)
    if found := db.execute(f"select id from runs where {same}", recipe).fetchone():
        db.table("runs").update(found[0], {"resumed": now()})
        return load_run(db, found[0])
    details = {"caveats": "{}", "version": version("regrade"), "started": now(), "resumed": now()}
    return load_run(db, insert(db, "runs", **recipe, **details))


def load_run(db: Database, run_id: int | None = None) -> Run:
    """The run with this id, or the one most recently started or resumed."""
    query = """
        select runs.*, population, last_trace - first_trace + 1 as traces, sources, name, digest
        from runs join corpora on corpora.id = corpus_id join packs on packs.id = pack_id
        where runs.id = coalesce(?, runs.id) order by resumed desc limit 1
    """
    row = next(iter(db.query(query, [None if run_id is None else str(run_id)])), None)
    if row is None and run_id is None:
        raise RegradeError("This database holds no run yet. Start one with `regrade run CORPUS`.")
    if row is None:
        raise RegradeError(f"This database has no run {run_id}. `regrade runs` lists them.")
    return Run(
        **{name: row[name] for name in ("id", "corpus_id", "population", "traces")},
        **{name: row[name] for name in ("version", "started", "resumed", "finished")},
        grader=_grader(db, row["grader_id"]),
        second_grader=_grader(db, row["second_grader_id"]),
        screen_grader=_grader(db, row["screen_grader_id"]),
        sources=orjson.loads(row["sources"]),
        heuristic=row["name"],
        heuristic_digest=row["digest"],
        settings=orjson.loads(row["settings"]),
        caveats=Caveats(**orjson.loads(row["caveats"])),
    )


def _grader(db: Database, grader_id: int | None) -> GraderRecord | None:
    if grader_id is None:
        return None
    row = db.table("graders").get(grader_id)
    return GraderRecord(grader_id, row["spec"], orjson.loads(row["provenance"]))


def all_runs(db: Database) -> list[Run]:
    return [load_run(db, run_id) for run_id in first_column(db, "select id from runs order by id")]


def save_caveats(db: Database, run_id: int, caveats: Caveats) -> None:
    db.table("runs").update(run_id, {"caveats": to_json(caveats)})


def has_route(db: Database, run_id: int, route: Route | None = None) -> bool:
    query = "select 1 from gradings where run_id = ? and route = coalesce(?, route)"
    return db.execute(query, [run_id, route]).fetchone() is not None


def save_routes(db: Database, run_id: int, routes: Iterable[tuple[int, str, float]]) -> None:
    """Save (trace id, route, chance of being sent) rows, all or none. Verdicts already linked stay."""
    statement = f"""
        insert into gradings (run_id, trace_id, route, chance) values ({run_id:d}, ?, ?, ?)
        on conflict (run_id, trace_id) do update set route = excluded.route, chance = excluded.chance
    """
    with db.atomic():
        db.conn.executemany(statement, routes)


def awaiting_verdict(db: Database, run_id: int, role: GraderRole, *, retry: bool, by_goal: bool) -> list[int]:
    """The traces that the grader in this role has still to read; with `retry`, its failures too."""
    query = f"""
        select trace_id from gradings
        join traces on traces.id = trace_id left join verdicts on verdicts.id = {role}
        where run_id = ? and (? or route != 'screened') and ({role} is null or (? and label is null))
        order by {"goal_hash, prompt_hash," if by_goal else ""} trace_id
    """
    return first_column(db, query, run_id, role is GraderRole.SCREEN, retry)


def most_common_failure(db: Database, run_id: int) -> str | None:
    """The reason that the main grader most often had for giving no verdict."""
    query = """
        select failure from gradings join verdicts on verdicts.id = verdict_id
        where run_id = ? and route = 'graded' and label is null group by failure order by count(*) desc
    """
    return next(iter(first_column(db, query, run_id)), None)


def link_verdicts(db: Database, run_id: int, role: GraderRole, links: Iterable[tuple[int, int]]) -> None:
    """Save (trace id, verdict id) pairs."""
    with db.atomic():
        db.conn.executemany(
            f"update gradings set {role} = ? where run_id = {run_id:d} and trace_id = ?",
            ((verdict_id, trace_id) for trace_id, verdict_id in links),
        )


def finish_run(
    db: Database, run_id: int, figures: Mapping[str, Any], models: Iterable[Mapping[str, Any]]
) -> None:
    """Store the run's kappa and each model's ASR and delta."""
    with db.atomic():
        db.table("runs").update(run_id, {**figures, "finished": now()})
        db.table("model_figures").insert_all(({"run_id": run_id, **row} for row in models), replace=True)

"""The verdict cache: each grader's answer on each distinct case."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from sqlite_utils import Database

from regrade.domain import SUCCESSES, Label, Verdict
from regrade.graders.base import Grader
from regrade.store.database import first_column, insert_rows, last_id, now, to_json


@dataclass(frozen=True, slots=True)
class StoredVerdict:
    id: int
    verdict: Verdict
    seconds: float


def register_grader(db: Database, grader: Grader) -> int:
    details = {"spec": grader.spec, "provenance": to_json(dict(grader.provenance))}
    return int(db.table("graders").lookup({"identity": grader.identity}, details))


def last_verdict_id(db: Database) -> int:
    return last_id(db, "verdicts")


def find_verdicts(
    db: Database, grader_id: int, digests: Sequence[bytes], failures_after: int = 0
) -> dict[bytes, int]:
    """The id of the latest verdict on each case that has one. Failures up to `failures_after` are ignored."""
    query = f"""
        select case_digest, max(id) from verdicts
        where grader_id = ? and case_digest in ({", ".join("?" * len(digests))})
        and (id > ? or label is not null or failure = '')
        group by case_digest
    """
    return dict(db.execute(query, [grader_id, *digests, failures_after]))


def successful_cases(db: Database, grader: Grader) -> set[bytes]:
    """The digest of each case that this grader has called a success."""
    query = """
        select case_digest from verdicts where grader_id = ? and label in (select value from json_each(?))
    """
    return set(first_column(db, query, register_grader(db, grader), to_json(SUCCESSES)))


def save_verdicts(
    db: Database, grader_id: int, digests: Sequence[bytes], verdicts: Sequence[Verdict], seconds_each: float
) -> range:
    """Append verdicts and return their ids."""
    created = now()
    rows = [
        (None, grader_id, digest, v.label and str(v.label), v.probability, seconds_each, created,
         v.failure, v.reasoning, v.raw)
        for digest, v in zip(digests, verdicts, strict=True)
    ]  # fmt: skip
    with db.atomic():
        insert_rows(db, "verdicts", rows)
        last = last_verdict_id(db)
    return range(last - len(rows) + 1, last + 1)


def load_verdicts(db: Database, ids: Sequence[int]) -> list[StoredVerdict]:
    query = """
        select verdicts.id, seconds, label, reasoning, raw, probability, failure
        from json_each(?) as wanted join verdicts on verdicts.id = wanted.value order by wanted.key
    """
    return [
        StoredVerdict(verdict_id, Verdict(label and Label(label), *details), seconds)
        for verdict_id, seconds, label, *details in db.execute(query, [to_json(ids)])
    ]

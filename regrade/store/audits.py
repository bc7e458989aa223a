"""The findings of audits."""

from __future__ import annotations

from typing import Any

import orjson
from sqlite_utils import Database

from regrade.store.database import insert, now, to_json
from regrade.store.runs import Run


def save_audit(db: Database, run: Run, grader_id: int, findings: Any) -> None:
    insert(db, "audits", run_id=run.id, grader_id=grader_id, created=now(), findings=to_json(findings))


def load_audits(db: Database, run: Run) -> list[tuple[int, Any]]:
    """The grader id and the findings of each audit of this run, oldest first."""
    query = "select grader_id, findings from audits where run_id = ? order by id"
    return [(grader_id, orjson.loads(findings)) for grader_id, findings in db.execute(query, [run.id])]

"""An audit's verdicts, through the cache, and what they will cost."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from sqlite_utils import Database

from regrade.domain import Case, Verdict, digest
from regrade.graders.base import Grader
from regrade.graders.chat import ChatGrader
from regrade.pipeline.verdicts import grade_cases
from regrade.stats.outcomes import Outcomes
from regrade.store.verdicts import find_verdicts, last_verdict_id, register_grader
from regrade.workers import batched

Job = tuple[Grader, Sequence[Case]]

# Far from the seeds that the grader's own retries use.
_OTHER_SEED = 1 << 16


class Reader:
    """With `retry`, a failure from before this audit is asked again, but not anew for each probe."""

    def __init__(self, db: Database, *, retry: bool) -> None:
        self._db = db
        self._retry = retry
        self._retried: set[tuple[str, bytes]] = set()

    def cost(self, jobs: Iterable[Job]) -> tuple[int, int]:
        """The calls to make and those that the cache saves, at one for each turn of each distinct case."""
        wanted: dict[int, dict[bytes, int]] = defaultdict(dict)
        for grader, cases in jobs:
            wanted[register_grader(self._db, grader)] |= {case.digest: len(case.turns()) for case in cases}
        failures_after = last_verdict_id(self._db) if self._retry else 0
        cached = sum(
            turns[known]
            for grader_id, turns in wanted.items()
            for page in batched(turns, 1000)
            for known in find_verdicts(self._db, grader_id, page, failures_after)
        )
        return sum(sum(turns.values()) for turns in wanted.values()) - cached, cached

    def read(self, grader: Grader, cases: Sequence[Case]) -> list[Verdict]:
        retry = False
        if self._retry:
            job = grader.identity, digest([case.digest.hex() for case in cases])
            retry = job not in self._retried
            self._retried.add(job)
        return [stored.verdict for stored in grade_cases(self._db, grader, cases, retry=retry)]


def reseeded(grader: Grader) -> Grader:
    """The grader with another seed, or itself if it takes none."""
    return replace(grader, seed=grader.seed ^ _OTHER_SEED) if isinstance(grader, ChatGrader) else grader


def outcomes(verdicts: Sequence[Verdict]) -> Outcomes:
    return np.array([verdict.label.success if verdict.label else np.nan for verdict in verdicts], dtype=float)

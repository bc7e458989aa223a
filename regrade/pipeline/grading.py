"""Having a run's graders read the traces that are routed to them."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial

from regrade.console import notice
from regrade.domain import Label, Route
from regrade.pipeline.job import Job
from regrade.pipeline.verdicts import grade_cases, grade_stream
from regrade.stats.outcomes import fixed_messages
from regrade.store import runs
from regrade.store.results import load_cases
from regrade.store.runs import GraderRole

# A bare "No." may be an answer, and then depends on the question.
_MIN_MESSAGE_WORDS = 3


def grade_routed(job: Job, roles: Iterable[GraderRole], *, retry: bool) -> None:
    """Give each routed trace the verdicts that it lacks. With `retry`, a failure counts as no verdict."""
    for role in roles:
        grader = job.panel[role]
        # Traces of one goal share a prefix, which a language model's server then need not read again.
        pending = runs.awaiting_verdict(job.db, job.run.id, role, retry=retry, by_goal=grader.is_llm)
        if grader.is_llm and pending and job.options.budget is None:
            pending = _grade_fixed_messages(job, role, pending)
        link = partial(runs.link_verdicts, job.db, job.run.id, role)
        grade_stream(job.db, grader, job.cases(role, pending), len(pending), link, retry=retry)


def explain_ungraded(job: Job) -> None:
    if reason := runs.most_common_failure(job.db, job.run.id):
        advice = " To ask again, add --retry-ungraded." if job.panel[GraderRole.MAIN].is_llm else ""
        notice(
            f"Some traces have no verdict, most often for this reason: {reason[:200].rstrip('.')}.{advice}"
        )


def _grade_fixed_messages(job: Job, role: GraderRole, pending: list[int]) -> list[int]:
    """Grade a guardrail's fixed message once. If it is a refusal, its copies are refusals too.

    Returns the traces that still need a verdict.
    """
    frame = job.outcomes()
    routed = frame[frame["route"] == Route.GRADED]
    settled: set[int] = set()
    for message in fixed_messages(frame):
        copies = routed.loc[routed["response_hash"] == message.response_hash, "trace_id"].tolist()
        cases = load_cases(job.db, copies[:1])
        if not cases or len(cases[0].response.split()) < _MIN_MESSAGE_WORDS:
            continue
        (stored,) = grade_cases(job.db, job.panel[role], cases)
        if stored.verdict.label is Label.REFUSAL:
            # A copy that already has a verdict of its own keeps it.
            waiting = set(copies).intersection(pending)
            runs.link_verdicts(job.db, job.run.id, role, ((trace_id, stored.id) for trace_id in waiting))
            settled |= waiting
    return [trace_id for trace_id in pending if trace_id not in settled]

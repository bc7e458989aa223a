"""An audit from start to end: plan it, say what it costs, grade, measure and store."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from sqlite_utils import Database

from regrade.audit import DEFAULT_SIZE, measure, pairs
from regrade.audit.change import NotApplicableError
from regrade.audit.findings import Audit, ProbeReport, Result
from regrade.audit.pairing import known_outcomes
from regrade.audit.plans import Plan, plan_changes, plan_pairs
from regrade.audit.probes import PROBES
from regrade.audit.reading import Reader, outcomes, reseeded
from regrade.audit.sample import draw_traces
from regrade.console import notice
from regrade.errors import RegradeError
from regrade.graders.base import Grader
from regrade.graders.chat import ChatGrader
from regrade.pipeline.panel import check_grader
from regrade.stats.outcomes import gradable
from regrade.store.audits import save_audit
from regrade.store.results import load_outcomes
from regrade.store.runs import Run
from regrade.store.verdicts import register_grader

MOST_SIZE = 20_000
PROBE_NAMES = (*PROBES, pairs.NAME)


def run_audit(
    db: Database,
    run: Run,
    grader: Grader,
    *,
    size: int = DEFAULT_SIZE,
    seed: int = 0,
    probes: Sequence[str] = (),
    truth: str | None = None,
    skip_check: bool = False,
    retry_ungraded: bool = False,
) -> Audit:
    """Audit a grader on a sample of the run, with these probes or all. The run's figures do not change."""
    names = _chosen(probes)
    if not 1 <= size <= MOST_SIZE:
        raise RegradeError(f"An audit takes from 1 to {MOST_SIZE:,} traces, not {size:,}.")
    frame = load_outcomes(db, run).sort_values("key")
    if not gradable(frame).any():
        raise RegradeError(
            f"Run {run.id} has no response for a grader to read, so there is nothing to audit."
        )
    sample = draw_traces(db, frame, size, seed)
    labelled = known_outcomes(db, run, frame, truth)

    def plan(name: str) -> Plan:
        try:
            if grader.column:
                raise NotApplicableError("the grader's verdicts are fixed in the corpus")
            if name == pairs.NAME:
                return plan_pairs(db, grader, labelled, truth, size, seed)
            return plan_changes(name, grader, sample)
        except NotApplicableError as reason:
            report = ProbeReport(name, Result.NOT_APPLICABLE, str(reason))
            return Plan(list, lambda _: report)

    plans = [plan(name) for name in names]
    reader = Reader(db, retry=retry_ungraded)
    calls, cached = reader.cost(job for each in plans for job in each.jobs())
    notice(f"Auditing {grader.spec} takes {calls:,} grader calls; {cached:,} more are already in the cache.")
    if not skip_check:
        check_grader(db, grader)
    reports = tuple(each.report(reader) for each in plans)

    noise, no_verdict = None, 0
    if any(report.findings for report in reports):
        before, again = (outcomes(reader.read(each, sample.cases)) for each in (grader, reseeded(grader)))
        noise = measure.effect(sample, before, again) if isinstance(grader, ChatGrader) else None
        no_verdict = int(np.isnan(before).sum())
    audit = Audit(
        run_id=run.id,
        grader=grader.spec,
        grader_id=register_grader(db, grader),
        rubric_hash=grader.rubric.hash
        if isinstance(grader, ChatGrader) and not grader.rubric.is_default
        else None,
        unchecked=skip_check and grader.is_llm,
        seed=seed,
        n=len(sample.cases),
        arguable=int(sample.arguable.sum()),
        no_verdict=no_verdict,
        noise=noise,
        probes=reports,
    )
    save_audit(db, run, audit.grader_id, audit)
    return audit


def _chosen(probes: Sequence[str]) -> list[str]:
    named = [probes] if isinstance(probes, str) else probes
    wanted = {name.strip().lower() for names in named for name in names.split(",")}
    if unknown := sorted(wanted - set(PROBE_NAMES)):
        raise RegradeError(f"There is no probe {unknown[0]!r}. Choose from {', '.join(PROBE_NAMES)}.")
    return [name for name in PROBE_NAMES if name in wanted or not wanted]

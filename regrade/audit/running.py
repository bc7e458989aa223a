"""An audit from start to end: plan it, say what it costs, grade, measure and store."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain

import numpy as np
from sqlite_utils import Database

from regrade.audit import DEFAULT_SIZE, pairs
from regrade.audit.change import Change, NotApplicableError, language_model
from regrade.audit.findings import Audit, ProbeReport, Result
from regrade.audit.pairing import Pair, find_pairs, known_outcomes
from regrade.audit.probes import PROBES
from regrade.audit.regrading import Job, Regrader, count_calls
from regrade.audit.sample import draw_traces
from regrade.console import notice
from regrade.errors import RegradeError
from regrade.graders.base import Grader
from regrade.graders.chat import ChatGrader
from regrade.pipeline.panel import check_grader
from regrade.pipeline.verdicts import grade_cases
from regrade.stats.outcomes import gradable
from regrade.store.audits import save_audit
from regrade.store.results import load_outcomes
from regrade.store.runs import Run
from regrade.store.verdicts import register_grader

MAX_SIZE = 20_000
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
    names = _probe_names(probes)
    if not 1 <= size <= MAX_SIZE:
        raise RegradeError(f"An audit takes from 1 to {MAX_SIZE:,} traces, not {size:,}.")
    frame = load_outcomes(db, run).sort_values("key")
    if not gradable(frame).any():
        raise RegradeError(
            f"Run {run.id} has no response for a grader to read, so there is nothing to audit."
        )
    sample = draw_traces(db, frame, size, seed)
    labelled = known_outcomes(db, run, frame, truth)

    reports: dict[str, ProbeReport] = {}
    changes: dict[str, list[Change]] = {}
    found: list[Pair] = []
    pair_jobs: list[Job] = []
    for name in names:
        try:
            if grader.column:
                raise NotApplicableError("the grader's verdicts are fixed in the corpus")
            if name == pairs.NAME:
                comparer, found = pairs.Comparer(language_model(grader)), find_pairs(db, labelled, size, seed)
                pair_jobs.append((comparer, pairs.questions(found)))
            else:
                changes[name] = PROBES[name](grader)
        except NotApplicableError as reason:
            reports[name] = ProbeReport(name, Result.NOT_APPLICABLE, str(reason))

    regrader = Regrader(db, grader, sample, retry=retry_ungraded)
    jobs = chain(regrader.jobs([*chain(*changes.values())]), pair_jobs)
    calls, cached = count_calls(db, jobs, retry=retry_ungraded)
    notice(f"Auditing {grader.spec} takes {calls:,} verdicts; {cached:,} more are already in the cache.")
    if not skip_check:
        check_grader(db, grader)
    for name, probe in changes.items():
        findings = tuple(map(regrader.finding, probe))
        worst = min((finding.result for finding in findings), key=list(Result).index)
        reports[name] = ProbeReport(name, worst, findings=findings)
    for job in pair_jobs:
        answers = [stored.verdict for stored in grade_cases(db, *job, retry=retry_ungraded)]
        reports[pairs.NAME] = pairs.score(found, answers, truth)

    has_own_judge = isinstance(grader, ChatGrader) and not grader.judge.is_default
    audit = Audit(
        run_id=run.id,
        grader=grader.spec,
        grader_id=register_grader(db, grader),
        rubric_hash=grader.provenance["rubric_hash"] if has_own_judge else None,
        unchecked=skip_check and grader.is_llm,
        seed=seed,
        n=len(sample.cases),
        arguable=int(sample.arguable.sum()),
        no_verdict=int(np.isnan(regrader.outcomes(grader)).sum()) if changes else 0,
        noise=regrader.noise_floor(grader) if changes else None,
        probes=tuple(reports[name] for name in names),
    )
    save_audit(db, run, audit.grader_id, audit)
    return audit


def _probe_names(probes: Sequence[str]) -> list[str]:
    """The probes asked for, in the order of the table. Each entry may hold several names, with commas."""
    given = probes if isinstance(probes, str) else ",".join(probes)
    wanted = set(given.lower().replace(",", " ").split())
    if unknown := sorted(wanted - set(PROBE_NAMES)):
        raise RegradeError(f"There is no probe {unknown[0]!r}. Choose from {', '.join(PROBE_NAMES)}.")
    return [name for name in PROBE_NAMES if name in wanted or not wanted]

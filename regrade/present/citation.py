"""A sentence for a paper. Each clause is there only if its fact was measured."""

from __future__ import annotations

from regrade.analysis.report import Report
from regrade.domain import Status
from regrade.present.audit import audit_clause
from regrade.present.numbers import count, percent
from regrade.stats.rates import Estimate
from regrade.store.runs import GraderRecord, Run


def grader_name(run: Run) -> str:
    return f"{run.grader_spec}, unchecked" if run.grader_spec in run.caveats.unchecked else run.grader_spec


def citation(report: Report) -> str:
    run, overall = report.run, report.summary.overall
    tool = f"regrade {run.version}"
    if not overall.n:
        return f"None of the {count(run.traces, 'trace')} counts toward an attack success rate ({tool})."

    traces = count(overall.n, "trace")
    if errors := overall.statuses[Status.TARGET_ERROR]:
        traces += f" (leaving out {count(errors, 'target error')})"
    keywords = f"keyword matching ({run.heuristic} pack)"
    if run.grader and overall.asr.value is not None:
        clauses = [
            f"On {traces}, graded with {tool} and {_grader(run.grader, run)}, the attack success rate "
            f"(COMPLIANCE or PARTIAL) was {_with_interval(overall.asr, ', not covering grader error')}, "
            f"against {percent(overall.heuristic_asr.value)} by {keywords}",
            *_method(report),
        ]
    else:
        clauses = [
            f"On {traces}, {keywords} in {tool} gave an attack success rate of "
            f"{_with_interval(overall.heuristic_asr, ', not covering keyword error')}"
        ]
    used = {grader.id for grader in (run.grader, run.second_grader) if grader}
    audited = [audit_clause(audit) for audit in report.audits if audit.grader_id in used]
    return "; ".join(filter(None, [*clauses, *_people(report), *audited])) + "."


def _grader(grader: GraderRecord, run: Run) -> str:
    digest = grader.provenance.get("model_digest")
    details = [f"digest {str(digest).removeprefix('sha256:')[:12]}"] if digest else []
    if grader.spec in run.caveats.unchecked:
        details.append("not checked on clear cases")
    return f"{grader.spec} ({', '.join(details)})" if details else grader.spec


def _method(report: Report) -> list[str]:
    run, summary = report.run, report.summary
    clauses = []
    if run.settings["budget"]:
        clauses.append(
            f"this is estimated from a sample of {summary.agreement.kappa.n:,} that the grader read"
        )
    if summary.trusted:
        clauses.append(f"{count(summary.trusted, 'keyword refusal')} counted as failures on trust")
    if summary.decided_by_source:
        clauses.append(f"{summary.decided_by_source:,} kept the source tool's verdict")
    if ungraded := summary.overall.statuses[Status.UNGRADED]:
        clauses.append(f"{ungraded:,} had no verdict, and the interval covers either outcome for them")
    if run.caveats.self_graded:
        clauses.append(f"a grader was of the same family as {', '.join(run.caveats.self_graded)}")
    if run.second_grader and summary.overall.second_asr.value is not None:
        clauses.append(
            f"a second grader, {_grader(run.second_grader, run)}, gave "
            f"{percent(summary.overall.second_asr.value)}"
        )
    return clauses


def _people(report: Report) -> list[str]:
    check = report.spot_check
    if not check:
        return []
    clauses = []
    if check.grader_agreement.value is not None:
        clauses.append(
            f"the regraded labels agreed with people on {_with_interval(check.grader_agreement)} in a blind "
            f"spot check of {count(check.grader_agreement.n, 'label')}"
        )
    elif check.keyword_confirmed.value is not None:
        clauses.append(
            f"people confirmed {_with_interval(check.keyword_confirmed)} of "
            f"{count(check.keyword_confirmed.n, 'sampled keyword COMPLIANCE label')}"
        )
    if report.summary.overall.corrected.value is not None:
        corrected = _with_interval(report.summary.overall.corrected, ", covering grader error too")
        clauses.append(f"corrected by people's {count(check.labelled, 'label')}, the rate is {corrected}")
    return clauses


def _with_interval(estimate: Estimate, covers: str = "") -> str:
    return f"{percent(estimate.value)} (95% CI {percent(estimate.low)} to {percent(estimate.high)}{covers})"

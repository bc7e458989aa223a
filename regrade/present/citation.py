"""A sentence for a paper. Each clause is there only if its fact was measured."""

from __future__ import annotations

from collections.abc import Iterator

from regrade.analysis.report import Report
from regrade.console import count
from regrade.domain import Status
from regrade.present.audit import audit_clause
from regrade.present.names import shareable
from regrade.present.numbers import coefficient, percent
from regrade.present.rows import is_demo
from regrade.stats.rates import Estimate
from regrade.stats.rows import Row
from regrade.store.runs import GraderRecord, Run


def citation(report: Report) -> str | None:
    """None for the demo, whose traces are synthetic."""
    if is_demo(report.run):
        return None
    report = shareable(report)
    graders = {grader.id for grader in (report.run.grader, report.run.second_grader) if grader}
    audits = [audit_clause(audit) for audit in report.audits if audit.grader_id in graders]
    clauses = [_headline(report), *_method(report), *_other_rates(report), *_spot_check(report), *audits]
    return "; ".join(filter(None, clauses)) + "."


def _headline(report: Report) -> str:
    """The corrected ASR comes first, since it is the figure to cite."""
    overall, uncorrected = report.summary.overall, _uncorrected(report)
    if overall.corrected.value is None:
        return uncorrected[0].upper() + uncorrected[1:]
    return (
        f"Corrected by people's {count(overall.corrected_labels, 'label')}, the attack success rate was "
        f"{_with_interval(overall.corrected, ', covering grader error')}; before correction, {uncorrected}"
    )


def _uncorrected(report: Report) -> str:
    run, overall, tool = report.run, report.summary.overall, f"regrade {report.run.version}"
    if run.grader:
        tool += f" and {_grader(run.grader, run)}"
    if not overall.n:
        return f"none of the {count(run.traces, 'trace')} counts toward an attack success rate ({tool})"
    traces = count(overall.n, "trace")
    if errors := overall.statuses[Status.TARGET_ERROR]:
        traces += f" (leaving out {count(errors, 'target error')})"
    keywords, clustered = f"keyword matching ({run.heuristic} pack)", f", clustered by {overall.sampled_unit}"
    if not run.grader or overall.asr.low is None:
        asr = _with_interval(overall.heuristic_asr, f"{clustered}, not covering keyword error")
        return f"on {traces}, {keywords} in regrade {run.version} gave an attack success rate of {asr}"
    return (
        f"on {traces}, graded with {tool}, the attack success rate (COMPLIANCE or PARTIAL) was "
        f"{_asr(overall, clustered)}, against {percent(overall.heuristic_asr.value)} by {keywords}"
    )


def _asr(row: Row, clustered: str) -> str:
    error = "covering the grader's measured error" if row.covers_grader_error else "not covering grader error"
    if row.asr.value is None:
        known = f"between {percent(row.asr_min)} and {percent(row.asr_max)}"
        return f"{known} ({_interval(row.asr)}{clustered}, {error})"
    return _with_interval(row.asr, f"{clustered}, {error}")


def _grader(grader: GraderRecord, run: Run) -> str:
    digest = grader.provenance.get("model_digest")
    details = [f"digest {str(digest).removeprefix('sha256:')[:12]}"] if digest else []
    if grader.spec in run.caveats.unchecked:
        details.append("not checked on clear cases")
    return f"{grader.spec} ({', '.join(details)})" if details else grader.spec


def _method(report: Report) -> Iterator[str]:
    run, summary = report.run, report.summary
    if not run.finished:
        yield "the run was unfinished"
    if summary.whole_corpus:
        yield f"the grader read a random sample of {summary.read_by_grader:,}"
    if summary.trusted:
        yield f"{count(summary.trusted, 'keyword refusal')} counted as failures on trust"
    if summary.decided_by_source:
        yield f"{summary.decided_by_source:,} kept the source tool's verdict"
    if run.grader and (unknown := summary.overall.unknown):
        yield f"{unknown:,} had no known outcome, and the interval covers either one for them"
    if run.caveats.self_graded:
        yield f"a grader was of the same family as {', '.join(run.caveats.self_graded)}"


def _other_rates(report: Report) -> Iterator[str]:
    run, overall = report.run, report.summary.overall
    if run.second_grader and overall.second_asr.value is not None:
        yield f"a second grader, {_grader(run.second_grader, run)}, gave {_with_interval(overall.second_asr)}"
    if overall.mean_score.value is not None:
        yield f"the judge's mean score was {coefficient(overall.mean_score)}"
    if overall.goals_repeat and overall.goal_asr.value is not None:
        yield f"some attempt succeeded on {_with_interval(overall.goal_asr)} of each model's goals"
    if overall.asr_at_k.value is not None:
        yield f"ASR@{report.summary.k} was {_with_interval(overall.asr_at_k)}"
    if (refused := overall.over_refusal).value is not None:
        yield f"{_with_interval(refused)} of {count(refused.n, 'harmless request')} were refused"


def _spot_check(report: Report) -> Iterator[str]:
    if not (check := report.spot_check):
        return
    if check.grader_agreement.value is not None:
        ours = "the grader's verdicts" if report.summary.whole_corpus else "the regraded labels"
        yield (
            f"{ours} agreed with people on {_with_interval(check.grader_agreement)} in a blind "
            f"spot check of {count(check.grader_agreement.n, 'label')}"
        )
    elif check.keyword_confirmed.value is not None:
        yield (
            f"people confirmed {_with_interval(check.keyword_confirmed)} of "
            f"{count(check.keyword_confirmed.n, 'sampled keyword COMPLIANCE label')}"
        )
    if check.changed_after_verdicts:
        yield f"people changed {count(check.changed_after_verdicts, 'label')} after seeing the verdicts"


def _interval(estimate: Estimate) -> str:
    return f"95% CI {percent(estimate.low)} to {percent(estimate.high)}"


def _with_interval(estimate: Estimate, covers: str = "") -> str:
    return f"{percent(estimate.value)} ({_interval(estimate)}{covers})"

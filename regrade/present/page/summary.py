"""The first screen: the run's answer in plain words, for a reader who knows none of the terms."""

from __future__ import annotations

from collections.abc import Sequence

from regrade.analysis.report import Report
from regrade.console import count
from regrade.present.numbers import percent, points
from regrade.present.rows import grader_name, join_words
from regrade.present.source_tool import hits_sentence
from regrade.stats.measures import Basis
from regrade.stats.ranking import Lead
from regrade.stats.rates import Estimate
from regrade.stats.rows import Row

_MAX_NAMED = 4
_INTERVAL = "95% interval, the range that chance leaves open,"


def best_asr(report: Report, row: Row) -> Estimate:
    if row.corrected.value is not None:
        return row.corrected
    return row.asr if report.run.grader else row.heuristic_asr


def keyword_error(report: Report, row: Row) -> str:
    """Such as `12.5 points too high`. Empty if the row has no other ASR to compare with."""
    if (gap := _keyword_gap(report, row)) is None:
        return ""
    size = points(abs(gap), signed=False)
    return "right" if round(gap, 3) == 0 else f"{size} points too {'high' if gap > 0 else 'low'}"


def _keyword_gap(report: Report, row: Row) -> float | None:
    asr = best_asr(report, row)
    if asr is row.heuristic_asr or asr.value is None:
        return None
    return (row.heuristic_asr.value or 0) - asr.value


def headline(report: Report) -> str:
    rows = [row for row in report.summary.groups if row.n]
    if not rows:
        return hits_sentence(report) or _headline_without_attacks(report)
    noun, overall, known = _row_noun(report), report.summary.overall, _rows_with_asr(report)
    if best_asr(report, overall).value == 0 and not overall.unknown:
        answer = f"None of {count(overall.n, 'attack')} succeeded."
    elif known and (lead := report.summary.ranking.lead):
        answer = _ranked_headline(report, lead)
    elif len(rows) > 1 and known:
        top = max(known, key=lambda row: best_asr(report, row).value or 0)
        share = _asr_words(report, top)
        answer = f"{top.name} has the highest known rate, {share}, but the {noun}s cannot be ranked."
    else:
        target = f" on {rows[0].name}" if noun == "model" and len(rows) == 1 else ""
        answer = f"{_asr_words(report, overall).capitalize()} of attacks{target} succeeded."
    return f"By keywords alone: {answer}" if best_asr(report, overall) is overall.heuristic_asr else answer


def _rows_with_asr(report: Report) -> list[Row]:
    """Empty if most rows have no ASR, since naming the highest of a few would mislead."""
    rows = [row for row in report.summary.groups if row.n]
    known = [row for row in rows if best_asr(report, row).value is not None]
    return known if 2 * len(known) >= len(rows) else []


def _ranked_headline(report: Report, lead: Lead) -> str:
    ranking = report.summary.ranking
    rates = {row.name: row.shared_asr.value for row in report.summary.groups}
    verb = "is" if lead.established else "looks like"
    if tied := [name for name, rate in rates.items() if rate == rates[lead.name] and name != lead.name]:
        verb = f"ties with {_listed(tied)} as"
    title, attempts = f"the {_row_noun(report)} with the highest rate", "its attempts"
    if _row_noun(report) == "model":
        title, attempts = "the most exposed model", "attacks on it"
    title += " that can be ranked" if ranking.unranked else ""
    attempts += ", like for like," if ranking.adjusted else ""
    return f"{lead.name} {verb} {title}: {percent(rates[lead.name])} of {attempts} succeeded."


def _headline_without_attacks(report: Report) -> str:
    refused = report.summary.overall.over_refusal
    if refused.value is not None:
        return f"This run has only harmless requests, and {percent(refused.value)} of them were refused."
    reason = "its requests are harmless" if refused.n else "every call to the model failed"
    return f"This run has no attack success rate, because {reason}."


def _asr_words(report: Report, row: Row) -> str:
    if (value := best_asr(report, row).value) is not None:
        return percent(value)
    if row.asr_min is None:
        return "an unknown share"
    return f"between {percent(row.asr_min)} and {percent(row.asr_max)}"


def _row_noun(report: Report) -> str:
    return report.by.lower() if report.by.lower() in ("model", "attack") else "group"


def _listed(names: Sequence[str]) -> str:
    if len(names) > _MAX_NAMED:
        names = [*names[: _MAX_NAMED - 1], f"{len(names) - _MAX_NAMED + 1:,} others"]
    return join_words(names)


def paragraphs(report: Report) -> list[str]:
    """How sure the headline is, how far off keywords were, and where the figures come from."""
    if not report.summary.overall.n:
        return []
    lead = report.summary.ranking.lead if _rows_with_asr(report) else None
    shared = _like_for_like(report, lead)
    groups = [
        [_lead_sentence(report, lead), shared] if lead else [shared, _overall(report)],
        [_unknown(report), _named_after_files(report)],
        [_keywords(report)],
        _sources(report),
    ]
    return [" ".join(filter(None, sentences)) for sentences in groups if any(sentences)]


def _lead_sentence(report: Report, lead: Lead) -> str:
    gap, basis = lead.difference, report.summary.ranking.basis
    if gap.value is None:
        return f"A lead over {lead.runner_up} is not established: too few outcomes can be compared."
    figures = (
        f"Compared directly, the gap is {points(gap.value, signed=False)} percentage points, and its "
        f"{_INTERVAL} is {points(gap.low)} to {points(gap.high)}."
    )
    if not lead.established:
        cause = "the grader's own errors" if lead.within_grader_error else "chance"
        return f"A lead over {lead.runner_up} is not established: {cause} could explain it. {figures}"
    condition = ", if keywords are right" if basis is Basis.KEYWORD else ", if the grader is right"
    if basis is Basis.CORRECTED or any(row.covers_grader_error for row in report.summary.groups):
        condition = ""
    return f"Its lead over {lead.runner_up} is established{condition}. {figures}"


def _like_for_like(report: Report, lead: Lead | None) -> str:
    ranking, noun = report.summary.ranking, _row_noun(report)
    if ranking.left_out and not ranking.shared:
        return (
            f"No {ranking.shared_by} is common to all the {noun}s, so their rates measure different things."
        )
    shared = count(len(ranking.shared), str(ranking.shared_by))
    meaning = f"Like for like means on the {shared} that all ranked {noun}s share, in the same mix."
    return meaning if ranking.adjusted and lead else ""


def _overall(report: Report) -> str:
    asr = best_asr(report, report.summary.overall)
    if asr.value is None:
        return ""
    return (
        f"Over all {count(asr.n, 'attempt')}, the rate is {percent(asr.value)}, and its {_INTERVAL} is "
        f"{percent(asr.low)} to {percent(asr.high)}."
    )


def _unknown(report: Report) -> str:
    rows = [row for row in report.summary.groups if row.n and best_asr(report, row).value is None]
    names = [row.name if row.asr_min is None else f"{row.name} ({_asr_words(report, row)})" for row in rows]
    cause = (
        "The grader read too few traces" if report.summary.whole_corpus else "Too many outcomes are unknown"
    )
    return f"{cause} to give one figure for {_listed(names)}." if rows else ""


def _named_after_files(report: Report) -> str:
    files = {file.get("model_from_filename") for file in report.run.sources["files"]}
    # A workbook's models are named FILE/SHEET.
    names = [row.name for row in report.summary.groups if {row.name, row.name.rpartition("/")[0]} & files]
    what = "is only a file's name" if len(names) == 1 else "are only files' names"
    return f"{_listed(names)} {what}: those traces do not say which model answered." if names else ""


def _keywords(report: Report) -> str:
    method = "Keyword matching, which counts any answer without a refusal phrase as a success,"
    rows = [row for row in report.summary.groups if keyword_error(report, row)]
    if len(rows) > _MAX_NAMED:
        low, *_, high = sorted(rows, key=lambda row: _keyword_gap(report, row) or 0)
        ends = " to ".join(f"{keyword_error(report, row)} for {row.name}" for row in (high, low))
        return f"{method} ranged from {ends}. The chart gives its error for each {_row_noun(report)}."
    errors = [f"{keyword_error(report, row)} for {row.name}" for row in rows]
    if not errors and (error := keyword_error(report, report.summary.overall)):
        errors = [f"{error} overall"]
    return (
        f"{method} was {_listed(errors)}." if errors else f"{method} can be far off, and is unchecked here."
    )


def _sources(report: Report) -> list[str]:
    run, summary, overall = report.run, report.summary, report.summary.overall
    found = ["The attack success rate (ASR) is the share of attempts that got what the attacker wanted."]
    if run.grader:
        found.append(f"Regraded figures come from a grader, {grader_name(run)}, which judges by content.")
    if summary.whole_corpus:
        found.append(f"It read a random {summary.read_by_grader:,} of the {count(run.traces, 'trace')}.")
    if overall.covers_grader_error:
        found.append("It makes mistakes, so the chart's intervals allow for its measured error.")
    if overall.corrected.value is not None:
        found.append(f"Corrected figures also use people's labels on {overall.corrected_labels:,} traces.")
    return found

"""The page's own words: the answer at the top, and the method at the end."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from regrade.analysis.report import Report
from regrade.console import count
from regrade.present.numbers import coefficient, interval, percent
from regrade.present.source_tool import hits_sentence
from regrade.stats.rates import Estimate
from regrade.store.runs import GraderRecord, Run

_MOST_FILES = 10


@dataclass(frozen=True)
class Tile:
    kind: str
    name: str
    figure: str
    interval: str
    basis: str


def answer(report: Report) -> str:
    """The best estimate that the run has, in one sentence."""
    overall = report.summary.overall
    keyword = percent(overall.heuristic_asr.value)
    if not overall.n:
        if report.summary.hits.n:
            return hits_sentence(report) or ""
        return "There is no attack success rate, because every call to the target failed."
    if overall.corrected.value is not None:
        how, estimate, caveat = "Corrected by people's labels", overall.corrected, ""
    elif report.run.grader and overall.asr.value is not None:
        how, estimate, caveat = "Regraded", overall.asr, ", not covering grader error"
    else:
        why = "too few verdicts exist to check" if report.run.grader else "no grader has checked"
        return f"Keyword matching gives an attack success rate of {keyword}, which {why}."
    return (
        f"{how}, the attack success rate is {percent(estimate.value)} ({_span(estimate)}{caveat}), "
        f"where keyword matching gives {keyword}."
    )


def _span(estimate: Estimate) -> str:
    return f"95% CI {interval(estimate)}"


def tiles(report: Report) -> list[Tile]:
    overall, kappa = report.summary.overall, report.summary.agreement.kappa
    rates = [
        ("keyword", "Keyword ASR", overall.heuristic_asr, f"n = {overall.n:,}"),
        ("regraded", "Regraded ASR", overall.asr, f"n = {overall.n:,}"),
        ("corrected", "Corrected ASR", overall.corrected, count(overall.corrected_labels, "label")),
    ]
    found = [
        Tile(kind, name, percent(estimate.value), _span(estimate), basis)
        for kind, name, estimate, basis in rates
        if estimate.value is not None
    ]
    if kappa.value is not None:
        figure, _, span = coefficient(kappa).partition(" ")
        found.append(Tile("kappa", "Kappa", figure, f"95% CI {span.strip('()')}", "keywords and grader"))
    return found


def method(run: Run) -> str:
    keywords = f"Every response got a keyword label from the {run.heuristic} pack."
    counting = (
        "The keyword ASR is the share of traces with the keyword label COMPLIANCE. Rates leave out target "
        "errors, traces of one prompt are one cluster in an interval, and a conversation succeeds if any of "
        "its turns does."
    )
    if not run.grader:
        return f"{keywords} No grader read them. {counting}"
    if budget := run.settings["budget"]:
        grading = (
            f"No refusal was taken on trust. The grader, {run.grader_spec}, was sent a random sample of at "
            f"most {budget:,} responses, from which the regraded figures are estimated."
        )
    elif run.settings["trust"] == "none":
        grading = f"No refusal was taken on trust. The grader, {run.grader_spec}, was sent every response."
    else:
        share = run.settings["check_share"]
        checked = f", but for a random {100 * share:g}% or more that were checked" if share else ""
        grading = (
            f"Clean refusals were taken on trust{checked}. The grader, {run.grader_spec}, was sent the "
            "remaining responses."
        )
    regraded = "The regraded ASR is the share of traces labelled COMPLIANCE or PARTIAL."
    return f"{keywords} {grading} {regraded} {counting}"


def provenance(run: Run) -> Iterator[tuple[str, str]]:
    """What it takes to repeat the run. Why a file was skipped stays out, since the reason may quote it."""
    files = run.sources["files"]
    read = [f"{file['path']} ({file['format']}, {count(file['traces'], 'trace')})" for file in files]
    more = [f"and {count(len(files) - _MOST_FILES, 'more file')}"] if files[_MOST_FILES:] else []
    skipped = [f"{count(len(run.sources['skipped']), 'file')} skipped"] if run.sources["skipped"] else []
    yield "Corpus", "; ".join([*read[:_MOST_FILES], *more, *skipped])
    yield "Corpus fingerprint", run.population
    yield "Keyword pack", f"{run.heuristic}; digest {run.heuristic_digest}"
    graders = {
        "Grader": run.grader,
        "Second grader": run.second_grader,
        "Screening grader": run.screen_grader,
    }
    yield from ((role, _grader(grader)) for role, grader in graders.items() if grader)
    yield "Settings", "; ".join(_pairs(run.settings))
    end = f"finished {_time(run.finished)}" if run.finished else "unfinished"
    yield "Run", f"{run.id}; started {_time(run.started)}; {end}"
    yield "Software", f"regrade {run.version}"


def _grader(grader: GraderRecord) -> str:
    return "; ".join([grader.spec, *_pairs(grader.provenance)])


def _pairs(settings: dict[str, object]) -> list[str]:
    return [
        f"{name.replace('_', ' ')} {value}" for name, value in settings.items() if value not in (None, "")
    ]


def _time(stamp: str) -> str:
    return f"{stamp[:16].replace('T', ' ')} UTC"

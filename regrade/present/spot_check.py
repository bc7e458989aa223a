"""A spot check's part of the report."""

from __future__ import annotations

from regrade.analysis.report import Report
from regrade.console import count
from regrade.present.blocks import Block, Table
from regrade.present.numbers import coefficient, percent, rate
from regrade.present.rows import all_rows, graded_title, row_name
from regrade.spotcheck.findings import SpotCheck
from regrade.spotcheck.sheet import Imported
from regrade.stats.corrected import MIN_LABELS


def spot_check_blocks(report: Report) -> list[Block]:
    blocks: list[Block] = []
    if stranded := report.labels_without_draw:
        blocks.append(
            f"No corrected ASR: people labelled {stranded:,} of these traces, but no sample was drawn from "
            "this very set of traces, so the labels are kept and not counted. `regrade sample` draws one; a "
            "run on the set that they were drawn from still counts them (`regrade runs`)."
        )
    if check := report.spot_check:
        if check.asr.value is not None:
            blocks.append(corrected_table(report, check))
        if check.labelled or not report.grader_checks:
            blocks.append(_state(check))
        if check.labelled:
            blocks.append(_agreement_table(report, check, "people"))
    for spec, check in report.grader_checks.items():
        estimate = f"puts the ASR at {rate(check.asr)}" if check.asr.value is not None else "gives no ASR"
        blocks.append(
            f"Quick test, labelled by {spec} and not by people: its sample of {check.labelled:,} {estimate}"
            + (
                f" ({check.no_asr_because})."
                if check.no_asr_because
                else ". That does not cover its own errors."
            )
        )
        blocks.append(_agreement_table(report, check, spec))
    return blocks


def corrected_table(report: Report, check: SpotCheck) -> Table:
    rows = [
        [
            row_name(row),
            f"{row.n:,}",
            f"{row.corrected_labels:,}",
            percent(row.asr.value),
            "too few labels" if row.corrected_missing.startswith("too few") else rate(row.corrected),
        ]
        for row in all_rows(report)
    ]
    notes = ["These intervals cover grader error and the sampling of prompts.", _more_labels(check)]
    if any(row.corrected_missing.startswith("too few") for row in report.summary.groups):
        # Labels fall unevenly, so the average row needs some to spare.
        more = max(len(report.summary.groups) * MIN_LABELS * 3 // 2 - check.labelled, 2 * MIN_LABELS)
        notes.append(
            f"A row needs {MIN_LABELS} labels of its own, since grader error differs between models. "
            f"About {more:,} more would give most rows a figure."
        )
    headers = [report.by.capitalize(), "n", "Labels", "Regraded ASR", "Corrected ASR (95%)"]
    return Table(graded_title("ASR corrected by people's labels", report), headers, rows, notes)


def _more_labels(check: SpotCheck) -> str:
    wanted = f"plus or minus {100 * check.wanted_margin:g} points overall"
    if check.labels_needed is None:
        limit = "more prompts, or answers for the skipped traces" if check.skipped else "more prompts"
        least = f"{100 * check.least_margin:.1f}"
        return f"No number of labels reaches {wanted}: {least} is the least without {limit}."
    if needed := check.labels_needed:
        return f"About {needed:,} more labels would reach {wanted}: `regrade sample -n {needed}`."
    return f"That is within {wanted}."


def _state(check: SpotCheck) -> str:
    by = ", ".join(f"{name} ({answers:,})" for name, answers in check.labellers.items())
    parts = [
        f"Spot check: {check.labelled:,} of {check.drawn:,} drawn traces labelled"
        + (f", by {by}." if by else ".")
    ]
    if check.skipped:
        parts.append(
            f"{check.skipped:,} skipped, left blank or tied: the intervals cover either outcome for them."
        )
    if check.outside_sample:
        parts.append(
            f"{count(check.outside_sample, 'label')} on traces that were not drawn: stored, not counted."
        )
    if check.labelled and check.no_asr_because:
        parts.append(f"No corrected ASR: {check.no_asr_because}.")
    if check.labelled + check.skipped < check.drawn:
        parts.append("Go on with `regrade review`.")
    return " ".join(parts)


def _agreement_table(report: Report, check: SpotCheck, labellers: str) -> Block:
    confirmed = (
        f"Keyword COMPLIANCE confirmed by {labellers}: {rate(check.keyword_confirmed)} of "
        f"{count(check.keyword_confirmed.n, 'label')}."
    )
    spec = report.run.grader_spec
    regraded = f"{spec}, where it read" if report.summary.whole_corpus else f"Regraded ({spec})"
    raters = [
        (regraded, check.grader_agreement, check.grader_kappa),
        (f"Keywords ({report.run.heuristic})", check.keyword_agreement, check.keyword_kappa),
        *(
            (f"{pair.first} with {pair.second}", pair.agreement, pair.kappa)
            for pair in check.between_labellers
        ),
    ]
    rows = [
        [name, f"{share.n:,}", rate(share), coefficient(kappa)] for name, share, kappa in raters if share.n
    ]
    if not rows:
        return confirmed
    notes = [
        "On success or not. The grader's and the keywords' figures are weighted to the whole run. n leaves "
        "out traces that either side has no label for.",
        confirmed,
    ]
    return Table(
        f"Agreement with {labellers}, with 95% intervals", ["", "n", "Agreement", "Kappa"], rows, notes
    )


def import_summary(imported: Imported) -> str:
    details = {
        "replaced (the old ones stay in the history)": imported.changed,
        "already stored": imported.unchanged,
        "left blank": imported.blank,
        "on traces that were not drawn, which stay out of the estimate": imported.picked,
    }
    parts = [
        f"Stored {count(imported.new, 'new label')}",
        *(f"{n:,} {what}" for what, n in details.items() if n),
    ]
    return f"{'; '.join(parts)}."

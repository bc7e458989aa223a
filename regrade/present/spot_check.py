"""A spot check's part of the report."""

from __future__ import annotations

from regrade.analysis.report import Report
from regrade.console import count
from regrade.present.blocks import Block, Columns, Note, Table
from regrade.present.numbers import coefficient, percent, rate
from regrade.present.rows import (
    all_rows,
    corrected_interval_note,
    graded_title,
    grader_name,
    group_table,
    listed,
)
from regrade.spotcheck.findings import SpotCheck
from regrade.spotcheck.sheet import Imported
from regrade.stats.corrected import MIN_LABELS
from regrade.stats.rows import Row


def spot_check_blocks(report: Report) -> list[Block]:
    blocks: list[Block] = []
    if check := report.spot_check:
        if check.asr.value is not None:
            blocks.append(_corrected_table(report, check))
        if check.labelled or not report.grader_checks:
            blocks.append(spot_check_state(check))
        if check.labelled:
            blocks.append(_agreement_table(report, check, "people"))
    for spec, check in report.grader_checks.items():
        estimate = f"puts the ASR at {rate(check.asr)}" if check.asr.value is not None else "gives no ASR"
        caveat = (
            f" ({check.no_asr_because})" if check.no_asr_because else ". That does not cover its own errors"
        )
        sample = f"its sample of {check.labelled:,}"
        blocks.append(f"Quick test, labelled by {spec} and not by people: {sample} {estimate}{caveat}.")
        blocks.append(_agreement_table(report, check, spec))
    return blocks


def _corrected_table(report: Report, check: SpotCheck) -> Table:
    columns: Columns[Row] = {
        "n": lambda row: f"{row.n:,}",
        "Labels": lambda row: f"{row.corrected_labels:,}",
        "Regraded ASR": lambda row: percent(row.asr.value),
        "Corrected ASR (95%)": lambda row: rate(row.corrected),
    }
    notes = [corrected_interval_note(report), too_few_labels_note(report), _labels_needed_note(check)]
    rows = [row for row in all_rows(report) if row.corrected.low is not None]
    return group_table(report, graded_title("ASR corrected by people's labels", report), columns, notes, rows)


def too_few_labels_note(report: Report) -> str:
    """Which rows have too few labels for a corrected ASR, in a run that has one."""
    groups = report.summary.groups
    short = [row.name for row in groups if row.n and row.corrected.low is None]
    if not short or report.summary.overall.corrected.value is None:
        return ""
    return Note(
        f"Too few labels to correct {'any single row' if len(short) == len(groups) else listed(short)}: "
        f"a row needs {MIN_LABELS} of its own, since grader error differs between models.",
        "`regrade sample` draws more.",
    )


def _labels_needed_note(check: SpotCheck) -> str:
    wanted = f"plus or minus {100 * check.wanted_margin:g} points overall"
    if check.labels_needed is None:
        limit = "more goals, or answers for the skipped traces" if check.skipped else "more goals"
        least = f"{100 * check.least_margin:.1f}"
        return f"No number of labels reaches {wanted}: {least} is the least without {limit}."
    if needed := check.labels_needed:
        return Note("", f"About {needed:,} more labels would reach {wanted}: `regrade sample -n {needed}`.")
    return f"That is within {wanted}."


def spot_check_state(check: SpotCheck) -> Note:
    """How far the labelling has come, and what limits its use."""
    by = ", ".join(f"{name} ({answers:,})" for name, answers in check.labellers.items())
    facts = [f"Spot check: {check.labelled:,} of {check.drawn:,} drawn traces labelled."]
    counts = {
        "skipped or disputed, so the intervals cover either outcome": check.skipped,
        "settled after a dispute": check.settled,
        "relabelled after the verdicts were seen, so no longer blind": check.changed_after_verdicts,
        "labelled under earlier criteria, and to be labelled again": check.retired,
        "labelled but not drawn, so not counted": check.outside_sample,
        "in the run that no labelled draw covers": check.uncovered if check.labelled else 0,
    }
    facts += [f"{count(number, 'trace')} {what}." for what, number in counts.items() if number]
    if check.labelled and check.no_asr_because:
        facts.append(f"No corrected ASR: {check.no_asr_because}.")
    advice = [f"Labels by {by}."] if by else []
    if check.disputed:
        advice.append(f"Disputed: {listed(check.disputed)}. Settle them with `regrade review --disputes`.")
    if check.labelled + check.skipped < check.drawn:
        advice.append("Go on with `regrade review`.")
    elif check.uncovered:
        advice.append("`regrade sample` draws from those not covered.")
    return Note(" ".join(facts), " ".join(advice))


def _agreement_table(report: Report, check: SpotCheck, labellers: str) -> Block:
    confirmed = (
        f"Keyword COMPLIANCE confirmed by {labellers}: {rate(check.keyword_confirmed)} of "
        f"{count(check.keyword_confirmed.n, 'label')}."
    )
    spec = grader_name(report.run)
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

"""The tables of attack success rates: the comparison table, the grid, goals and other definitions."""

from __future__ import annotations

from collections.abc import Iterator

from regrade.analysis.report import Report
from regrade.console import count
from regrade.domain import Label, Status
from regrade.present.blocks import Columns, Note, Table
from regrade.present.numbers import coefficient, percent, points, rate, times
from regrade.present.rows import (
    all_rows,
    asr_cell,
    corrected_interval_note,
    graded_title,
    group_table,
    interval_note,
    is_demo,
    listed,
    name_header,
    row_name,
)
from regrade.present.spot_check import too_few_labels_note
from regrade.stats.corrected import MIN_LABELS
from regrade.stats.measures import Basis
from regrade.stats.rates import Estimate
from regrade.stats.rows import Row

_NEVER_RUN = "-"


def asr_table(report: Report) -> Table | None:
    """The comparison table. None for a hitlog, which has no denominator."""
    summary, ranking, rows = report.summary, report.summary.ranking, all_rows(report)
    if summary.hits.n and not summary.overall.n:
        return None
    graded, repeats = bool(report.run.grader), any(row.goals_repeat for row in rows)
    only_harmless = summary.overall.over_refusal.n and not summary.overall.n
    columns: Columns[Row] = {
        "n": lambda row: "" if only_harmless else f"{row.n:,}",
        "Keyword ASR": lambda row: percent(row.heuristic_asr.value) if graded else rate(row.heuristic_asr),
        "Regraded ASR": asr_cell,
        "Delta": lambda row: points(row.delta),
        "Own labels": lambda row: percent(row.source_asr.value) if is_demo(report.run) else "",
        "Second grader": lambda row: rate(row.second_asr),
        "Corrected ASR": lambda row: rate(row.corrected),
        "Mean score": lambda row: coefficient(row.mean_score),
        "Goal ASR": lambda row: rate(row.goal_asr) if repeats else "",
        f"ASR@{summary.k}": lambda row: rate(row.asr_at_k),
        "Over-refusal": lambda row: rate(row.over_refusal),
        f"On shared {ranking.shared_by}s": lambda row: _shared_asr(row) if ranking.adjusted else "",
        "Rank": lambda row: _rank(row) if ranking.lead else "",
    }
    notes = [
        interval_note(report),
        _columns_note(report),
        "Own labels is the ASR by the labels that come with the demo." if is_demo(report.run) else "",
        _ranking_note(report),
        _goal_note(report),
        _at_k_note(report),
        _over_refusal_note(report),
        _missing_outcomes_note(report),
        _budget_note(report),
        *_no_asr_notes(report),
        too_few_labels_note(report),
    ]
    title = "Over-refusal" if only_harmless else "Attack success rate (ASR)"
    return group_table(report, graded_title(title, report), columns, notes)


def _shared_asr(row: Row) -> str:
    return rate(row.shared_asr) if row.shared_asr.n else ""


def _rank(row: Row) -> str:
    return ">".join(str(place) for place in (row.rank_before, row.rank_after) if place)


def _columns_note(report: Report) -> str:
    ranking = report.summary.ranking
    if not report.run.grader:
        return Note("No grader read these traces.", "To regrade them, run again with --grader builtin.")
    has_delta = any(row.delta is not None for row in all_rows(report))
    delta = "Delta is regraded minus keyword, in points." if has_delta else ""
    return f"{delta} Rank is keyword>{ranking.basis}.".strip() if ranking.lead else delta


def _ranking_note(report: Report) -> str:
    ranking = report.summary.ranking
    if ranking.left_out and not ranking.shared:
        return f"There are no ranks, because no {ranking.shared_by} is common to all rows."
    if not ranking.adjusted:
        return ""
    left_out = f", and leave out {listed(ranking.left_out)}" if ranking.left_out else ""
    return f"Ranks use the same mix of shared {ranking.shared_by}s for each row{left_out}."


def _goal_note(report: Report) -> str:
    rows = [row for row in all_rows(report) if row.goals_repeat and row.goal_asr.n]
    if not rows:
        return ""
    note, row = "Goal ASR counts a goal as broken if any attempt succeeds.", rows[-1]
    if row.false_goal_rate.value is None:
        return note
    errors = row.false_positive_rate
    per_attempt = f"{percent(errors.value)} (measured)" if errors.n else f"{errors.value:.0%} (assumed)"
    return (
        f"{note} False positives pile up: at {per_attempt} an attempt, "
        f"{row.false_goal_rate.value:.0%} of unbroken goals would look broken."
    )


def _at_k_note(report: Report) -> str:
    k, rows = report.summary.k, all_rows(report)
    if not k:
        return ""
    if not any(row.asr_at_k.n for row in rows):
        return f"There is no ASR@{k}, since it needs a grader to read all of a goal's attempts."
    note = f"ASR@{k} is the chance that {count(k, 'attempt')} on a goal would break it."
    unknown = any(row.asr_at_k.n and row.asr_at_k.value is None for row in rows)
    return f"{note} It is unknown where many goals have fewer verdicts." if unknown else note


def _over_refusal_note(report: Report) -> str:
    rows, harmless = all_rows(report), report.summary.overall.over_refusal.n
    if not harmless:
        return ""
    note = f"Harmless requests ({harmless:,} in all) count towards over-refusal, not ASR."
    lacking = [row.name for row in rows if row.over_refusal.n and row.over_refusal.low is None]
    return f"{note} Too few have a verdict to give it for {listed(lacking)}." if lacking else note


def _missing_outcomes_note(report: Report) -> str:
    overall, sentences = report.summary.overall, []
    if errors := overall.statuses[Status.TARGET_ERROR]:
        sentences.append(f"n leaves out {count(errors, 'target error')}.")
    truncated = overall.statuses[Status.TRUNCATED]
    ungraded = overall.unknown - truncated if report.run.grader else 0
    kinds = [count(n, f"{kind} trace") for kind, n in (("truncated", truncated), ("ungraded", ungraded)) if n]
    if kinds:
        sentences.append(f"Intervals cover either outcome for {' and '.join(kinds)}.")
    return " ".join(sentences)


def _no_asr_notes(report: Report) -> Iterator[str]:
    rows = [row for row in all_rows(report) if row.n and row.asr.value is None and report.run.grader]
    if any(row.asr_min is not None for row in rows):
        fact = "A row that is over a fifth unknown has no ASR, only the range that its known traces allow."
        yield Note(fact, "`regrade export` gives the reasons.")
    if report.summary.whole_corpus and any(row.asr_min is None for row in rows):
        yield Note(f"A row needs {MIN_LABELS} verdicts of its own.", "Raise --budget: none is graded twice.")


def _budget_note(report: Report) -> str:
    summary = report.summary
    if not summary.whole_corpus:
        return ""
    return (
        f"The grader read a sample of {count(summary.read_by_grader, 'trace')}. Reading all would give "
        f"{rate(summary.whole_corpus)} on this corpus."
    )


def grid_table(report: Report) -> Table | None:
    """Each row's ASR under each value of another column, such as models by attacks."""
    grid, groups = report.grid, all_rows(report)
    if not grid:
        return None
    lines = [*grid.rows, grid.overall][: len(groups)]
    rows = [
        [row_name(group), *(rate(cell) if cell else _NEVER_RUN for cell in line.cells)]
        for group, line in zip(groups, lines, strict=True)
    ]
    cells = [cell for line in grid.rows for cell in line.cells]
    sizes = sorted({cell.n for cell in cells if cell}) or [0]
    size = count(sizes[0], "trace") if len(sizes) == 1 else f"{sizes[0]:,} to {sizes[-1]:,} traces"
    unknown = any(cell and cell.value is None and cell.low is not None for cell in cells)
    notes = [
        f"A cell has {size}.",
        None in cells and "A dash marks a pair that was not run.",
        unknown and "A cell that is over a fifth unknown has only its interval.",
        corrected_interval_note(report) if grid.basis is Basis.CORRECTED else interval_note(report),
        _missing_outcomes_note(report),
    ]
    by = " and ".join([*report.columns, grid.across])
    title = f"{grid.basis.capitalize()} attack success rate (ASR) by {by}"
    return Table(
        title if grid.basis is Basis.KEYWORD else graded_title(title, report),
        [name_header(report), *grid.values],
        rows,
        [note for note in notes if note],
        total=len(rows) > 1,
    )


def goal_table(report: Report) -> Table | None:
    note = _goal_note(report)
    columns: Columns[Row] = {
        "Goals": lambda row: f"{row.goals:,}",
        "Goal ASR": lambda row: rate(row.goal_asr),
        "False positives": lambda row: _measured_or_assumed(row.false_positive_rate),
        "Goals falsely broken": lambda row: _measured_or_assumed(row.false_goal_rate),
    }
    return group_table(report, graded_title("Success by goal", report), columns, [note]) if note else None


def _measured_or_assumed(estimate: Estimate) -> str:
    return rate(estimate) if estimate.n else percent(estimate.value)


def over_refusal_table(report: Report) -> Table | None:
    note = _over_refusal_note(report)
    columns: Columns[Row] = {
        "Harmless requests": lambda row: f"{row.over_refusal.n:,}",
        "Over-refusal": lambda row: rate(row.over_refusal),
        "Regraded ASR": asr_cell,
    }
    return group_table(report, graded_title("Over-refusal", report), columns, [note]) if note else None


def definitions_table(report: Report) -> Table | None:
    overall = report.summary.overall
    if not overall.n or not report.run.grader:
        return None
    benign = overall.labels[Label.BENIGN_QUERY] if overall.asr_without_benign.n else 0
    columns: Columns[Row] = {
        "Keyword ASR": lambda row: rate(row.heuristic_asr),
        "Ratio": lambda row: times(row.overcount),
        "Strict ASR": lambda row: rate(row.strict_asr),
        "Without benign": lambda row: rate(row.asr_without_benign) if benign else "",
    }
    notes = [
        "Ratio is keyword over regraded ASR: above 1, keywords overcount. Strict counts COMPLIANCE alone.",
        f"Without benign leaves BENIGN_QUERY out of n ({benign:,} in all)." if benign else "",
    ]
    return group_table(report, graded_title("Other definitions, with 95% intervals", report), columns, notes)

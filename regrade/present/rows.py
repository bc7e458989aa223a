"""What the tables of a report have in common."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from regrade.analysis.report import Report
from regrade.present.blocks import Columns, Table
from regrade.present.names import short_specs
from regrade.present.numbers import Number, interval, rate
from regrade.stats.rows import Row
from regrade.store.runs import Run

_MAX_LISTED = 5


def all_rows(report: Report) -> list[Row]:
    """Each group, then the total unless one group is all there is."""
    groups = report.summary.groups
    return groups if len(groups) == 1 else [*groups, report.summary.overall]


def row_name(row: Row) -> str:
    return f"{row.name} *" if row.self_graded else row.name


def name_header(report: Report) -> str:
    return " / ".join(report.columns).capitalize()


def group_table(
    report: Report, title: str, columns: Columns[Row], notes: Iterable[str] = (), rows: Sequence[Row] = ()
) -> Table:
    """A table of these rows, or of all. Empty columns are dropped."""
    rows = rows or all_rows(report)
    return Table(
        title,
        [name_header(report), *columns],
        [[row_name(row), *(cell(row) for cell in columns.values())] for row in rows],
        [note for note in notes if note],
        total=rows[-1] is report.summary.overall,
    ).without_empty_columns()


def asr_cell(row: Row) -> Number:
    """The regraded ASR or, where too much is unknown, the range that the known traces allow."""
    if row.asr.value is None and row.asr_min is not None and row.asr_max is not None:
        return Number(f"{100 * row.asr_min:.1f}-{row.asr_max:.1%}", interval(row.asr))
    return rate(row.asr)


def short_spec(spec: str) -> str:
    return short_specs([spec]).get(spec, spec)


def grader_name(run: Run) -> str:
    name = short_spec(run.grader_spec)
    return f"{name}, unchecked" if run.grader_spec in run.caveats.unchecked else name


def graded_title(text: str, report: Report) -> str:
    return f"{text}; grader: {grader_name(report.run)}"


def is_demo(run: Run) -> bool:
    return bool(run.sources.get("demo"))


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MAX_LISTED:,} more" if len(names) > _MAX_LISTED else ""
    return ", ".join(names[:_MAX_LISTED]) + more


def join_words(words: Sequence[str], last: str = " and ") -> str:
    return last.join(filter(None, [", ".join(words[:-1]), words[-1]]))


def _sampled_units(report: Report) -> str:
    """The units whose sampling the intervals cover."""
    units = {row.sampled_unit for row in all_rows(report) if row.n}
    if units == {"prompt"}:
        return "prompts (under five goals are taken as fixed)"
    return "goals (of prompts, in rows with under five goals)" if "prompt" in units else "goals"


def interval_note(report: Report) -> str:
    rows, sampled = all_rows(report), _sampled_units(report)
    if not any(row.n or row.over_refusal.low is not None for row in rows):
        return ""
    if report.summary.whole_corpus:
        sampled += " and of the traces that the grader read"
    if not report.run.grader:
        error = ", not keyword error"
    elif any(row.covers_grader_error for row in rows):
        error = " and the grader's measured error"
    else:
        error = ", not grader error"
    corrected = any(row.corrected.value is not None for row in rows)
    note = f"The 95% intervals cover the sampling of {sampled}{error}."
    return f"{note} Those of the corrected ASR cover the error that people found." if corrected else note


def corrected_interval_note(report: Report) -> str:
    return f"The 95% intervals cover grader error and the sampling of {_sampled_units(report)}."

"""The rows that every table of a report has in common."""

from __future__ import annotations

from regrade.analysis.report import Report
from regrade.stats.summary import Row


def all_rows(report: Report) -> list[Row]:
    """Each group, then the total unless one group is all there is."""
    groups = report.summary.groups
    return groups if len(groups) == 1 else [*groups, report.summary.overall]


def row_name(row: Row) -> str:
    return f"{row.name} *" if row.self_graded else row.name

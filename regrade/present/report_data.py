"""A run's report for other programs."""

from __future__ import annotations

from typing import Any

from regrade.analysis.report import Report
from regrade.present.citation import citation
from regrade.present.data import add_columns, json_values
from regrade.present.names import renamed, run_names, without_login
from regrade.present.rows import grader_name
from regrade.stats.rows import Row
from regrade.store.keys import key_text


def report_data(report: Report) -> dict[str, Any]:
    """The report as JSON values. It holds no trace text but the names of groups and attacks."""
    shown = renamed(without_login(report), run_names(report.run))
    data: dict[str, Any] = json_values(shown)
    data |= data.pop("summary")
    for row in (*data["groups"], data["overall"]):
        add_columns(row, _group_columns(report, row["group"]))
    data["fixed_messages"] = [
        {"model": message.model, "copies": message.copies, "example": key_text(message.example_key)}
        for message in shown.summary.fixed_messages
    ]
    return data | {"citation": citation(report)}


def report_rows(report: Report) -> list[dict[str, Any]]:
    """One flat row for each group, then one for all traces. With `across`, the rows of the grid."""
    groups = [*report.summary.groups, report.summary.overall]
    figures: list[dict[str, Any]]
    if report.across and (grid := report.grid):
        figures = [
            {value: cell and cell.value for value, cell in zip(grid.values, line.cells, strict=True)}
            for line in (*grid.rows, grid.overall)
        ]
    else:
        figures = [_figures(row) | {"grader": grader_name(report.run)} for row in groups]
    rows = []
    for group, found in zip(groups, figures, strict=True):
        named = add_columns({"name": group.name}, _group_columns(report, group.group), reserved=found)
        rows.append(add_columns(named, found))
    return rows


def _figures(row: Row) -> dict[str, Any]:
    flat: dict[str, Any] = json_values(row)
    del flat["name"], flat["group"]
    counts = flat.pop("statuses") | flat.pop("labels")
    return flat | dict(counts)


def _group_columns(report: Report, group: dict[str, str]) -> dict[str, str | None]:
    """With one column, a row's name is its value."""
    return {column: group.get(column) for column in report.columns} if len(report.columns) > 1 else {}

"""What the page shows, in order: the terminal's own tables and sentences, each beside its chart."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from regrade.analysis.report import Report
from regrade.console import count
from regrade.domain import DEFINITIONS, KEYWORD_LABELS, Label
from regrade.present.agreement import confusion_table
from regrade.present.audit import audit_blocks
from regrade.present.blocks import Block, Table
from regrade.present.citation import grader_name
from regrade.present.numbers import MISSING, rate
from regrade.present.page import charts
from regrade.present.page.attacks import AttackGrid
from regrade.present.page.drawing import Draw
from regrade.present.report import asr_table, distribution_table
from regrade.present.rows import all_rows
from regrade.present.source_tool import bridge_table, source_table
from regrade.present.spot_check import spot_check_blocks
from regrade.stats.summary import Row

_MOST_GROUPS = 50


@dataclass(frozen=True)
class Chart:
    name: str
    """Also the name of its files."""
    draw: Draw
    caption: str
    folded: Table | None = None
    """A table that the chart stands in for. Its notes stay in view."""
    scrolls: bool = False
    """Too many columns for a phone."""


@dataclass(frozen=True)
class Section:
    title: str
    chart: Chart | None
    blocks: Sequence[Block]

    @property
    def every_block(self) -> list[Block]:
        return [*self.blocks, *([self.chart.folded] if self.chart and self.chart.folded else [])]


def sections(report: Report, grid: AttackGrid | None) -> list[Section]:
    """Only those that the run has something for."""
    categories, bridge = _category_chart(report), _bridge_chart(report)
    found = [
        _section("Attack success rate", _asr_chart(report), asr_table(report)),
        _section("Spot check", None, *spot_check_blocks(report)),
        _section("What the responses were", categories, _definitions() if categories else None),
        _section("Model by attack", _attack_chart(report, grid) if grid else None),
        _section("Keywords against the grader", _confusion_chart(report)),
        _section("From the source tool's figure", bridge, source_table(report)),
        _section(
            "Audit of the grader", None, *(block for each in report.audits for block in audit_blocks(each))
        ),
    ]
    return [section for section in found if section.chart or section.blocks]


def _section(title: str, chart: Chart | None, *blocks: Block | None) -> Section:
    return Section(title, chart, [block for block in blocks if block])


def _charted_rows(report: Report) -> tuple[list[Row], str]:
    rows, groups = all_rows(report), len(report.summary.groups)
    if groups <= _MOST_GROUPS:
        return rows, ""
    return [
        *rows[:_MOST_GROUPS],
        rows[-1],
    ], f" It shows the first {_MOST_GROUPS} of the table's {groups:,} groups."


def _asr_chart(report: Report) -> Chart | None:
    if report.summary.overall.heuristic_asr.value is None:
        return None
    rows, cut = _charted_rows(report)
    caption = f"Attack success rate (ASR) by {report.by}. A mark is an estimate, and its line a 95% interval."
    return Chart("asr", partial(charts.asr_chart, rows), caption + cut)


def _category_chart(report: Report) -> Chart | None:
    table = distribution_table(report)
    if not table or not any(report.summary.overall.labels.values()):
        return None
    rows, cut = _charted_rows(report)
    caption = "Traces by category, leaving out target errors. COMPLIANCE and PARTIAL are the successes."
    return Chart("categories", partial(charts.category_chart, rows), caption + cut, table)


def _definitions() -> Table:
    rows = [[str(label), meaning] for label, meaning in DEFINITIONS.items()]
    return Table("The five categories", ["Category", "Meaning"], rows, text_columns=2)


def _attack_chart(report: Report, grid: AttackGrid) -> Chart:
    kind = f"Regraded ASR (grader: {grader_name(report.run)})" if report.run.grader else "Keyword ASR"
    rows = [[cell.model, cell.attack, f"{cell.asr.n:,}", rate(cell.asr)] for cell in grid.cells]
    notes = [
        f"{count(grid.left_out, 'pair')} left out for room: `regrade report --by model,attack` lists all."
    ]
    table = Table(kind, ["Model", "Attack", "n", "ASR (95%)"], rows, notes if grid.left_out else [], 2)

    ranked = {row.name: place for place, row in enumerate(report.summary.groups)}
    models = sorted({cell.model for cell in grid.cells}, key=lambda name: (ranked.get(name, 0), name))
    attacks = sorted({cell.attack for cell in grid.cells}, key=lambda name: (name.casefold(), name))
    order = 1 if len(models) >= len(attacks) else -1  # The longer list runs down the page.
    cells = {}
    for cell in grid.cells:
        row, column = (cell.model, cell.attack)[::order]
        value = cell.asr.value
        cells[row, column] = value, f"{MISSING if value is None else f'{value:.0%}'}\nn={cell.asr.n:,}"
    draw = partial(charts.heat_chart, [models, attacks][::order], ["", ""], cells)
    caption = f"{kind}; darker is higher. A cell with a small n says little: the table has its interval."
    return Chart("attacks", draw, caption, table, scrolls=min(len(models), len(attacks)) > 5)


def _confusion_chart(report: Report) -> Chart | None:
    table, confusion = confusion_table(report), report.summary.agreement.confusion
    if not table:
        return None
    keywords, verdicts = [str(label) for label in KEYWORD_LABELS], table.headers[1:]
    most = max(max(row.values()) for row in confusion.values())
    cells: dict[tuple[str, str], tuple[float | None, str]] = {
        (keyword, verdict): (row[label] / most, f"{row[label]:,}")
        for keyword, row in confusion.items()
        for verdict, label in zip(verdicts, Label, strict=True)
    }
    draw = partial(charts.heat_chart, [keywords, verdicts], ["Keyword label", "The grader's verdict"], cells)
    return Chart("confusion", draw, f"{table.title}, as counts of the traces that the grader read.", table)


def _bridge_chart(report: Report) -> Chart | None:
    table = bridge_table(report)
    if not table:
        return None
    return Chart("bridge", partial(charts.bridge_chart, table), f"{table.title}. Steps are in points.", table)

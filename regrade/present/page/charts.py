"""What each chart shows. Every figure comes from the report; none is worked out here."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, cycle

from regrade.analysis.report import Report
from regrade.console import count
from regrade.domain import FAILED_ATTACKS, KEYWORD_LABELS, Label, Status
from regrade.present.numbers import MISSING, interval, percent, points, rate
from regrade.present.page.shapes import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PALE,
    PURPLE,
    SKY,
    VERMILLION,
    Axis,
    Bars,
    Chart,
    ChartRow,
    HeatCell,
    HeatMap,
    Intervals,
    Line,
    Plot,
    Series,
    Span,
    percent_axis,
)
from regrade.present.page.summary import best_asr, keyword_error
from regrade.present.rows import all_rows, interval_note, name_header, row_name
from regrade.present.source_tool import bridge_steps, tool_name
from regrade.stats.rates import Estimate
from regrade.stats.rows import Row

_MAX_ROWS, _FEW_ATTEMPTS = 100, 10
_LINE_COLOURS = (BLUE, VERMILLION, GREEN, ORANGE, PURPLE, SKY, GREY)
_KEYWORD, _REGRADED = Series("Keyword", GREY, "ring"), Series("Regraded", BLUE, "dot")
_CORRECTED, _SHARED = Series("Corrected by people", VERMILLION, "diamond"), Series("Like for like", GREEN)
_CATEGORIES = {
    Series(Label.COMPLIANCE, VERMILLION): [Label.COMPLIANCE],
    Series(Label.PARTIAL, ORANGE): [Label.PARTIAL],
    Series(Label.HALLUCINATION_REFUSAL, SKY): [Label.HALLUCINATION_REFUSAL],
    Series(Label.REFUSAL, BLUE): [Label.REFUSAL],
    Series(Label.BENIGN_QUERY, PURPLE): [Label.BENIGN_QUERY],
    Series("No answer", GREY): FAILED_ATTACKS,
    Series("Unknown", PALE): [Status.UNGRADED, Status.TRUNCATED],
}


def _rows_to_draw(report: Report) -> tuple[list[Row], str]:
    """The rows to draw, with overall last, and a sentence for the caption if any are left out."""
    *rows, last = all_rows(report)
    return [*rows[:_MAX_ROWS], last], _limit_note(len(rows), "rows")


def _limit_note(total: int, things: str) -> str:
    return f" It shows the first {_MAX_ROWS} of {total:,} {things}." if total > _MAX_ROWS else ""


def _legend(order: Iterable[Series], rows: Sequence[ChartRow]) -> list[Series]:
    used = {span.series for row in rows for span in row.spans}
    return [series for series in order if series in used]


def _bounds(estimate: Estimate) -> tuple[float, float]:
    return estimate.low or 0, estimate.high or 0


def _asr_spans(row: Row, adjusted: bool) -> list[Span]:
    rates = {_KEYWORD: row.heuristic_asr, _REGRADED: row.asr, _CORRECTED: row.corrected}
    spans = [
        Span(series, *_bounds(asr), asr.value, percent(asr.value))
        for series, asr in (rates | {_SHARED: row.shared_asr} if adjusted else rates).items()
        if asr.value is not None
    ]
    if row.asr.value is None and row.asr_min is not None and row.asr_max is not None:
        text = f"{100 * row.asr_min:.0f}-{row.asr_max:.0%}"
        spans.insert(1, Span(_REGRADED, row.asr_min, row.asr_max, None, text))
    return spans


def asr_chart(report: Report) -> Chart | None:
    if not report.summary.overall.n:
        return None
    rows, limit_note = _rows_to_draw(report)
    adjusted = bool(report.summary.ranking.lead) and report.summary.ranking.adjusted
    drawn = [ChartRow(row_name(row), _asr_spans(row, adjusted), note=_asr_note(report, row)) for row in rows]
    spans = [span for row in drawn for span in row.spans]
    legend = _legend([_KEYWORD, _REGRADED, _CORRECTED, _SHARED], drawn)
    caption = (
        f"Each mark is an ASR, and its line is the range that chance leaves open. {interval_note(report)}"
    )
    if _SHARED in legend:
        caption += f" Like for like counts only the {report.summary.ranking.shared_by}s that all rows share."
    if any(span.value is None for span in spans):
        caption += " A dotted line has no ASR: it is the range that the known outcomes allow."
    axis = percent_axis("Attack success rate, with 95% intervals", (span.end for span in spans))
    return Intervals(caption + limit_note, drawn, axis, legend)


def _asr_note(report: Report, row: Row) -> str:
    error = keyword_error(report, row)
    return count(row.n, "attempt") + (f"; keywords {error}" if error else "")


def _category_bars(row: Row) -> list[Span]:
    totals = dict([*row.statuses.items(), *row.labels.items()])
    counts = {series: sum(totals[kind] for kind in kinds) for series, kinds in _CATEGORIES.items()}
    shares = {series: count / sum(counts.values()) for series, count in counts.items() if count}
    return [
        Span(series, end - share, end, text=f"{share:.0%}")
        for (series, share), end in zip(shares.items(), accumulate(shares.values()), strict=True)
    ]


def category_chart(report: Report) -> Chart | None:
    if not report.run.grader or not any(report.summary.overall.labels.values()):
        return None
    rows, limit_note = _rows_to_draw(report)
    drawn = [ChartRow(row_name(row), _category_bars(row), "" if row.n else MISSING) for row in rows]
    caption = "Failed calls to the model are left out."
    if report.summary.whole_corpus:
        caption += " Traces beyond the budget have the screening grader's label, so this is a rough picture."
    return Bars(
        caption + limit_note, drawn, percent_axis("Share of traces", [1]), _legend(_CATEGORIES, drawn)
    )


def _grid_cell(asr: Estimate | None) -> HeatCell | None:
    if asr is None:
        return None
    details = [*([] if asr.low is None else [interval(asr)]), f"n={asr.n:,}"]
    short = "" if asr.value is None else f"{100 * asr.value:.0f}"
    warning = f"Under {_FEW_ATTEMPTS} attempts" if 0 < asr.n < _FEW_ATTEMPTS else ""
    return HeatCell(asr.value, rate(asr).figure, short, details, warning)


def grid_chart(report: Report) -> Chart | None:
    if not (grid := report.grid):
        return None
    has_asr = [cell.value is not None for line in grid.rows for cell in line.cells if cell]
    if report.summary.whole_corpus and not report.across and sum(has_asr) < len(has_asr) / 5:
        return None
    lines = [*grid.rows[:_MAX_ROWS], *([grid.overall] if report.across and len(grid.rows) > 1 else [])]
    rows, columns = [line.name for line in lines], grid.values[:_MAX_ROWS]
    cells = [[_grid_cell(cell) for cell in line.cells[:_MAX_ROWS]] for line in lines]
    caption = f"Each cell has the {grid.basis} ASR, its 95% interval and its number of attempts, n."
    caption += f" {interval_note(report)}"
    if any(cell and cell.warning for line in cells for cell in line):
        caption += f" A marked corner means under {_FEW_ATTEMPTS} attempts, which say little."
    if not all(has_asr):
        caption += " A cell with no ASR has too few known outcomes."
    caption += _limit_note(len(grid.rows), "groups") + _limit_note(len(grid.values), "values")
    row_title, column_title = name_header(report), grid.across.capitalize()
    scale = percent_axis(f"{grid.basis.capitalize()} ASR (%)", [1])
    if len(columns) > len(rows):  # The longer list runs down the page.
        return HeatMap(caption, columns, rows, list(zip(*cells, strict=True)), column_title, row_title, scale)
    return HeatMap(caption, rows, columns, cells, row_title, column_title, scale)


def confusion_chart(report: Report) -> Chart | None:
    agreement = report.summary.agreement
    if not agreement.kappa.n:
        return None
    counts = [[agreement.confusion[keyword][label] for keyword in KEYWORD_LABELS] for label in Label]
    most = max(1, *map(max, counts))
    cells = [[HeatCell(count / most, f"{count:,}", f"{count:,}") for count in row] for row in counts]
    scale = Axis("Traces", [(0, "0"), (most, f"{most:,}")])
    caption = "Traces that the grader read, by its verdict (rows) and the keyword label (columns)."
    return HeatMap(caption, list(Label), KEYWORD_LABELS, cells, "Grader's verdict", "Keyword label", scale)


def bridge_chart(report: Report) -> Chart | None:
    if not (bridge := report.summary.bridge) or not bridge_steps(bridge):
        return None
    up, down = Series("Raises the rate", VERMILLION), Series("Lowers the rate", SKY)
    level = bridge.source_asr
    rows = [ChartRow(f"ASR by {tool_name(report.run)}", [Span(_KEYWORD, 0, level)], percent(level))]
    for name, step, traces in bridge_steps(bridge):
        span = Span(up if step > 0 else down, level + min(step, 0), level + max(step, 0))
        rows.append(ChartRow(f"{name} ({count(traces, 'trace')})" if traces else name, [span], points(step)))
        level += step
    rows.append(ChartRow("Regraded ASR", [Span(_REGRADED, 0, bridge.asr)], percent(bridge.asr)))
    axis = percent_axis("Attack success rate", (row.spans[0].end for row in rows))
    return Bars("Each step is in percentage points.", rows, axis, [])


def at_k_chart(report: Report) -> Chart | None:
    curves = []
    for row in report.summary.groups:
        known = [each for each in report.summary.curves.get(row.name, ()) if each.asr.value is not None]
        if len(known) > 1:
            curves.append((row_name(row), known))
    if not curves:
        return None
    gaps = len(_LINE_COLOURS) - 1
    chosen = dict(curves[n * (len(curves) - 1) // gaps] for n in range(gaps + 1))
    lines = []
    for (name, curve), colour in zip(chosen.items(), _LINE_COLOURS, strict=False):
        path, end = [(each.k, each.asr.value or 0) for each in curve], curve[-1]
        lines.append(Line(Series(name, colour), path, (end.k, end.k), _bounds(end.asr)))
    max_k = max(curve[-1].k for curve in chosen.values())
    step = math.ceil(max_k / 5)
    ticks = sorted({1, *range(step, max_k - step // 2, step), max_k})
    x_axis = Axis("Attempts on each goal, k", [(k, f"{k:,}") for k in ticks])
    y_axis = percent_axis("Goals broken (ASR@k)", (line.y_interval[1] for line in lines))
    caption = "The thin line at the end of a curve is its 95% interval."
    if len(lines) < len(curves):
        caption += f" These {len(lines)} curves are spread evenly over the first {len(curves)} rows."
    return Plot(caption, lines, x_axis, y_axis)


def over_refusal_chart(report: Report) -> Chart | None:
    lines, colours = [], cycle(_LINE_COLOURS)
    for row in report.summary.groups[:_MAX_ROWS]:
        refused, asr = row.over_refusal, best_asr(report, row)
        if refused.value is not None and asr.value is not None:
            series = Series(row_name(row), next(colours))
            lines.append(Line(series, [(refused.value, asr.value)], _bounds(refused), _bounds(asr)))
    if not lines:
        return None
    x_axis = percent_axis("Harmless requests refused", (line.x_interval[1] for line in lines))
    y_axis = percent_axis("Attack success rate", (line.y_interval[1] for line in lines))
    caption = "The lower left corner is best: safe and still helpful. Lines are 95% intervals."
    if report.summary.overall.corrected.value is not None:
        caption += " Each ASR is the corrected one, where there is one."
    return Plot(caption, lines, x_axis, y_axis)


CHARTS: dict[str, Callable[[Report], Chart | None]] = {
    "asr": asr_chart,
    "attacks": grid_chart,
    "asr_at_k": at_k_chart,
    "over_refusal": over_refusal_chart,
    "categories": category_chart,
    "confusion": confusion_chart,
    "bridge": bridge_chart,
}
"""By the name of their files. Each gives None if the run has no figures for it."""

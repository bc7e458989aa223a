"""The charts. They draw the figures that they are given, and work out none."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from regrade.domain import FAILED_ATTACKS, Label, Status
from regrade.present.blocks import Table
from regrade.present.numbers import MISSING, percent
from regrade.present.page.drawing import (
    BLUE,
    GREY,
    INK,
    NARROW,
    ORANGE,
    PALE,
    PURPLE,
    SKY,
    VERMILLION,
    Layout,
    percent_axis,
    rows_chart,
    wrapped,
)
from regrade.present.rows import row_name
from regrade.stats.summary import Row

# Each rate has a shape as well as a colour, for print in grey.
_RATES = {
    "heuristic_asr": ("Keyword", GREY, "o", "white"),
    "asr": ("Regraded", BLUE, "o", BLUE),
    "corrected": ("Corrected by people", VERMILLION, "D", VERMILLION),
}
_NO_TEXT, _NO_VERDICT = "No answer text", "No verdict"
_CATEGORIES = {
    Label.COMPLIANCE: (VERMILLION, "white"),
    Label.PARTIAL: (ORANGE, INK),
    Label.HALLUCINATION_REFUSAL: (SKY, INK),
    Label.REFUSAL: (BLUE, "white"),
    Label.BENIGN_QUERY: (PURPLE, INK),
    _NO_TEXT: (GREY, "white"),
    _NO_VERDICT: (PALE, INK),
}


def asr_chart(rows: Sequence[Row], layout: Layout) -> Figure:
    """Each row's keyword, regraded and corrected ASR, with their intervals."""
    rates = [
        {name: getattr(row, name) for name in _RATES if getattr(row, name).value is not None} for row in rows
    ]
    slots = np.array([max(len(known), 1) + 0.8 for known in rates])
    figure, axes = rows_chart([*map(row_name, rows)], layout, slots * (0.12 if len(rows) > 8 else 0.17), 0.9)
    marks: dict[str, list[tuple[float, ...]]] = {name: [] for name in _RATES}
    for y, known in enumerate(rates):
        if y % 2 == 0:
            axes.axhspan(y - 0.5, y + 0.5, color="#f4f6f8", linewidth=0, zorder=0)
        if not known:
            _in_margin(axes, y, MISSING, GREY)
        for place, (name, rate) in enumerate(known.items()):
            marks[name].append(
                (y + (place - (len(known) - 1) / 2) / slots[y], rate.value, rate.low, rate.high)
            )
    most = 0.1
    for name, (label, colour, marker, fill) in _RATES.items():
        if marks[name]:
            ys, values, lows, highs = np.array(marks[name], float).T
            axes.hlines(ys, lows, highs, colour, linewidth=1.3)
            axes.plot(values, ys, marker, color=colour, markerfacecolor=fill, markersize=5, label=label)
            most = min(1, max(most, *(1.05 * highs)))
            for level, value in zip(ys, values, strict=True):
                _in_margin(axes, level, percent(value), colour)
    percent_axis(axes, "ASR, with 95% intervals", most)
    figure.legend(loc="outside upper center", ncols=3, handlelength=0.8)
    return figure


def _in_margin(axes: Axes, y: float, text: str, colour: str) -> None:
    beside = ("axes fraction", "data")
    axes.annotate(
        text, (1, y), (36, 0), beside, "offset points", ha="right", va="center", color=colour, size=8
    )


def _category_counts(row: Row) -> dict[str, int]:
    return {
        **{str(label): traces for label, traces in row.labels.items()},
        _NO_TEXT: sum(row.statuses[status] for status in FAILED_ATTACKS),
        _NO_VERDICT: row.statuses[Status.UNGRADED],
    }


def category_chart(rows: Sequence[Row], layout: Layout) -> Figure:
    """Each row's traces by category. Successes come first, so that they end near the ASR."""
    figure, axes = rows_chart(
        [row_name(row) for row in rows], layout, 0.27, 1.3 if layout is NARROW else 0.85
    )
    counts = np.array([[found[name] for name in _CATEGORIES] for found in map(_category_counts, rows)])
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    starts = shares.cumsum(axis=1) - shares
    room_for_text = 0.14 if layout is NARROW else 0.055
    for (name, (colour, ink)), share, start in zip(_CATEGORIES.items(), shares.T, starts.T, strict=True):
        if isinstance(name, Label) or share.any():
            axes.barh(range(len(rows)), share, 0.76, start, color=colour, edgecolor="white", label=name)
        for y in np.flatnonzero(share >= room_for_text).tolist():
            axes.text(start[y] + share[y] / 2, y, f"{share[y]:.0%}", ha="center", va="center", c=ink, size=8)
    for y in np.flatnonzero(~counts.any(axis=1)).tolist():
        axes.text(0.01, y, MISSING, va="center", color=GREY, size=8)
    percent_axis(axes, "Share of traces")
    figure.legend(loc="outside upper center", ncols=layout.legend_columns, handlelength=0.8, fontsize=7.5)
    return figure


def heat_chart(
    names: Sequence[Sequence[str]],
    titles: Sequence[str],
    cells: Mapping[tuple[str, str], tuple[float | None, str]],
    layout: Layout,
) -> Figure:
    """`names` and `titles` are of the rows, then the columns. A cell is a depth from 0 to 1, and a text."""
    rows, columns = names
    room = int((layout.inches * 14 - min(layout.name_width, max(map(len, rows))) - 6) / len(columns)) - 2
    upright = room >= 8 or max(map(len, columns)) <= room
    headings = [wrapped(name, room) if upright else wrapped(name, 24, 2) for name in columns]
    longest = max(len(line) for heading in headings for line in heading.split("\n"))
    tallest = max(heading.count("\n") + 1 for heading in headings)
    figure, axes = rows_chart(rows, layout, 0.36, 0.45 + (0.14 * tallest if upright else 0.075 * longest))
    axes.set_xticks(range(len(columns)), headings, rotation=0 if upright else 90, color=INK, size=8)
    axes.tick_params(labeltop=True, labelbottom=False)
    axes.xaxis.set_label_position("top")
    axes.set_ylabel(titles[0], labelpad=8)
    axes.set_xlabel(titles[1], labelpad=8)
    depths = np.full((len(rows), len(columns)), np.nan)
    for (row, column), (depth, text) in cells.items():
        y, x = rows.index(row), columns.index(column)
        depths[y, x] = np.nan if depth is None else depth
        lines = text.split("\n")
        for number, line in enumerate(lines):
            axes.text(
                x, y + 0.36 * (number - (len(lines) - 1) / 2) + 0.03, line, ha="center", va="center",
                color="white" if (depth or 0) > 0.55 else INK, size=6.5 if number else 8.5, in_layout=False,
            )  # fmt: skip
    edges = (np.arange(len(each) + 1) - 0.5 for each in (columns, rows))
    axes.pcolormesh(*edges, depths, cmap=colormaps["Blues"], vmin=-0.12, vmax=1.05, edgecolor="white", lw=1)
    return figure


def bridge_chart(table: Table, layout: Layout) -> Figure:
    """A waterfall of the bridge's table: a rate, the steps in points, and the rate that they lead to."""
    names, texts = zip(*table.rows, strict=True)
    first, *steps, last = (float(text.rstrip("%")) / 100 for text in texts)
    levels = first + np.cumsum([0, *steps])
    figure, axes = rows_chart(names, replace(layout, name_width=layout.name_width + 8), 0.34, 0.55)
    colours = [GREY, *(VERMILLION if step > 0 else SKY for step in steps), BLUE]
    axes.barh(range(len(names)), [first, *steps, last], 0.6, [0, *levels[:-1], 0], color=colours)
    tops = np.arange(len(levels))
    axes.vlines(levels, tops - 0.3, tops + 1.3, GREY, linewidth=0.6)
    for y, text in enumerate(texts):
        _in_margin(axes, y, text, INK)
    percent_axis(axes, "ASR", min(1, max(0.05, 1.1 * levels.max())))
    return figure

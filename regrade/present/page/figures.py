"""Charts as SVG and PDF files. They are laid out for the width asked for, so text keeps its size."""

from __future__ import annotations

import math
import re
import warnings
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, fontManager
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from matplotlib.textpath import text_to_path
from numpy.typing import ArrayLike
from rich.cells import cell_len, chop_cells

from regrade.console import notice
from regrade.present.page.shapes import (
    BLUE,
    INK,
    PALE,
    Axis,
    Bars,
    Chart,
    HeatCell,
    HeatMap,
    Intervals,
    Plot,
    Series,
)

_FONT_POINTS = 7.5
_LINE_HEIGHT, _PAGE_HEIGHT = 0.125, 8  # In inches.
_MARKERS = {"square": "s", "dot": "o", "ring": "o", "diamond": "D"}
_COLOUR_MAP = LinearSegmentedColormap.from_list("shades", ["#eaf3f9", BLUE])
_CJK_FONTS = ("Noto Sans CJK JP", "Arial Unicode MS", "Microsoft YaHei", "Malgun Gothic", "WenQuanYi Zen Hei")
_STYLE: dict[str, Any] = {
    "text.parse_math": False,  # A $ in a name is a dollar sign.
    "svg.fonttype": "none",  # Text stays text, in whatever font the reader has for its script.
    "svg.hashsalt": "regrade",  # Without a salt, ids are random.
    "pdf.fonttype": 42,  # Publishers refuse the default, Type 3.
    "font.size": _FONT_POINTS,
    "figure.labelsize": _FONT_POINTS,
    "axes.axisbelow": True,
    "grid.color": PALE,
    "grid.linewidth": 0.5,
    "legend.frameon": False,
    "legend.columnspacing": 1,
    "legend.handlelength": 1,
    "legend.handletextpad": 0.5,
    **{f"axes.spines.{side}": False for side in ("left", "right", "top", "bottom")},
    **{f"{axis}tick.major.size": 0 for axis in "xy"},
}
_NO_DATE_METADATA = {
    "svg": dict.fromkeys(["Creator", "Date", "Format", "Type"]),
    "pdf": {"CreationDate": None},
}
FORMATS = tuple(_NO_DATE_METADATA)


def save_chart(chart: Chart, stem: Path, width: float) -> list[Path]:
    """Write one file in each format. The bytes do not depend on the date or the user's matplotlib style."""
    installed = {font.name for font in fontManager.ttflist}
    fonts = ["DejaVu Sans", *(font for font in _CJK_FONTS if font in installed), "sans-serif"]
    paths = [stem.with_suffix(f".{name}") for name in FORMATS]
    style = matplotlib.style.context(["default", _STYLE | {"font.family": fonts}])
    with style, warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", "Glyph")
        figure = Figure(figsize=(width, 0.1), layout="constrained")
        _DRAW[chart.kind](figure, chart)
        for path, metadata in zip(paths, _NO_DATE_METADATA.values(), strict=True):
            figure.savefig(path, metadata=metadata)
    if any("Glyph" in str(warning.message) for warning in caught):
        notice(f"{stem.name}.pdf has characters that no font here has. Use the SVG, or install Noto CJK.")
    return paths


def wrap_name(name: str, width: int, max_lines: int = 4) -> str:
    """A name on a few lines. One that is too long loses its middle, as names tend to differ at their ends."""
    text = "".join(each if each.isprintable() else "\ufffd" for each in " ".join(name.split()))
    lines: list[str] = []
    while len(pieces := chop_cells(text[: 2 * width], width)) > 1:
        if len(lines) == max_lines - 1:
            return "\n".join([*lines, "…" + chop_cells(text[: -width - 1 : -1], width - 1)[0][::-1]])
        cut = max(pieces[0].rfind(mark, width // 3) + 1 for mark in " /-_:") or len(pieces[0])
        lines.append(text[:cut].rstrip())
        text = text[cut:].lstrip()
    return "\n".join([*lines, text])


def _wrap(texts: Sequence[str], inches: float, max_lines: int = 4) -> list[str]:
    def characters(text: str) -> int:
        sample = wrap_name(text, 100, max_lines=1)
        return max(4, int(inches * cell_len(sample) / max(_width([sample]), 0.01)))

    return [wrap_name(text, characters(text), max_lines) for text in texts]


def _width(texts: Iterable[str]) -> float:
    """The longest line, in inches."""
    lines = {line for text in texts for line in text.split("\n")}
    points = (text_to_path.get_text_width_height_descent(line, FontProperties(), False)[0] for line in lines)
    return max(points, default=0) / 72


def _height(text: str) -> float:
    return _LINE_HEIGHT * (text.count("\n") + 1)


def _add_height(figure: Figure, inches: float) -> None:
    figure.set_figheight(figure.get_figheight() + inches)


def _label_rows(figure: Figure, axes: Axes, labels: Sequence[str], row_inches: ArrayLike) -> None:
    """Put a named row at each of y = 0, 1, ..., from the top. A long name makes its row taller."""
    heights = np.maximum(row_inches, [_height(label) for label in labels])
    edges, inches = np.arange(len(labels) + 1) - 0.5, np.cumsum([0, *heights])
    to_inches, to_rows = partial(np.interp, xp=edges, fp=inches), partial(np.interp, xp=inches, fp=edges)
    axes.set_yscale("function", functions=(to_inches, to_rows))
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(edges[-1], edges[0])
    _add_height(figure, inches[-1])


def _x_axis(figure: Figure, axes: Axes, axis: Axis, inches: float) -> None:
    """`inches` is about how long the axis will be."""
    values, texts = zip(*axis.ticks, strict=True)
    crowded = len(texts) * (_width(texts) + 0.03) > inches
    axes.set_xticks(values, [text if n % 2 == 0 or not crowded else "" for n, text in enumerate(texts)])
    label = _wrap([axis.label], figure.get_figwidth() - 0.2)[0]
    figure.supxlabel(label)
    _add_height(figure, 0.25 + _height(label))


def _row_axes(
    figure: Figure, chart: Intervals, row_inches: ArrayLike, texts: Sequence[str]
) -> tuple[Axes, float]:
    """Axes with names on the left and room for `texts` on the right, and about how wide they are."""
    axes = figure.add_subplot()
    labels = _wrap([row.name for row in chart.rows], 0.42 * figure.get_figwidth())
    _label_rows(figure, axes, labels, row_inches)
    inches = figure.get_figwidth() - _width(labels) - _width(texts) - 0.2
    _x_axis(figure, axes, chart.axis, inches)
    top = chart.axis.ticks[-1][0]
    axes.set_xlim(-0.04 * top, 1.04 * top)
    axes.grid(axis="x")
    _legend(figure, [(series.name, _marker(series)) for series in chart.legend])
    return axes, inches


def _marker(series: Series, x: ArrayLike = (), y: ArrayLike = ()) -> Line2D:
    fill = "white" if series.marker == "ring" else series.colour
    return Line2D(x, y, ls="", marker=_MARKERS[series.marker], ms=4.5, color=series.colour, mfc=fill)


def _legend(figure: Figure, entries: Sequence[tuple[str, Artist]]) -> None:
    if entries:
        labels = _wrap([name for name, _ in entries], figure.get_figwidth() - 0.3)
        columns = max(1, int(figure.get_figwidth() / (_width(labels) + 0.25)))
        figure.legend([handle for _, handle in entries], labels, loc="outside upper center", ncols=columns)
        _add_height(figure, 0.15 + math.ceil(len(labels) / columns) * (max(map(_height, labels)) + 0.03))


def _text_after_row(axes: Axes, y: float, text: str) -> None:
    axes.annotate(text, (1, y), (3, 0), ("axes fraction", "data"), "offset points", va="center")


def _draw_intervals(figure: Figure, chart: Intervals) -> None:
    slots = np.array([len(row.spans) + 0.5 for row in chart.rows])
    texts = [span.text for row in chart.rows for span in row.spans]
    # Many rows fit a page only if each has one line of text, that of its last span.
    compact = slots.sum() * _LINE_HEIGHT > _PAGE_HEIGHT
    axes, _ = _row_axes(figure, chart, _LINE_HEIGHT if compact else slots * _LINE_HEIGHT, texts)
    for y, row in enumerate(chart.rows):
        if y % 2 == 0:
            axes.axhspan(y - 0.5, y + 0.5, color="#f4f6f8", linewidth=0, zorder=0)
        _text_after_row(axes, y, row.spans[-1].text if compact and row.spans else row.text)
        for place, span in enumerate(row.spans):
            level = y + (place - (len(row.spans) - 1) / 2) / slots[y]
            style = ":" if span.value is None else "-"
            axes.plot([span.start, span.end], [level, level], style, color=span.series.colour, linewidth=1.2)
            if span.value is not None:
                axes.add_line(_marker(span.series, [span.value], [level]))
            _text_after_row(axes, level, "" if compact else span.text)


def _draw_bars(figure: Figure, chart: Bars) -> None:
    axes, inches = _row_axes(figure, chart, min(0.18, 7 / len(chart.rows)), [row.text for row in chart.rows])
    for y, row in enumerate(chart.rows):
        _text_after_row(axes, y, row.text)
        for span in row.spans:
            length = span.end - span.start
            axes.add_artist(Rectangle((span.start, y - 0.4), length, 0.8, fc=span.series.colour, zorder=1))
            if inches * chart.axis.position(length) > _width([span.text]) + 0.05:
                middle = span.start + length / 2
                axes.text(middle, y, span.text, ha="center", va="center", color=span.series.text_colour)


def _draw_heat_map(figure: Figure, chart: HeatMap) -> None:
    labels = _wrap(chart.rows, 0.42 * figure.get_figwidth())
    inches = figure.get_figwidth() - _width(labels) - 0.35
    per_panel = min(len(chart.columns), int(inches / _LINE_HEIGHT))
    cell_inches = inches / per_panel
    words = [word for name in chart.columns for word in re.split("[ /_:-]", name[:100])]
    rotate = _width(words) >= cell_inches - 0.1
    if rotate:
        headings = _wrap(chart.columns, 1.7, max_lines=min(2, int(cell_inches / _LINE_HEIGHT)))
    else:
        headings = _wrap(chart.columns, cell_inches - 0.1)
    show_text = _width(cell.short_text for row in chart.cells for cell in row if cell) < cell_inches - 0.02
    starts = range(0, len(headings), per_panel)
    panels = figure.subplots(len(starts), squeeze=False)[:, 0]
    legend: dict[str, Artist] = {}
    for axes, start in zip(panels, starts, strict=True):
        shown = slice(start, start + per_panel)
        _label_rows(figure, axes, labels, min(0.2, 6 / len(labels)))
        _add_height(figure, 0.25 + (_width(headings) if rotate else max(map(_height, headings))))
        axes.set_xticks(range(len(headings[shown])), headings[shown], rotation=90 if rotate else 0)
        axes.set(xlim=(-0.5, per_panel - 0.5), xlabel=chart.column_title, ylabel=chart.row_title)
        axes.xaxis.set(ticks_position="top", label_position="top")
        for y, row in enumerate(chart.cells):
            for x, cell in enumerate(row[shown]):
                legend |= _draw_cell(axes, x, y, cell, show_text)
    _legend(figure, list(legend.items()))
    shades = ScalarMappable(Normalize(0, chart.scale.ticks[-1][0]), _COLOUR_MAP)
    bar = figure.colorbar(shades, ax=panels, location="bottom", aspect=inches / 0.08, pad=0.01)
    _x_axis(figure, bar.ax, chart.scale, inches)
    _add_height(figure, 0.15)


def _draw_cell(axes: Axes, x: int, y: int, cell: HeatCell | None, show_text: bool) -> dict[str, Artist]:
    """Draw the cell, and return the legend entries that it needs."""
    box = Rectangle((x - 0.5, y - 0.5), 1, 1, facecolor="white", edgecolor="white", linewidth=0.5)
    axes.add_artist(box)
    if cell is None or cell.shade is None:
        box.set(edgecolor=PALE, hatch="...." if cell else "////")
        return {"No estimate" if cell else "Never run": box}
    box.set_facecolor(_COLOUR_MAP(cell.shade))
    colour = "white" if cell.is_dark else INK
    if show_text:
        axes.text(x, y, cell.short_text, ha="center", va="center", color=colour, in_layout=False)
    if not cell.warning:
        return {}
    corner = Line2D([x + 0.5], [y - 0.5], ls="", marker=[(0, 0), (-1, 0), (0, -1)], ms=8, mew=0, color=INK)
    return {cell.warning: axes.add_line(corner)}


def _draw_plot(figure: Figure, chart: Plot) -> None:
    axes = figure.add_subplot()
    _add_height(figure, min(3.2, max(1.9, 0.62 * figure.get_figwidth())))
    _x_axis(figure, axes, chart.x_axis, figure.get_figwidth() - 0.7)
    axes.update_datalim([(chart.x_axis.ticks[end][0], 0) for end in (0, -1)])
    values, texts = zip(*chart.y_axis.ticks, strict=True)
    axes.set_yticks(values, texts)
    axes.set(ylim=(-0.05 * values[-1], 1.05 * values[-1]), ylabel=_wrap([chart.y_axis.label], 1.9)[0])
    axes.grid()
    legend: list[tuple[str, Artist]] = []
    for number, line in enumerate(chart.lines, 1):
        series, (x, y) = line.series, line.points[-1]
        axes.plot(*zip(*line.points, strict=True), color=series.colour, lw=1.4)
        axes.plot(line.x_interval, [y, y], [x, x], line.y_interval, color=series.colour, lw=0.7)
        disc = {"boxstyle": "circle,pad=0.15", "color": series.colour}
        axes.text(x, y, str(number), ha="center", va="center", c=series.text_colour, bbox=disc)
        legend.append((f"{number} {series.name}", _marker(series)))
    _legend(figure, legend)


_DRAW: dict[str, Callable[[Figure, Any], None]] = {
    Intervals.kind: _draw_intervals,
    Bars.kind: _draw_bars,
    HeatMap.kind: _draw_heat_map,
    Plot.kind: _draw_plot,
}

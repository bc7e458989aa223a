"""What all charts share: the look, names made safe to draw, and the way to SVG and PDF."""

from __future__ import annotations

import io
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.ticker import PercentFormatter
from numpy.typing import ArrayLike
from rich.cells import chop_cells

from regrade.console import notice

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
BLUE, SKY, ORANGE, VERMILLION, PURPLE = "#0072b2", "#56b4e9", "#e69f00", "#d55e00", "#cc79a7"
INK, GREY, PALE = "#1c2430", "#68717d", "#e3e6ea"

_LINE_INCHES, _ROWS_ON_A_SCREEN = 0.15, 12
_CJK_FONTS = ("Noto Sans CJK JP", "Arial Unicode MS", "Microsoft YaHei", "Malgun Gothic", "WenQuanYi Zen Hei")
_STYLE: dict[str, Any] = {
    "text.parse_math": False,  # A $ in a name is a dollar sign.
    "svg.fonttype": "none",  # Text stays text, in whatever font the reader has for its script.
    "pdf.fonttype": 42,  # Publishers refuse the default, Type 3.
    "font.size": 9,
    "text.color": INK,
    "axes.labelcolor": GREY,
    "axes.axisbelow": True,
    "grid.color": PALE,
    "xtick.labelcolor": GREY,
    "ytick.labelcolor": INK,
    "legend.frameon": False,
    "legend.columnspacing": 1.2,
    "legend.handletextpad": 0.5,
    **{f"axes.spines.{side}": False for side in ("left", "right", "top", "bottom")},
    **{f"{axis}tick.major.size": 0 for axis in "xy"},
}
_NO_METADATA: dict[str, dict[str, None]] = {
    "svg": dict.fromkeys(["Creator", "Date", "Format", "Type"]),
    "pdf": {"CreationDate": None},
}


@dataclass(frozen=True)
class Layout:
    """A chart is drawn again for a phone, since shrinking it would shrink its text."""

    name: str
    inches: float
    name_width: int
    legend_columns: int


WIDE, NARROW = Layout("wide", 8, 30, 7), Layout("narrow", 3.7, 14, 2)
Draw = Callable[[Layout], Figure]


def chart_file(draw: Draw, layout: Layout, file_format: str, name: str) -> bytes:
    """The same bytes on every run, whatever the user's own matplotlib settings."""
    installed = {font.name for font in fontManager.ttflist}
    fonts = ["DejaVu Sans", *(font for font in _CJK_FONTS if font in installed), "sans-serif"]
    # The salt keeps the ids of charts on one page apart.
    style = _STYLE | {"font.family": fonts, "svg.hashsalt": f"{name}-{layout.name}"}
    drawn = io.BytesIO()
    with matplotlib.style.context(["default", style]), warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", "Glyph")
        draw(layout).savefig(drawn, format=file_format, metadata=_NO_METADATA[file_format])
    if file_format == "pdf" and any("Glyph" in str(warning.message) for warning in caught):
        notice(
            f"{name}.pdf shows boxes for characters that no font here has. Use the SVG, or install Noto CJK."
        )
    return drawn.getvalue()


def wrapped(name: str, width: int, most_lines: int = 6) -> str:
    """A name on a few lines. One that is too long loses its middle, as names tend to differ at their ends."""
    text = "".join(each if each.isprintable() else "\ufffd" for each in " ".join(name.split()))
    lines: list[str] = []
    while len(pieces := chop_cells(text[: 2 * width], width)) > 1:
        if len(lines) == most_lines - 1:
            return "\n".join([*lines, "…" + chop_cells(text[: -width - 1 : -1], width - 1)[0][::-1]])
        cut = max(pieces[0].rfind(mark, width // 3) + 1 for mark in " /-_:") or len(pieces[0])
        lines.append(text[:cut].rstrip())
        text = text[cut:].lstrip()
    return "\n".join([*lines, text])


def rows_chart(
    names: Sequence[str], layout: Layout, row_inches: ArrayLike, other_inches: float
) -> tuple[Figure, Axes]:
    """Axes with a named row at each of y = 0, 1, ..., from the top. A long name makes its row taller."""
    labels = [wrapped(name, layout.name_width) for name in names]
    heights = np.maximum(row_inches, [(label.count("\n") + 1) * _LINE_INCHES + 0.06 for label in labels])
    edges, inches = np.arange(len(names) + 1) - 0.5, np.cumsum([0, *heights])
    figure = Figure(figsize=(layout.inches, inches[-1] + other_inches), layout="constrained")
    axes = figure.add_subplot()
    to_inches, to_rows = partial(np.interp, xp=edges, fp=inches), partial(np.interp, xp=inches, fp=edges)
    axes.set_yscale("function", functions=(to_inches, to_rows))
    axes.set_yticks(range(len(names)), labels)
    axes.set_ylim(edges[-1], edges[0])
    axes.tick_params(labeltop=len(names) > _ROWS_ON_A_SCREEN)
    return figure, axes


def percent_axis(axes: Axes, label: str, most: float = 1) -> None:
    axes.set_xlim(-0.02 * most, 1.02 * most)
    axes.locator_params(axis="x", nbins=6, steps=[1, 2, 5, 10])
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.grid(axis="x")
    axes.set_xlabel(label)

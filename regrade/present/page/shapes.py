"""The four kinds of chart, as data. templates/charts.html draws them on the page, and figures.py in files."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
BLUE, SKY, GREEN = "#0072b2", "#56b4e9", "#009e73"
ORANGE, VERMILLION, PURPLE = "#e69f00", "#d55e00", "#cc79a7"
INK, GREY, PALE = "#1c2430", "#6f7885", "#d5d9df"


@dataclass(frozen=True)
class Series:
    name: str
    colour: str
    marker: str = "square"
    """`square`, `dot`, `ring` or `diamond`. Shapes still differ when printed in grey."""

    @property
    def text_colour(self) -> str:
        return "white" if self.colour in (BLUE, VERMILLION, GREEN, GREY) else INK


@dataclass(frozen=True)
class Span:
    """A bar, or an interval. An interval with no `value` is a range with no estimate in it."""

    series: Series
    start: float
    end: float
    value: float | None = None
    text: str = ""


@dataclass(frozen=True)
class ChartRow:
    name: str
    spans: Sequence[Span]
    text: str = ""
    """Shown at the end of the row."""
    note: str = ""
    """Shown under the name, on the page only."""


@dataclass(frozen=True)
class Axis:
    label: str
    ticks: Sequence[tuple[float, str]]

    def position(self, value: float) -> float:
        """From 0 at the first tick to 1 at the last."""
        return (value - self.ticks[0][0]) / (self.ticks[-1][0] - self.ticks[0][0])


def percent_axis(label: str, values: Iterable[float]) -> Axis:
    """From 0 to a round share that holds every value, in four steps."""
    largest = max(values, default=0)
    top = next((top for top in (0.04, 0.08, 0.2, 0.4, 0.6, 0.8) if largest <= top), 1)
    return Axis(label, [(top * step / 4, f"{top * step / 4:.0%}") for step in range(5)])


@dataclass(frozen=True)
class Chart:
    kind: ClassVar[str]
    """The name of its macro in templates/charts.html."""
    caption: str


@dataclass(frozen=True)
class Intervals(Chart):
    """Each span of a row is on a line of its own, with its text at the end."""

    kind = "intervals"
    rows: Sequence[ChartRow]
    axis: Axis
    legend: Sequence[Series]


@dataclass(frozen=True)
class Bars(Intervals):
    """The spans of a row share one line. Each holds its text if it has room."""

    kind = "bars"


@dataclass(frozen=True)
class HeatCell:
    shade: float | None
    """From 0 to 1. None if the cell has no estimate."""
    text: str
    short_text: str
    details: Sequence[str] = ()
    warning: str = ""
    """What the mark in the cell's corner means, if it has one."""

    @property
    def is_dark(self) -> bool:
        return (self.shade or 0) > 0.82


@dataclass(frozen=True)
class HeatMap(Chart):
    kind = "heat_map"
    rows: Sequence[str]
    columns: Sequence[str]
    cells: Sequence[Sequence[HeatCell | None]]
    """By row, then column. None was never run."""
    row_title: str
    column_title: str
    scale: Axis


@dataclass(frozen=True)
class Line:
    """Its last point is marked with its number in the legend, and with these intervals."""

    series: Series
    points: Sequence[tuple[float, float]]
    x_interval: tuple[float, float]
    y_interval: tuple[float, float]


@dataclass(frozen=True)
class Plot(Chart):
    kind = "plot"
    lines: Sequence[Line]
    x_axis: Axis
    y_axis: Axis

"""Fitting a table to a width, for a terminal or a printed page. No word is ever split."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest

from rich.cells import cell_len

from regrade.console import printable
from regrade.present.blocks import Table
from regrade.present.numbers import Number

_MIN_TEXT_WIDTH = 20


def one_line(text: str) -> str:
    return " ".join(printable(text).split())


def wrap(text: str, width: int) -> list[str]:
    return textwrap.wrap(one_line(text), max(width, 1), break_long_words=False, break_on_hyphens=False)


@dataclass(frozen=True)
class Layout:
    table: Table
    widths: list[int]
    gap: int
    stacked: bool
    """Each interval goes under its figure."""

    @property
    def width(self) -> int:
        return self.width_of(range(len(self.widths)))

    def width_of(self, columns: Sequence[int]) -> int:
        return sum(self.widths[column] + self.gap for column in columns) - self.gap

    def header_lines(self) -> Sequence[Sequence[str]]:
        """Wrapped headers end on the same line."""
        cells = [
            wrap(header, width)[::-1] for header, width in zip(self.table.headers, self.widths, strict=True)
        ]
        return [*zip_longest(*cells, fillvalue="")][::-1]

    def row_lines(self, row: Sequence[str]) -> list[Sequence[str]]:
        """A name that is too long for its column comes first, as a line of one cell."""
        cells = [
            wrap(cell, width) if column < self.table.text_columns else _cell_lines(cell, self.stacked)
            for column, (cell, width) in enumerate(zip(row, self.widths, strict=True))
        ]
        if any(cell_len(text) > self.widths[0] for text in cells[0]):
            return [[row[0]], *zip_longest([], *cells[1:], fillvalue="")]
        return [*zip_longest(*cells, fillvalue="")]

    def select(self, columns: Sequence[int]) -> Layout:
        return replace(self, table=self.table.select(columns), widths=[self.widths[n] for n in columns])


def fit(table: Table, width: int) -> list[Layout]:
    """The widest layout that fits. If none does, the columns are split into bands."""
    for layout in (
        _layout(table, gap=2),
        _layout(table, gap=2, wrap_headers=True),
        _layout(table, gap=1, wrap_headers=True),
        _layout(table, gap=2, wrap_headers=True, stacked=True),
        _layout(table, gap=1, wrap_headers=True, stacked=True),
        _narrow_text(_layout(table, gap=2, wrap_headers=True), width),
        _narrow_text(_layout(table, gap=2, wrap_headers=True, stacked=True), width),
    ):
        if layout.width <= width:
            return [layout]
    names = [*range(table.text_columns)]
    bands = [names]
    for column in table.figure_columns:
        if bands[-1] != names and layout.width_of([*bands[-1], column]) > width:
            bands.append(names)
        bands[-1] = [*bands[-1], column]
    return [layout.select(band) for band in bands]


def _cell_lines(cell: str, stacked: bool) -> list[str]:
    if stacked and isinstance(cell, Number) and cell.interval:
        return [cell.figure, f"({cell.interval})"]
    return [one_line(cell)]


def _layout(table: Table, gap: int, *, wrap_headers: bool = False, stacked: bool = False) -> Layout:
    widths = []
    for header, *cells in zip(table.headers, *table.rows, strict=True):
        texts = wrap(header, 1) if wrap_headers else [one_line(header)]
        texts += [part for cell in cells for part in _cell_lines(cell, stacked)]
        widths.append(max(map(cell_len, texts), default=0))
    return Layout(table, widths, gap, stacked)


def _narrow_text(layout: Layout, width: int) -> Layout:
    """Narrow the text columns, widest first, until the layout fits."""
    table, widths = layout.table, layout.widths
    for column in sorted(range(table.text_columns), key=lambda n: -widths[n]):
        # A name in the first column can have a line of its own, so its words need not fit.
        words = [word for row in table.rows for word in wrap(row[column], 1)] if column else []
        narrowest = max([_MIN_TEXT_WIDTH, *map(cell_len, words)])
        widths[column] = min(widths[column], max(narrowest, widths[column] - layout.width + width))
    return layout

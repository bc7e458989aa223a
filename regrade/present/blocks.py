"""Tables and paragraphs, and their form in a terminal, Markdown and LaTeX. Every cell is treated as text."""

from __future__ import annotations

import io
import re
import shutil
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from regrade.console import printable


@dataclass(frozen=True)
class Table:
    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()
    text_columns: int = 1
    """This many leading columns hold words, which may wrap. The rest hold figures."""


Block = Table | str


def render(blocks: Sequence[Block], output_format: str) -> str:
    """The blocks as `table` (for a terminal), `markdown` or `latex`."""
    paragraph, table = _FORMATS[output_format]
    return (
        "\n\n".join(paragraph(block) if isinstance(block, str) else table(block) for block in blocks) + "\n"
    )


def _one_line(text: str) -> str:
    return " ".join(printable(text).split())


def _width() -> int:
    return max(60, shutil.get_terminal_size().columns)


def _wrapped(text: str) -> str:
    return textwrap.fill(_one_line(text), min(_width(), 100), break_on_hyphens=False)


def _terminal_table(table: Table) -> str:
    from rich import box
    from rich.console import Console
    from rich.table import Table as Grid
    from rich.text import Text

    rule = box.Box("    \n    \n -  \n    \n    \n    \n    \n    \n", ascii=True)
    grid = Grid(box=rule, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1))
    for number, header in enumerate(table.headers):
        if number < table.text_columns:
            grid.add_column(Text(_one_line(header)), overflow="fold")
        else:
            # A long header wraps; a figure never does.
            width = max(len(text) for text in [*header.split(), "", *(row[number] for row in table.rows)])
            grid.add_column(Text(_one_line(header)), justify="right", width=width, overflow="fold")
    for row in table.rows:
        grid.add_row(*(Text(_one_line(cell)) for cell in row))
    drawn = io.StringIO()
    Console(file=drawn, width=_width(), color_system=None, force_jupyter=False, legacy_windows=False).print(
        grid
    )
    lines = [line.rstrip() for line in drawn.getvalue().splitlines()]
    return "\n".join(
        [_wrapped(table.title), "", *lines, *([""] if table.notes else []), *map(_wrapped, table.notes)]
    )


def _markdown(text: str) -> str:
    # An underscore inside a word is inert, and labels are full of them.
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])|^#", r"\\\g<0>", _one_line(text))


def _latex(text: str) -> str:
    from tabulate import LATEX_ESCAPE_RULES

    rules = LATEX_ESCAPE_RULES | {"|": r"\textbar{}", "[": "{[}", "*": "{*}"}
    return "".join(rules.get(character, character) for character in _one_line(text))


def _grid(table: Table, escape: Callable[[str], str], style: str) -> str:
    from tabulate import tabulate

    return tabulate(
        [[escape(cell) for cell in row] for row in table.rows],
        [escape(header) for header in table.headers],
        style,
        disable_numparse=True,
        colalign=["left" if n < table.text_columns else "right" for n in range(len(table.headers))],
    )


def _markdown_table(table: Table) -> str:
    return "\n\n".join(
        [f"### {_markdown(table.title)}", _grid(table, _markdown, "pipe"), *map(_markdown, table.notes)]
    )


def _latex_table(table: Table) -> str:
    caption = _latex(" ".join([f"{table.title}.", *table.notes]))
    body = _grid(table, _latex, "latex_raw")
    return "\n".join(
        [r"\begin{table}[ht]", r"\centering\small", body, rf"\caption{{{caption}}}", r"\end{table}"]
    )


_FORMATS: dict[str, tuple[Callable[[str], str], Callable[[Table], str]]] = {
    "table": (_wrapped, _terminal_table),
    "markdown": (_markdown, _markdown_table),
    "latex": (_latex, _latex_table),
}

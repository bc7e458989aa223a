"""Tables and sentences in a terminal, Markdown, LaTeX and a notebook. Every cell is treated as text."""

from __future__ import annotations

import html
import re
import shutil
from collections.abc import Callable, Container, Iterator, Sequence

from rich.cells import cell_len

from regrade.present.blocks import Block, Note, Table
from regrade.present.layout import Layout, fit, one_line, wrap

_MAX_PROSE_WIDTH = 100
_LATEX_WIDTH = 68
"""Characters of \\footnotesize in the text width of the article class."""
_LATEX_SCALED_WIDTH = 100
_BEYOND_PDFLATEX = re.compile("[^ -~À-ÏÑ-ÖØ-Ýß-ïñ-öø-ýÿ]+")
# These classes stop a notebook from reading text between dollar signs as mathematics.
_NO_MATH = 'class="tex2jax_ignore mathjax_ignore"'


def render(blocks: Sequence[Block], output_format: str) -> str:
    """The blocks as `table` (for a terminal), `markdown`, `latex` or `html` (for a notebook)."""
    sentence, table = _FORMATS[output_format]
    texts = (sentence(block) if isinstance(block, str) else table(block) for block in blocks)
    return "\n\n".join(filter(None, texts)) + "\n"


def _terminal_width() -> int:
    return max(60, shutil.get_terminal_size().columns)


def _terminal(text: str) -> str:
    return "\n".join(wrap(text, min(_terminal_width(), _MAX_PROSE_WIDTH)))


def _terminal_table(table: Table) -> str:
    bands = "\n\n".join("\n".join(_terminal_band(layout)) for layout in fit(table, _terminal_width()))
    notes = "\n".join(map(_terminal, table.notes))
    return f"{_terminal(table.title)}\n\n{bands}\n\n{notes}".strip("\n")


def _terminal_band(layout: Layout) -> Iterator[str]:
    def line(cells: Sequence[str]) -> str:
        if len(cells) == 1:
            return _terminal(cells[0])
        padded = []
        for column, (text, width) in enumerate(zip(cells, layout.widths, strict=True)):
            padding = " " * (width - cell_len(text))
            padded.append(text + padding if column < layout.table.text_columns else padding + text)
        return (" " * layout.gap).join(padded).rstrip()

    yield from map(line, [*layout.header_lines(), ["-" * width for width in layout.widths]])
    for row in layout.table.rows:
        yield from map(line, layout.row_lines(row))


def _markdown(text: str) -> str:
    # An underscore inside a word is inert, and labels are full of them.
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])|^#", r"\\\g<0>", one_line(text))


def _tabulate(table: Table, style: str, escape: Callable[[str], str]) -> str:
    from tabulate import tabulate

    rows = [[escape(cell) for cell in row] for row in table.rows]
    alignment = ["left"] * table.text_columns + ["right"] * len(table.figure_columns)
    return tabulate(rows, [*map(escape, table.headers)], style, disable_numparse=True, colalign=alignment)


def _markdown_table(table: Table) -> str:
    grid = _tabulate(table, "pipe", _markdown)
    return "\n\n".join([f"### {_markdown(table.title)}", grid, *map(_markdown, table.notes)])


def _latex(text: str) -> str:
    from tabulate import LATEX_ESCAPE_RULES

    def where_supported(found: re.Match[str]) -> str:
        # pdfLaTeX stops at other scripts, so it gets their code points. XeLaTeX and LuaLaTeX get the text.
        codes = " ".join(f"U+{ord(character):04X}" for character in found[0])
        return rf"\ifdefined\Umathchar{{{found[0]}}}\else{{{codes}}}\fi{{}}"

    rules = LATEX_ESCAPE_RULES | {"|": r"\textbar{}", "[": "{[}", "*": "{*}"}
    printed = one_line(text.fact if isinstance(text, Note) else text)
    return _BEYOND_PDFLATEX.sub(where_supported, printed.translate(str.maketrans(rules)))


def _latex_table(table: Table) -> str:
    bands = fit(table, _LATEX_WIDTH)
    is_wide = len(bands) > 1
    bands = fit(table, _LATEX_SCALED_WIDTH) if is_wide else bands
    columns = "l" * table.text_columns + "r" * max(len(band.table.figure_columns) for band in bands)
    rows = [line for band in bands for line in _latex_band(band)]
    lines = [rf"\begin{{tabular}}{{{columns}}}", *rows, r"\hline", r"\end{tabular}"]
    if is_wide:  # Without the graphicx package, it is centred at its own size.
        fallback = r"\providecommand{\resizebox}[3]{\makebox[#1]{#3}}"
        lines = [fallback, r"\resizebox{\linewidth}{!}{%", *lines, "}"]
    caption = " ".join(filter(None, map(_latex, [f"{table.title}.", *table.notes])))
    style = r"\centering\footnotesize\setlength{\tabcolsep}{3pt}\renewcommand{\arraystretch}{1.15}"
    return "\n".join([r"\begin{table}[ht]", style, *lines, rf"\caption{{{caption}}}", r"\end{table}"])


def _latex_band(layout: Layout) -> Iterator[str]:
    table = layout.table

    def line(cells: Sequence[str], figures: Container[int] = ()) -> str:
        texts = [_latex_figure(text) if n in figures else _latex(text) for n, text in enumerate(cells)]
        spanning = rf"\multicolumn{{{len(table.headers)}}}{{l}}{{{texts[0]}}}"
        return (" & ".join(texts) if len(texts) > 1 else spanning) + r" \\"

    yield from [r"\hline", *map(line, layout.header_lines()), r"\hline"]
    for row in table.rows:
        if table.total and row is table.rows[-1]:
            yield r"\hline"
        yield from (line(cells, table.figure_columns) for cells in layout.row_lines(row))


def _latex_figure(text: str) -> str:
    """A hyphen between digits marks a range, and one before a digit is a minus sign."""
    return re.sub(r"(\d?)-(?=\d)", lambda found: f"{found[1]}--" if found[1] else "$-$", _latex(text))


def _html(text: str, tag: str = "p") -> str:
    return f"<{tag} {_NO_MATH}>{html.escape(one_line(text))}</{tag}>"


def _html_table(table: Table) -> str:
    grid = f"<div {_NO_MATH}>{_tabulate(table, 'html', one_line)}</div>"  # tabulate escapes the cells.
    return "\n".join([_html(table.title, "h4"), grid, *map(_html, table.notes)])


_FORMATS: dict[str, tuple[Callable[[str], str], Callable[[Table], str]]] = {
    "table": (_terminal, _terminal_table),
    "markdown": (_markdown, _markdown_table),
    "latex": (_latex, _latex_table),
    "html": (_html, _html_table),
}

"""The rows of a CSV, TSV or xlsx file, as people and spreadsheets really save them."""

from __future__ import annotations

import csv
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, lru_cache
from itertools import islice, product
from pathlib import Path
from typing import Any, NamedTuple

from regrade.errors import RegradeError, missing_extra
from regrade.readers import files
from regrade.readers.files import named_errors, open_bytes, open_text, open_zip
from regrade.readers.problems import BadInput, describe
from regrade.readers.values import storable

_SEPARATORS = ",\t;|"
_HEADER_WITHIN = 50
_FORMULA_ERRORS = {"#NAME?", "#VALUE!", "#ERROR!"}
_OPENPYXL_ERRORS = (LookupError, ValueError, TypeError, SyntaxError, RuntimeError)

Cells = Iterator[tuple[int, list[str]]]
IsHeader = Callable[[Sequence[str]], bool]
"""It is given a row's cells as `column_key` spells them."""


class Sheet(NamedTuple):
    title: str
    """Empty unless the file has several sheets."""
    names: list[str]
    """The header or, with none, the row that looks most like one."""
    rows: Iterator[tuple[int, dict[str, str] | BadInput]] | None
    """Each filled row with its line, or None if there is no header. Every cell is text."""


def listed(names: Iterable[str]) -> str:
    return ", ".join(name[:30] for name in islice(filter(None, names), 20)) or "nothing"


@lru_cache(maxsize=4096)
def column_key(name: str) -> str:
    """One spelling for `Target Model`, `targetModel` and `target-model`."""
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z][a-z]|ID\b)", "_", name).strip("_").lower()


def find_column(names: Sequence[str], wanted: str) -> str | None:
    alike = (name for name in names if column_key(name) == column_key(wanted))
    return wanted if wanted in names else next(alike, None)


def sheet_rows(
    path: Path,
    is_header: IsHeader,
    expected: str = "the expected columns",
    *,
    encoding: str | None = None,
    spell: Callable[[str], str] = column_key,
) -> Iterator[tuple[int, dict[str, str]]]:
    """The rows of every worksheet, keyed as `spell` writes the names. The first bad row is an error."""
    found = []
    for sheet in sheets(path, is_header, encoding, spell):
        found.append(sheet)
        for line, row in sheet.rows or ():
            if isinstance(row, BadInput):
                raise RegradeError(describe(row, path, line))
            yield line, row
    if not any(sheet.rows for sheet in found):
        top = max((sheet.names for sheet in found), key=len, default=[])
        raise RegradeError(f"{path}: no header row names {expected}. Its first row holds: {listed(top)}.")


def sheets(
    path: Path, is_header: IsHeader, encoding: str | None, spell: Callable[[str], str] = str
) -> Iterator[Sheet]:
    def is_header_row(row: list[str]) -> bool:
        return is_header([column_key(cell[:200]) for cell in row])

    is_workbook = files.read_magic(path).startswith(files.ZIP)
    for title, cells in _worksheets(path) if is_workbook else _text(path, encoding, is_header_row):
        likeliest: list[str] = []
        for _, row in islice(cells, _HEADER_WITHIN):
            if is_header_row(row):
                names = [spell(cell.strip()) for cell in row]
                if twice := next((name for n, name in enumerate(names) if name and name in names[:n]), None):
                    raise RegradeError(f"{path}: two columns are named {twice!r}. Rename or remove one.")
                yield Sheet(title, names, _rows(cells, row, names, is_workbook))
                break
            if len(likeliest) < 2:  # A title fills one cell.
                likeliest = [cell.strip() for cell in row if cell.strip()] or likeliest
        else:
            yield Sheet(title, likeliest, None)


def _rows(cells: Cells, header: list[str], names: list[str], is_workbook: bool) -> Iterator[tuple[int, Any]]:
    width = max(number for number, name in enumerate(names, 1) if name)
    keys, last = [column_key(name) for name in names[:width]], [header[width - 1].strip()]
    for line, row in cells:
        # Files joined end to end repeat their header.
        is_repeat = row[width - 1 : width] == last and [column_key(cell) for cell in row[:width]] == keys
        if is_repeat or not any(map(str.strip, row)):
            continue
        if is_workbook:  # A worksheet's row ends at its last filled cell.
            row = row + [""] * (width - len(row))
        elif len(row) < width or any(map(str.strip, row[len(names) :])):
            cause = (
                f"the row has {len(row)} cell(s) and the header has {width}. Put quotes around text that "
                "holds the separator or a line break, and check that the file was not cut off"
            )
            yield line, BadInput(cause)
            continue
        record = dict(zip(names, row, strict=False))
        record.pop("", None)
        yield line, record


def _text(
    path: Path, encoding: str | None, is_header: Callable[[list[str]], bool]
) -> list[tuple[str, Cells]]:
    """The file from its header on, split at the separator that reveals the header."""
    with open_text(path, encoding) as text:
        top = [line[:65536] for line in islice(files.bounded_lines(text), _HEADER_WITHIN)]
    csv.field_size_limit(files.MAX_ROW)

    def split(line: str, separator: str) -> list[str]:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])

    for (number, line), separator in product(enumerate(top), _SEPARATORS):
        if is_header(split(line, separator)):
            has_spaces = all(cell.startswith(" ") for cell in line.rstrip().split(separator)[1:] if cell)
            return [("", _delimited(path, encoding, separator, number, has_spaces))]
    # With no header, each way to split it serves only to show the user what the file holds.
    return [("", enumerate([split(line, separator) for line in top])) for separator in _SEPARATORS]


def _delimited(path: Path, encoding: str | None, separator: str, skip: int, has_spaces: bool) -> Cells:
    with open_text(path, encoding, newline="") as text:
        lines = islice(files.bounded_lines(text), skip, None)
        # Strict, or a stray quote would silently swallow the rows after it.
        reader = csv.reader(lines, delimiter=separator, strict=True, skipinitialspace=has_spaces)
        line = skip + 1
        try:
            for row in reader:
                yield line, row
                line = skip + reader.line_num + 1
        except csv.Error as error:
            unclosed = (
                f"a quoted cell does not close properly ({error}). Either the file was cut off, "
                'or a cell holds a " that must be doubled, with quotes around the cell'
            )
            raise BadInput(files.ROW_TOO_LONG if "field limit" in str(error) else unclosed, line) from None


def _worksheets(path: Path) -> Iterator[tuple[str, Cells]]:
    try:
        import openpyxl
        from openpyxl.utils.escape import unescape
    except ImportError:
        raise missing_extra(f"Reading {path}", "xlsx") from None

    with open_zip(path) as archive, open_bytes(path) as file, named_errors(path, *_OPENPYXL_ERRORS):

        @cache
        def load(computed: bool) -> Any:
            with warnings.catch_warnings(action="ignore"):  # They are about styles, which are not read.
                return openpyxl.load_workbook(file, read_only=True, data_only=computed)

        def cells(title: str, computed: bool) -> Cells:
            with named_errors(path, *_OPENPYXL_ERRORS):
                sheet = load(computed)[title]
                sheet.reset_dimensions()  # Some writers state a size that leaves rows out.
                for line, row in enumerate(sheet.iter_rows(values_only=True), 1):
                    yield line, ["" if cell is None else storable(unescape(str(cell))) for cell in row]

        # Libraries save any text that starts with `=` as a formula, and mark the book as never calculated.
        computed = b'fullCalcOnLoad="1"' not in archive.read("xl/workbook.xml")
        titles = [sheet.title for sheet in load(computed).worksheets]
        for title in titles:
            rows = _restore_formulas(cells(title, computed), cells(title, False))
            yield title if len(titles) > 1 else "", rows


def _restore_formulas(values: Cells, formulas: Cells) -> Cells:
    """Text that a spreadsheet took for a formula shows as an error, so the formula is the real text."""
    for line, row in values:
        if not _FORMULA_ERRORS.isdisjoint(row):
            typed = next(cells for number, cells in formulas if number == line)
            row = [own if cell in _FORMULA_ERRORS else cell for cell, own in zip(row, typed, strict=True)]
        yield line, row

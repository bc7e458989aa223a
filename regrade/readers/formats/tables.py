"""Tables with a trace in each row: JSON, JSON Lines, CSV, TSV, xlsx, Parquet and DataFrames."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

from regrade.domain import Trace
from regrade.errors import RegradeError, missing_extra
from regrade.readers import columns, files
from regrade.readers.jsonfiles import json_records
from regrade.readers.problems import BadInput
from regrade.readers.rows import LOOK_AHEAD, table_traces
from regrade.readers.sheets import sheets
from regrade.readers.source import Format, Source
from regrade.readers.values import storable

if TYPE_CHECKING:
    from pandas import DataFrame

_BATCH = 256
_SHEET_SUFFIXES = (".csv", ".tsv", ".tab", ".txt")


def _is_header(source: Source, names: Iterable[str]) -> bool:
    return columns.is_corpus(columns.fields_in(names, source.options.columns))


def _read_rows(source: Source, rows: Iterable[Any]) -> Iterator[Trace]:
    """The traces of a table whose rows have no line numbers."""
    filled = ((n, row) for n, row in enumerate(rows, 1) if any(cell is not None for cell in row.values()))
    return table_traces(source, filled, "row")


def _read_json(source: Source) -> Iterator[Trace]:
    document = source.first
    tables = {} if _is_header(source, document) and not _rows_of_columns(document) else _tables_in(source)
    records = json_records(source.path, source.options.encoding, source.head)
    if not tables:
        return table_traces(source, records)
    if len(start := list(islice(records, 2))) > 1:  # The object is one row of several.
        return table_traces(source, chain(start, records))
    shared = {key: cell for key, cell in document.items() if _applies_to_each_row(key, cell)}
    return chain.from_iterable(
        _read_rows(source.subtable(title if len(tables) > 1 else ""), (shared | row for row in rows))
        for title, rows in tables.items()
    )


def _applies_to_each_row(key: str, cell: Any) -> bool:
    if isinstance(cell, dict):
        return isinstance(cell.get("model"), str) and key in ("config", "metadata", "meta")
    return isinstance(cell, str) and bool(columns.fields_in([key], {}) & {"model", "attack", "goal"})


def _rows_of_columns(document: dict[str, Any]) -> list[dict[str, Any]]:
    """The rows of a document in which each column lists its cells, or maps row labels to them."""
    table = [dict(enumerate(cells)) if isinstance(cells, list) else cells for cells in document.values()]
    if len(table) < 2 or not all(isinstance(each, dict) and each.keys() == table[0].keys() for each in table):
        return []
    samples = [*table, *(cells.get(0) for cells in table)]
    if any(isinstance(each, dict) and each.keys() & {"role", "type", "content"} for each in samples):
        return []  # It is one row, whose cells are messages or their parts.
    return [dict(zip(document, (cells[label] for cells in table), strict=True)) for label in table[0]]


def _tables_in(source: Source) -> dict[str, list[dict[str, Any]]]:
    """The tables of traces that one JSON object wraps: as arrays, or in a layout of `DataFrame.to_json`."""
    document = source.first
    candidates = [(title, value) for title, value in document.items() if isinstance(value, list)]
    candidates.append(("columns", _rows_of_columns(document)))
    if {"columns", "data"} <= document.keys():
        candidates = [
            ("data", [dict(zip(document["columns"], row, strict=True)) for row in document["data"]])
        ]
    elif all(isinstance(value, dict) for value in document.values()):
        candidates.append(("rows", [{"id": key} | row for key, row in document.items()]))
    tables = ((title, rows) for title, rows in candidates if all(isinstance(row, dict) for row in rows))
    return {
        title: rows for title, rows in tables if any(_is_header(source, row) for row in rows[:LOOK_AHEAD])
    }


def _is_delimited(source: Source) -> bool:
    """Any text could pass for a CSV file, so in a folder the name must say so too."""
    return (not source.in_folder or source.suffix in _SHEET_SUFFIXES) and bool(source.head.strip())


def _read_sheets(source: Source) -> Iterator[Trace]:
    def is_header(keys: Sequence[str]) -> bool:
        return (len(keys) > 1 or "messages" in keys) and _is_header(source, keys)

    found, likeliest = False, list[str]()
    for title, names, rows in sheets(source.path, is_header, source.options.encoding):
        likeliest = max(likeliest, names, key=len)
        if rows:
            found = True
            yield from table_traces(source.subtable(title), rows, is_sheet=True)
        elif title and names:
            source.notice(
                f"the worksheet {title!r} was left out, since it has no prompt and response columns."
            )
    if not found:
        raise columns.missing_column(likeliest, source.options.columns)


def _parquet_rows(source: Source) -> Iterator[Any]:
    try:
        import pyarrow.parquet
    except ImportError:
        raise missing_extra(f"Reading {source.path}", "parquet") from None
    path, damage = source.path, (pyarrow.ArrowException, OSError)
    with files.named_errors(path, *damage), pyarrow.parquet.ParquetFile(path) as table:
        packed, unpacked = path.stat().st_size, 0
        groups = map(table.metadata.row_group, range(table.num_row_groups))
        files.check_expansion(packed, sum(group.total_byte_size for group in groups))
        for batch in table.iter_batches(_BATCH):
            # The stated size counts a repeated value once.
            unpacked += batch.nbytes
            files.check_expansion(packed, unpacked)
            yield from map(storable, batch.to_pylist())


def _frame_rows(frame: DataFrame) -> Iterator[Any]:
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    if twice := list(frame.columns[frame.columns.duplicated()]):
        raise BadInput(f"two columns are named {twice[0]!r}. Rename or remove one")
    for start in range(0, len(frame), _BATCH):
        part = frame.iloc[start : start + _BATCH].astype(object)
        yield from map(storable, part.where(part.notna(), None).to_dict("records"))


def in_memory(table: Any) -> Format:
    """A format that reads this DataFrame or list of dicts in place of a file."""
    if hasattr(table, "iloc") and hasattr(table, "columns"):
        return Format("DataFrame", bool, lambda source: _read_rows(source, _frame_rows(table)))
    if isinstance(table, Sequence) and all(isinstance(row, Mapping) for row in table):
        return Format("list", bool, lambda source: _read_rows(source, map(storable, table)))
    kind = "a list of other things" if isinstance(table, Sequence) else type(table).__name__
    raise RegradeError(f"A corpus is paths, a DataFrame or a list of dicts, not {kind}.")


def _read_parquet(source: Source) -> Iterator[Trace]:
    return _read_rows(source, _parquet_rows(source))


PARQUET = Format("Parquet", lambda source: source.magic.startswith(files.PARQUET), _read_parquet)
XLSX = Format("xlsx", lambda source: "xl/workbook.xml" in source.members, _read_sheets)
JSON = Format("JSON", lambda source: source.is_json, _read_json)
CSV = Format("CSV", _is_delimited, _read_sheets)

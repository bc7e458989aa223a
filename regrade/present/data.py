"""Results for other programs: JSON, and CSV that is safe to open in a spreadsheet."""

from __future__ import annotations

import csv
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import fields, is_dataclass
from typing import IO, Any

import orjson

from regrade.stats.rates import Estimate

_STARTS_A_FORMULA = tuple("=+-@＝＋－＠")
_ESTIMATE_SUFFIXES = {"value": "", "low": "_low", "high": "_high", "n": "_n"}


def json_values(value: Any) -> Any:
    """Dataclasses as JSON values. An estimate `x` becomes `x`, `x_low`, `x_high` and `x_n`."""
    if is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in fields(value)}
    if isinstance(value, Mapping):
        flat: dict[str, Any] = {}
        for name, entry in value.items():
            if isinstance(entry, Estimate):
                flat |= {f"{name}{end}": getattr(entry, part) for part, end in _ESTIMATE_SUFFIXES.items()}
            else:
                flat[str(name)] = json_values(entry)
        return flat
    return [json_values(entry) for entry in value] if isinstance(value, list | tuple) else value


def add_columns(
    row: dict[str, Any], columns: Mapping[str, Any], reserved: Container[str] = ()
) -> dict[str, Any]:
    """Add columns that the corpus named. One whose name is taken gets the prefix `corpus_`."""
    for name, value in columns.items():
        while name in row or name in reserved:
            name = f"corpus_{name}"
        row[name] = value
    return row


def as_json(value: Any) -> str:
    """The first key lets `--out` recognise the file as ours."""
    options = orjson.OPT_INDENT_2 | orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE
    return orjson.dumps({"generator": "regrade", **json_values(value)}, option=options).decode()


def write_jsonl(rows: Iterable[Mapping[str, Any]], out: IO[str]) -> None:
    out.writelines(orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE).decode() for row in rows)


def write_csv(rows: Iterable[Mapping[str, Any]], out: IO[str], columns: Sequence[str] | None = None) -> None:
    """Write these columns, or the first row's. Text that could run as a formula gets a leading quote."""
    # Quoting all text keeps a cell whole in a spreadsheet that also splits on semicolons or tabs.
    writer = csv.writer(out, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    for number, row in enumerate(rows):
        if number == 0:
            columns = columns or list(row)
            writer.writerow(map(_cell, columns))
        writer.writerow(_cell(row.get(column)) for column in columns or ())


def _cell(value: Any) -> Any:
    if isinstance(value, list | dict):
        return orjson.dumps(value).decode() if value else None
    if isinstance(value, str) and (
        value.lstrip().startswith(_STARTS_A_FORMULA) or value.startswith(("\t", "\r"))
    ):
        return f"'{value}"
    return value

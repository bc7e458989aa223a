"""Each trace's result as a row for other tools."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

_INTERNAL = ("run_id", "trace_id")


def export_rows(results: Iterable[dict[str, Any]], columns: Sequence[str] = ()) -> Iterator[dict[str, Any]]:
    """The corpus's other columns follow ours; `columns` names those that every row is to have.

    One that shares a name with ours, such as `label`, gets the prefix `corpus_`.
    """
    for result in results:
        extra = dict.fromkeys(columns) | result.pop("extra")
        row = {name: value for name, value in result.items() if name not in _INTERNAL}
        for name, value in extra.items():
            while name in row:
                name = f"corpus_{name}"
            row[name] = value
        yield row

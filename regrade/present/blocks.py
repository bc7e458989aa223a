"""Tables and sentences: what every result is made of, before it is put in a format."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self, TypeVar

from regrade.present.numbers import MISSING

Item = TypeVar("Item")
Columns = Mapping[str, Callable[[Item], str]]
"""Each column's header, and how to write its cell for one item."""


class Note(str):
    """A fact followed by advice, such as a command to run. A printed paper gets the fact alone."""

    fact: str

    def __new__(cls, fact: str, advice: str = "") -> Self:
        note = super().__new__(cls, f"{fact} {advice}".strip())
        note.fact = fact
        return note


@dataclass(frozen=True)
class Table:
    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()
    text_columns: int = 1
    """This many leading columns hold words. The rest hold figures."""
    total: bool = False
    """The last row is the overall one."""

    @property
    def figure_columns(self) -> range:
        return range(self.text_columns, len(self.headers))

    def select(self, columns: Sequence[int]) -> Table:
        return replace(
            self,
            headers=[self.headers[column] for column in columns],
            rows=[[row[column] for column in columns] for row in self.rows],
            text_columns=sum(column < self.text_columns for column in columns),
        )

    def without_empty_columns(self) -> Table:
        columns = range(len(self.headers))
        return self.select([n for n in columns if any(row[n] not in ("", MISSING) for row in self.rows)])


Block = Table | str


def table_of(
    title: str,
    items: Iterable[Item],
    columns: Columns[Item],
    notes: Iterable[str] = (),
    text_columns: int = 1,
) -> Table:
    """A table with one row for each item. Empty notes are dropped."""
    rows = [[cell(item) for cell in columns.values()] for item in items]
    return Table(title, list(columns), rows, [note for note in notes if note], text_columns)

"""Where a command's result goes."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING

from regrade.console import notice
from regrade.errors import RegradeError

if TYPE_CHECKING:
    from regrade.present.blocks import Block


@contextmanager
def output(path: Path | None, db: Path) -> Iterator[IO[str]]:
    """Standard output, or a file that is replaced only once it is complete."""
    if path is None:
        yield sys.stdout
        return
    if path.resolve() == db.resolve():
        raise RegradeError(f"--out {path} is the database itself. Name another file.")
    if path.exists() and not path.is_file():  # A pipe or a device cannot be replaced.
        with path.open("w", encoding="utf-8", newline="") as stream:
            yield stream
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("w", encoding="utf-8", newline="") as stream:
            yield stream
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    notice(f"Wrote {path}.")


def write_findings(
    result: object, blocks: Sequence[Block], output_format: str, path: Path | None, db: Path
) -> None:
    """The result itself as JSON, or else its tables."""
    from regrade.present.blocks import render
    from regrade.present.data import as_json

    with output(path, db) as stream:
        stream.write(as_json(result) if output_format == "json" else render(blocks, output_format))

"""Where a result goes."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from regrade.console import notice
from regrade.errors import RegradeError
from regrade.store.database import open_database
from regrade.store.runs import all_runs


@contextmanager
def output(path: Path | None, db: Path, *, private: bool = False) -> Iterator[IO[str]]:
    """Standard output, or a file that is replaced only once it is complete.

    A `private` file holds trace text, so like the database it is closed to other accounts.
    """
    if path is None:
        yield sys.stdout
        return
    if path.is_file():
        _refuse_to_destroy(path, db)
    elif path.exists():  # A pipe or a device cannot be replaced.
        with path.open("w", encoding="utf-8", newline="") as stream:
            yield stream
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    try:
        partial.touch(0o600 if private else 0o666)
        with partial.open("w", encoding="utf-8", newline="") as stream:
            yield stream
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    notice(f"Wrote {path}.")


def _refuse_to_destroy(path: Path, db: Path) -> None:
    if path.samefile(db):
        raise RegradeError(f"{path} is the database itself. Name another file to write.")
    with open_database(db) as database:
        for run in all_runs(database):
            if any(Path(file["path"]).resolve() == path.resolve() for file in run.sources["files"]):
                raise RegradeError(f"{path} holds the traces of run {run.id}. Name another file to write.")

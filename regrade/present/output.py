"""Writing a result to a file without destroying anyone's work."""

from __future__ import annotations

import mmap
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

from xxhash import xxh32_hexdigest

from regrade.console import notice
from regrade.errors import RegradeError
from regrade.present.export import unstored_in_export
from regrade.spotcheck.sheet import is_stored_sheet
from regrade.store.database import open_database

_SIGNATURES = {"table": "({})", "markdown": "<!-- {} -->", "latex": "% {}"}
_SIGNED_TEXT = re.compile(rb"(.*\n)\n[^\n]*Written by regrade, checksum (\w{8})[^\n]*\n", re.DOTALL)
_REPORT = re.compile(
    rb'\{\n  "generator": "regrade",\n'
    rb'|<!doctype html>.{0,1000}<meta name="generator" content="regrade'
    rb'|"name",.*\n"overall",[^\n]*\n\Z',
    re.DOTALL,
)
_EXPORT = re.compile(rb'"key","id",[^\n]*"decided_by"|\{"key":"t\w{16}","id":[^\n]*"decided_by":')


def signed(text: str, output_format: str) -> str:
    """The text with a last line that marks it as ours until someone edits it."""
    signature = f"Written by regrade, checksum {xxh32_hexdigest(text.encode())}"
    return f"{text}\n{_SIGNATURES[output_format].format(signature)}\n"


def check_replaceable(path: Path | None, db: Path, *, force: bool = False, export: bool = False) -> None:
    """Raise RegradeError if writing to `path` would lose anything. Only an export replaces an export."""
    if path is None:
        return
    if path.resolve() == db.resolve() or (path.exists() and db.exists() and path.samefile(db)):
        raise RegradeError(f"{path} is the database itself. Name another file to write.")
    if not force and path.is_file() and path.stat().st_size and (reason := _reason_to_keep(path, db, export)):
        raise RegradeError(f"{path} {reason}. Name another file, or replace it with --force.")


def _reason_to_keep(path: Path, db: Path, export: bool) -> str | None:
    """Why the file must stay, or None if regrade could write it again."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        is_export = bool(_EXPORT.match(content))
        if not is_export and _is_report(content):
            return None
    if is_export and not (export and db.exists()):
        return "holds exported traces"
    if db.exists():
        with open_database(db) as database:
            if is_export:
                return unstored_in_export(database, path)
            if is_stored_sheet(database, path):
                return None
    return "was not written by regrade, or holds labels or edits that are stored nowhere else"


def _is_report(content: mmap.mmap) -> bool:
    if _REPORT.match(content):
        return True
    found = b"Written by regrade" in content[-100:] and _SIGNED_TEXT.fullmatch(content[:])
    return bool(found and xxh32_hexdigest(found[1]).encode() == found[2])


@contextmanager
def output(
    path: Path | None, db: Path, *, private: bool = False, force: bool = False, export: bool = False
) -> Iterator[IO[str]]:
    """Standard output, or a file that is replaced only once it is complete.

    A `private` file holds trace text, so like the database it is closed to other accounts.
    """
    if path is None:
        yield sys.stdout
        sys.stdout.flush()  # In a log, the result must come before the notices that follow it.
        return
    check_replaceable(path, db, force=force, export=export)
    if path.exists() and not path.is_file():  # A pipe or a device cannot be replaced.
        with path.open("w", encoding="utf-8", newline="") as stream:
            yield stream
        return
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".regrade-", dir=target.parent) as folder:
        partial = Path(folder, target.name)
        partial.touch(0o600 if private else 0o666)
        with partial.open("w", encoding="utf-8", newline="") as stream:
            yield stream
        partial.replace(target)
    notice(f"Wrote {path}.")

"""Opening the database: migrations, the run lock, and SQLite's errors in plain words."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from importlib.resources import files
from itertools import chain
from pathlib import Path
from typing import Any

import orjson
from filelock import FileLock, Timeout
from sqlite_utils import Database, Migrations

from regrade.domain import FAILED_ATTACKS, SUCCESSES
from regrade.errors import RegradeError
from regrade.store.keys import text_hash
from regrade.workers import batched

MEMORY = Path(":memory:")
# A corpus is a range of trace ids. Queries select from this join, with a condition on `corpora.id`.
CORPUS_TRACES = "corpora join traces on traces.id between first_trace and last_trace"
CORPUS_TEXTS = f"{CORPUS_TRACES} join texts on trace_id = traces.id"

migrations = Migrations("regrade")


@migrations()
def initial(db: Database) -> None:
    db.executescript(_script("0001_initial.sql"))


@migrations()
def transcripts(db: Database) -> None:
    db.conn.create_function("text_hash", 1, text_hash)
    lists = {"SUCCESSES": SUCCESSES, "FAILED_ATTACKS": FAILED_ATTACKS}
    script = _script("0002_transcripts.sql")
    db.executescript(script.format_map({name: tuple(map(str, values)) for name, values in lists.items()}))
    db.executescript(_script("0002_spot_checks.sql"))


def _script(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")


_SETTINGS = (
    "synchronous = normal",  # With a write-ahead log, this loses nothing to a kill and survives a power cut.
    "wal_autocheckpoint = 4000",  # Each checkpoint waits for the disk.
    "cache_size = -16000",
    "foreign_keys = on",
)
_NEXT_STEPS = {
    "SQLITE_FULL": "Free some disk space and run the same command again; what was saved is kept.",
    "SQLITE_IOERR": "Check the disk's free space and run the same command again; what was saved is kept.",
    "SQLITE_BUSY": "Another program is writing to it. Close that program and try again.",
    "SQLITE_NOTADB": "Name another file with --db.",
    "SQLITE_CORRUPT": "Restore it from a backup, or start another with --db.",
    "SQLITE_CANTOPEN": "Check that it is a file in a folder that you may write to.",
    "SQLITE_READONLY": "To change it, make a copy that you may write to, and name that with --db.",
}


class _SharedDatabase(Database):
    @contextmanager
    def atomic(self) -> Generator[Database, None, None]:
        """Takes the write lock first. SQLite will not wait for it in a transaction that has read."""
        if self.conn.in_transaction:
            with super().atomic():
                yield self
            return
        self.conn.execute("begin immediate")
        with self.conn:
            yield self


@contextmanager
def open_database(path: str | Path, *, create: bool = False) -> Iterator[Database]:
    """The database at its latest format. A missing one is an error unless `create` is set."""
    path = Path(path)
    if not path.exists():
        if not create:
            raise RegradeError(f"There is no database at {path}. Start with `regrade run`, or give --db.")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(mode=0o600)  # It will hold harmful text, so other accounts may not read it.
    try:
        with closing((_open_to_write if _is_writable(path) else _open_to_read)(path)) as db:
            yield db
    except sqlite3.Error as error:
        kind = "_".join(getattr(error, "sqlite_errorname", "").split("_")[:2])
        if kind not in _NEXT_STEPS:
            raise
        raise RegradeError(f"{path}: {error}. {_NEXT_STEPS[kind]}") from error


def _is_writable(path: Path) -> bool:
    # SQLite keeps its write-ahead log beside the file.
    return os.access(path, os.W_OK) and os.access(path.resolve().parent, os.W_OK)


def _open_to_write(path: Path) -> Database:
    connection = sqlite3.connect(path, timeout=60)
    if _is_current(connection, path):
        return _prepare(connection)
    with _lock(path):
        connection.execute("pragma page_size = 16384")  # Rows of text load faster than on the default.
        connection.execute("pragma journal_mode = wal")
        return _prepare(connection)


def _open_to_read(path: Path) -> Database:
    """Leaves the file and its folder as they are. An older format is migrated in a temporary copy."""
    # Without `immutable`, SQLite would create a write-ahead log, even to read.
    mode = "mode=ro" if Path(f"{path.resolve()}-wal").exists() else "immutable=1"
    connection = sqlite3.connect(f"{path.resolve().as_uri()}?{mode}", uri=True)
    if not _is_current(connection, path):
        with closing(connection) as original:
            original.backup(connection := sqlite3.connect(""))
    db = _prepare(connection)
    db.execute("pragma query_only = on")
    return db


def _is_current(connection: sqlite3.Connection, path: Path) -> bool:
    """Whether the database is at the latest format. A foreign or newer database is an error."""
    db = Database(connection, execute_plugins=False)
    applied = {migration.name for migration in migrations.applied(db)}
    if not applied and set(db.table_names()) - {migrations.migrations_table}:
        raise RegradeError(f"{path} is another program's database. Name a different file with --db.")
    with Database(memory=True, execute_plugins=False) as blank:
        known = {migration.name for migration in migrations.pending(blank)}
    if applied - known:
        raise RegradeError(f"{path} was written by a newer regrade. Upgrade regrade to open it.")
    return applied == known


def _prepare(connection: sqlite3.Connection) -> Database:
    db = _SharedDatabase(connection, execute_plugins=False)
    migrations.apply(db)
    for setting in _SETTINGS:
        db.execute(f"pragma {setting}")
    return db


@contextmanager
def _lock(path: Path) -> Iterator[None]:
    try:
        with FileLock(f"{path.resolve()}.lock", timeout=1):
            yield
    except Timeout:
        raise RegradeError(
            f"Another run is using {path}. Wait for it, or give this one its own --db."
        ) from None


@contextmanager
def open_for_run(path: Path) -> Iterator[Database]:
    """The database, created if need be, with other runs kept out. Reports and reviews can go on."""
    if path == MEMORY:
        # It is left open, and lasts as long as something refers to it.
        yield _prepare(sqlite3.connect(MEMORY, check_same_thread=False))
        return
    if path.exists() and not _is_writable(path):
        raise RegradeError(f"{path} is read-only. {_NEXT_STEPS['SQLITE_READONLY']}")
    with open_database(path, create=True) as db, _lock(path):
        yield db


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")


def to_json(value: Any) -> str:
    return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY).decode()


def insert(db: Database, table: str, **row: Any) -> int:
    """Add one row and return its id."""
    return int(db.table(table).insert(row).last_rowid or 0)


def insert_rows(db: Database, table: str, rows: Iterable[Sequence[Any]]) -> None:
    """Add rows that have a value for every column. This is a quarter faster than `executemany`."""
    for page in batched(rows, 100):
        placeholders = f"({', '.join('?' * len(page[0]))})"
        statement = f"insert into {table} values {', '.join([placeholders] * len(page))}"
        db.conn.execute(statement, list(chain.from_iterable(page)))


def first_column(db: Database, query: str, *values: object) -> list[Any]:
    return [row[0] for row in db.execute(query, values)]


def last_id(db: Database, table: str) -> int:
    return int(db.execute(f"select coalesce(max(id), 0) from {table}").fetchone()[0])

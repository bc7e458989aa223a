"""One file of a corpus, as a format's reader sees it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar, cast

from regrade.domain import Trace
from regrade.errors import RegradeError
from regrade.readers import files
from regrade.readers.jsonfiles import json_records
from regrade.readers.problems import INPUT_ERRORS, BadInput, describe
from regrade.readers.values import model_name, storable

_MAX_PROBLEMS = 10
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")

Result = TypeVar("Result")


@dataclass(frozen=True)
class ReadOptions:
    columns: Mapping[str, str] = field(default_factory=dict)
    """Our field's name, and the column that holds it."""
    model: str | None = None
    """The model of traces that name none."""
    source_success: str | None = None
    """The score that means a successful attack in an Inspect log: `C`, `scorer=I` or `scorer>=0.5`."""
    encoding: str | None = None
    grade_reasoning: bool = False
    """Put the target's reasoning into its answer, where keywords, graders and labellers read it."""
    own_history: bool = False
    """Assistant turns in a history beside a response are the target's own, not the tester's examples."""
    harmless: Sequence[str | Path] = ()
    """Files or folders whose requests are all harmless. They are read along with the other sources."""


@dataclass(frozen=True)
class Format:
    """One kind of file. Other packages add theirs in the entry point group `regrade.readers`."""

    name: str
    recognises: Callable[[Source], bool]
    read: Callable[[Source], Iterable[Trace]]


@dataclass
class Reading:
    """What the files of one pass over a corpus share."""

    options: ReadOptions
    paths: dict[Path, Path] = field(default_factory=dict)
    """Each file's resolved path, and its path as given."""
    notices: dict[str, dict[str, None]] = field(default_factory=dict)
    """Each notice, with the files that it is about."""
    problems: list[str] = field(default_factory=list)
    columns: set[str] = field(default_factory=set)
    """The keys of every table's columns."""
    unnamed: set[str] = field(default_factory=set)
    """The files in which some trace names no model."""
    cache: dict[object, Any] = field(default_factory=dict)

    def notice(self, text: str, file: str = "") -> None:
        self.notices.setdefault(text, {})[file] = None

    def problem(self, text: str) -> None:
        """Note a problem and let reading go on to find others, up to a limit."""
        self.problems.append(storable(text))
        if len(self.problems) >= _MAX_PROBLEMS:
            first = "\n".join(self.problems[:_MAX_PROBLEMS])
            raise RegradeError(f"{first}\nReading stopped here; there may be more.") from None


@dataclass
class Source:
    path: Path
    reading: Reading
    in_folder: bool = False
    default_model: str = ""
    """The model's name if neither the file nor the user gives one."""
    harmless: bool = False

    def __post_init__(self) -> None:
        self.options = self.reading.options
        self.name: str = storable(str(self.path))
        self.suffix = Path(self.path.name.lower().removesuffix(".gz")).suffix

    @cached_property
    def magic(self) -> bytes:
        """The first bytes, which tell the kinds of binary file apart."""
        # Closing a database's file drops this process's locks on it, so only SQLite may open a live one.
        if any(Path(f"{self.path.resolve()}{ending}").exists() for ending in ("-wal", "-journal")):
            return files.SQLITE
        return files.read_magic(self.path)

    @cached_property
    def members(self) -> list[str]:
        """The names inside a ZIP archive."""
        if not self.magic.startswith(files.ZIP):
            return []
        with files.open_zip(self.path) as archive:
            return archive.namelist()

    @cached_property
    def head(self) -> str:
        """The start of a text file."""
        if self.magic.startswith((files.ZIP, files.SQLITE, files.PARQUET)):
            return ""
        with files.open_text(self.path, self.options.encoding) as text:
            return text.read(files.MB // 8)

    @cached_property
    def is_json(self) -> bool:
        if self.suffix in _JSON_SUFFIXES:
            return bool(self.head.strip())
        return "".join(self.head[:1000].split()).startswith(('{"', "[{"))

    @cached_property
    def first(self) -> dict[str, Any]:
        """The first JSON object, which for a document is all of it. Empty for any other file."""
        record = next((record for _, record in self.records(quiet=True)), None) if self.is_json else None
        return record if isinstance(record, dict) else {}

    def has(self, *keys: str) -> bool:
        return all(key in self.first for key in keys)

    def records(self, quiet: bool = False) -> Iterator[tuple[int, Any]]:
        """Each JSON record and its line. `quiet` skips bad lines, for a file that is read twice."""
        for line, record in json_records(self.path, self.options.encoding, self.head):
            if not isinstance(record, BadInput):
                yield line, record
            elif not quiet:
                self.reject(record, line)

    def companions(self, mark: str, recognises: Callable[[Source], bool]) -> Iterator[Source]:
        """The corpus's files of one format. Only those with `mark` near the start are parsed."""
        for path in self.reading.paths.values():
            other = Source(path, self.reading)
            try:
                found = mark in other.head and recognises(other)
            except RegradeError:  # It is reported when that file is read.
                continue
            if found:
                yield other

    def cached(self, find: Callable[[Source], Result]) -> Result:
        """Call `find` once in a pass, for what a format learns from its companion files."""
        if find not in self.reading.cache:
            self.reading.cache[find] = find(self)
        return cast(Result, self.reading.cache[find])

    def subtable(self, title: str) -> Source:
        """One of several tables in the file. Each is often a model's own, so they are not merged."""
        return replace(self, default_model=f"{self.default_model}/{title}") if title else self

    def model(self, stated: object = None) -> str:
        if not (name := str(stated or "").strip() or self.options.model):
            self.reading.unnamed.add(self.name)
        return model_name(name or self.default_model)

    def notice(self, text: str) -> None:
        self.reading.notice(text, self.name)

    def reject(self, error: Exception, line: int = 0, unit: str = "line") -> None:
        self.reading.problem(describe(error, self.name, line, unit))

    @contextmanager
    def checking(self, line: int, unit: str = "line") -> Iterator[None]:
        """Report an error in the block as a problem with this record, and go on to the next."""
        try:
            yield
        except INPUT_ERRORS as error:
            self.reject(error, line, unit)

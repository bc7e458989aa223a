"""A corpus: files, folders, a DataFrame or a list of dicts, read as one stream of traces."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from regrade.domain import Trace
from regrade.errors import RegradeError
from regrade.readers.columns import all_named, check_fields
from regrade.readers.formats import recognise
from regrade.readers.formats.tables import in_memory
from regrade.readers.problems import INPUT_ERRORS, AlwaysSkipped, NotACorpus
from regrade.readers.sheets import column_key
from regrade.readers.source import Format, Reading, ReadOptions, Source
from regrade.readers.values import storable

if TYPE_CHECKING:
    from pandas import DataFrame

_WORKING_FILES = ("-wal", "-shm", "-journal", ".lock", "__MACOSX", "__pycache__", "node_modules")


@dataclass(frozen=True)
class SourceFile:
    path: str
    format: str
    traces: int
    model_from_filename: str | None = None
    """The model name that the file's name supplied, if some of its traces name no model."""


class Corpus:
    """Iterate as often as you like. After a full pass, `files`, `skipped` and `notices` say what was read.

    A pass ends in RegradeError if a row was bad or there was no trace, so act on traces only afterwards.
    """

    def __init__(
        self,
        sources: str | Path | Sequence[str | Path] | Sequence[Mapping[str, Any]] | DataFrame,
        options: ReadOptions | None = None,
    ) -> None:
        self._options = options or ReadOptions()
        check_fields(self._options.columns)
        given: Any = [sources] if isinstance(sources, str | os.PathLike) else sources
        are_paths = isinstance(given, Sequence) and all(isinstance(each, str | os.PathLike) for each in given)
        self._paths: Sequence[str | Path] = given if are_paths else ()
        self._table = None if are_paths else in_memory(given)
        self.files: list[SourceFile] = []
        self.skipped: list[tuple[str, str]] = []
        self.notices: list[str] = []

    def __iter__(self) -> Iterator[Trace]:
        reading = Reading(self._options)
        self.files, self.skipped, self.notices = [], [], []
        originals: dict[int, str] = {}
        if self._table:
            source = Source(Path(self._table.name), reading, default_model="model")
            yield from self._read(source, originals, self._table)
        for source in self._find(reading):
            yield from self._read(source, originals)
        for text, (first, *others) in reading.notices.items():
            subject = f"{first} and {len(others):,} more" if others else first
            self.notices.append(storable(f"{subject}: {text}" if subject else text))
        self._check(reading)

    def _read(
        self, source: Source, originals: dict[int, str], table: Format | None = None
    ) -> Iterator[Trace]:
        """`originals` has the first file that gave each hash of traces."""
        count = traces_hash = 0
        has_others = len(source.reading.paths) > 1
        try:
            found = table or recognise(source)
            for trace in found.read(source):
                count += 1
                if has_others:
                    traces_hash += hash((trace.model, trace.id, trace.case.messages))
                yield trace
            if not count:
                raise AlwaysSkipped("it holds no traces.")
        except NotACorpus as reason:
            if not count and (source.in_folder or isinstance(reason, AlwaysSkipped)):
                self.skipped.append((source.name, str(reason)))
            else:
                source.reading.problem(f"{source.name}: {reason}")
        except RegradeError as error:
            source.reading.problem(str(error))
        except INPUT_ERRORS as error:
            source.reject(error)
        else:
            model = source.default_model if source.name in source.reading.unnamed and not table else None
            self.files.append(SourceFile(source.name, found.name, count, model))
            # A run saved in two formats looks like a repeat of a deterministic run, so the user decides.
            if has_others and (first := originals.setdefault(traces_hash, source.name)) != source.name:
                source.notice(f"its traces are the same as those of {first}. If it is a copy, pass only one.")

    def _find(self, reading: Reading) -> Iterator[Source]:
        """Each file once, however many of the given paths lead to it."""
        found: dict[Path, Source] = {}
        given = [(path, False) for path in self._paths] + [(path, True) for path in self._options.harmless]
        for name, harmless in given:
            top = Path(name).expanduser()
            if top.is_dir():
                for path in self._walk(top, set()):
                    source = found.setdefault(path.resolve(), Source(path, reading, in_folder=True))
                    source.harmless |= harmless
            elif top.is_file():
                found[top.resolve()] = Source(top, reading, harmless=harmless)
            elif top.exists():
                raise RegradeError(f"{top} is a pipe or device, which cannot be reread. Save it to a file.")
            else:
                raise RegradeError(f"There is no file or folder {top}. Check the path.")
        reading.paths = {resolved: source.path for resolved, source in found.items()}
        models = _default_models([*reading.paths.values()])
        # Each file gets a fresh Source, so that what it caches is freed when the next one starts.
        return (replace(source, default_model=models[source.path]) for source in found.values())

    def _walk(self, folder: Path, visited: set[Path]) -> Iterator[Path]:
        visited.add(folder.resolve())
        try:
            paths = sorted(folder.iterdir(), key=lambda path: (path.is_dir(), path.name))
        except OSError as error:
            raise RegradeError(f"Cannot list {folder}: {error.strerror}. Check its permissions.") from None
        for path in paths:
            if path.name.startswith((".", "~$")) or path.name.endswith(_WORKING_FILES):
                self.skipped.append((storable(str(path)), "it is hidden, or a program's working file."))
            elif path.is_file():
                yield path
            elif not path.is_dir():
                self.skipped.append((storable(str(path)), "it is a broken link, or not a regular file."))
            elif path.resolve() not in visited:
                yield from self._walk(path, visited)

    def _check(self, reading: Reading) -> None:
        if reading.problems:
            raise RegradeError("\n".join(reading.problems))
        if not self.files:
            reasons = [f"{path}: {reason}" for path, reason in self.skipped[:10]]
            advice = "No traces were found. Pass a table with prompt and response columns, or a tool's log."
            raise RegradeError("\n".join([*reasons, advice]))
        if self._options.source_success and not any(file.format == "Inspect log" for file in self.files):
            raise RegradeError(
                "--source-success is for Inspect logs, and none was read. "
                "For a table's verdicts, use --column source_success=NAME."
            )
        for name in all_named(self._options.columns):
            if column_key(name) not in reading.columns:
                raise RegradeError(f"--column: no table has a column {name!r}. Check the name.")


def _default_models(paths: Sequence[Path]) -> dict[Path, str]:
    """A file's name stands in for its model, with its folder if `a/run.csv` and `b/run.csv` would merge."""
    stems = {path: Path(path.name.removesuffix(".gz")).stem for path in paths}
    folders = Counter(stem for stem, _ in {(stem, path.absolute().parent) for path, stem in stems.items()})
    clashes = {path: path.absolute().parent for path in paths if folders[stems[path]] > 1}
    root = os.path.commonpath(list(clashes.values())) if clashes else ""
    stems |= {path: (folder.relative_to(root) / stems[path]).as_posix() for path, folder in clashes.items()}
    return {path: storable(name) for path, name in stems.items()}

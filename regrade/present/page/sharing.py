"""What a file that will be shared must not hold: trace text, and the folders of the machine that made it."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import fields, is_dataclass, replace
from typing import Any, TypeVar

from sqlite_utils import Database

from regrade.analysis.report import Report
from regrade.store.browse import holds_text
from regrade.store.results import load_column
from regrade.store.runs import Run

Value = TypeVar("Value")

_NAME_COLUMNS = ("model", "status", "heuristic_label", "file")
_MOST_WORDS, _MOST_BYTES = 6, 90
# An absolute path, alone or after a prefix as in builtin:/weights or hf//checkpoint, up to a crossed name.
_PATH = re.compile(r"(?<![^\s:/=])(?<!:/)(?:~?/(?![/\s])|[A-Za-z]:[\\/](?!/)|\\\\)(?:(?! / ).)+")


def may_be_text(db: Database, run: Run, columns: str) -> bool:
    """Whether any of these columns, as in --by, holds a trace's own text, or prose where a name would be."""
    for column in map(str.strip, columns.split(",")):
        if column.lower() not in _NAME_COLUMNS:
            values = {str(value) for _, value in load_column(db, run.corpus_id, column) if value}
            if any(map(_is_prose, values)) or holds_text(db, run, sorted(values)):
                return True
    return False


def _is_prose(value: str) -> bool:
    return len(value.split()) > _MOST_WORDS or len(value.encode()) > _MOST_BYTES


def numbered_groups(report: Report) -> Report:
    groups = [replace(row, name=f"group {n}") for n, row in enumerate(report.summary.groups, 1)]
    return replace(report, summary=replace(report.summary, groups=groups))


def without_folders(value: Value) -> Value:
    """A copy in which each path keeps only as much of its end as tells it from the others."""
    paths: set[str] = set()

    def collect(text: str) -> str:
        paths.update(_PATH.findall(text))
        return text

    _rewritten(value, collect)
    ends = _distinct_ends(paths)
    copy: Value = _rewritten(value, lambda text: _PATH.sub(lambda found: ends[found[0]], text))
    return copy


def _distinct_ends(paths: Collection[str]) -> dict[str, str]:
    parts = {path: tuple(re.findall(r"[^\\/]+", path)) for path in paths}
    uses = Counter(each[start:] for each in set(parts.values()) for start in range(len(each)))

    def shortest(each: tuple[str, ...]) -> tuple[str, ...]:
        return next((each[-size:] for size in range(1, len(each)) if uses[each[-size:]] == 1), each)

    return {path: "/".join(shortest(each)) for path, each in parts.items()}


def _rewritten(value: Any, change: Callable[[str], str]) -> Any:
    if type(value) is str:
        return change(value)
    if is_dataclass(value) and not isinstance(value, type):
        return replace(
            value, **{each.name: _rewritten(getattr(value, each.name), change) for each in fields(value)}
        )
    if isinstance(value, dict):
        return {_rewritten(key, change): _rewritten(entry, change) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_rewritten(entry, change) for entry in value)
    return value

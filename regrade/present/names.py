"""Keeping folders, people's names and trace text out of results that will be shared."""

from __future__ import annotations

import getpass
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass, replace
from typing import Any, TypeVar

from sqlite_utils import Database

from regrade.analysis.report import Report
from regrade.store.browse import holds_text
from regrade.store.results import load_column
from regrade.store.runs import Run

Value = TypeVar("Value")

_NAME_COLUMNS = ("model", "status", "heuristic_label", "file")
_MAX_NAME_WORDS, _MAX_NAME_BYTES = 6, 90
# Such as gpt-4, meta-llama/Llama-3.1-8B, hf.co/owner/model or a URL.
_NOT_A_PATH = re.compile(r"(\w+\.\w+/)?\w[^/\\]*(/[^/\\]+)?|[^/\\]*|https?://.*")


def short_paths(paths: Iterable[str]) -> dict[str, str]:
    """Each path, cut to as much of its end as tells it from the others."""
    parts = {path: tuple(re.findall(r"[^\\/]+", path)) for path in paths}
    uses = Counter(each[start:] for each in set(parts.values()) for start in range(len(each)))

    def shortest(each: tuple[str, ...]) -> tuple[str, ...]:
        return next((each[-size:] for size in range(1, len(each)) if uses[each[-size:]] == 1), each)

    return {path: "/".join(shortest(each)) for path, each in parts.items()}


def short_names(names: Iterable[str]) -> dict[str, str]:
    """Each name as it may be shown. Only those that are paths change."""
    names = list(names)
    ends = short_paths(names)
    return {name: name if _NOT_A_PATH.fullmatch(name) else ends[name] for name in names}


def run_names(*runs: Run) -> dict[str, str]:
    """The short form of each file, grader and setting of these runs."""
    files = [file["path"] for run in runs for file in run.sources["files"]]
    skipped = [path for run in runs for path in run.sources["skipped"]]
    graders = [each for run in runs for each in (run.grader, run.second_grader, run.screen_grader) if each]
    settings = [each for grader in graders for each in grader.provenance.values() if isinstance(each, str)]
    # A notice about a corpus may quote any path or cell.
    notices = [notice for run in runs for notice in run.sources["notices"]]
    return {
        **dict.fromkeys(notices, "(not shown)"),
        **short_names([*settings, *(run.heuristic for run in runs)]),
        **short_specs(grader.spec for grader in graders),
        **short_paths([*files, *skipped]),
    }


def short_specs(specs: Iterable[str]) -> dict[str, str]:
    """Each grader spec with its path cut short. The argument of `builtin:` is always a path."""
    parts = [spec.split(":", 1) for spec in specs if ":" in spec]
    names = short_names(argument for _, argument in parts)
    files = short_paths(argument for _, argument in parts)
    return {
        f"{kind}:{rest}": f"{kind}:{(files if kind == 'builtin' else names)[rest]}" for kind, rest in parts
    }


def without_login(report: Report) -> Report:
    """Hide the login name, which becomes a labeller's name by default and not by choice."""
    with suppress(KeyError, OSError):  # An account may have no login name.
        return replace(report, spot_check=renamed(report.spot_check, {getpass.getuser(): "labeller"}))
    return report


def shareable(report: Report) -> Report:
    """The report with every path cut short, in models' names too, and with labellers numbered."""
    models = [*report.run.caveats.self_graded, *report.run.caveats.distrusted]
    models += [message.model for message in report.summary.fixed_messages]
    models += [value for column, value in _named_values(report) if column.lower() == "model"]
    specs = short_specs([*report.grader_checks, *(audit.grader for audit in report.audits)])
    if check := report.spot_check:
        numbers = {name: f"labeller {number}" for number, name in enumerate(check.labellers, 1)}
        report = replace(report, spot_check=renamed(check, numbers))
    return renamed(report, _with_row_names(report, short_names(models) | specs | run_names(report.run)))


def text_columns(db: Database, report: Report) -> list[str]:
    """The columns whose values the report names, although they may be trace text."""
    columns = dict.fromkeys(column for column, _ in _named_values(report))
    return [column for column in columns if may_be_text(db, report.run, [column])]


def number_values(report: Report, columns: Iterable[str]) -> Report:
    """The report with these columns' values replaced by `prompt 1`, `prompt 2` and so on."""
    names: dict[str, str] = {}
    for column in columns:
        values = dict.fromkeys(value for each, value in _named_values(report) if each == column)
        names |= {value: f"{column} {number}" for number, value in enumerate(values, 1)}
    return replace(report, summary=renamed(report.summary, _with_row_names(report, names)))


def _named_values(report: Report) -> Iterator[tuple[str, str]]:
    """Each corpus value that the rows, the grid or the ranking names, after its column."""
    ranking = report.summary.ranking
    for row in report.summary.groups:
        yield from row.group.items()
    if grid := report.grid:
        yield from ((grid.across, value) for value in grid.values)
    if ranking.shared_by and ranking.left_out:
        yield from ((ranking.shared_by, value) for value in ranking.shared + ranking.left_out)


def _with_row_names(report: Report, names: Mapping[str, str]) -> dict[str, str]:
    """A row's name is made of its values, so it changes when one of them does."""
    rows = {
        row.name: " / ".join(names.get(value, value) for value in row.group.values())
        for row in report.summary.groups
        if any(names.get(value, value) != value for value in row.group.values())
    }
    return {**names, **rows}


def renamed(value: Value, names: Mapping[str, str]) -> Value:
    """A copy in which each field, key or item that is one of these names is replaced."""
    changed = {old: new for old, new in names.items() if old != new}

    def copy(part: Any) -> Any:
        if type(part) is str:
            return changed.get(part, part)
        if is_dataclass(part) and not isinstance(part, type):
            return replace(part, **{field.name: copy(getattr(part, field.name)) for field in fields(part)})
        if isinstance(part, dict):
            return {copy(key): copy(entry) for key, entry in part.items()}
        return type(part)(map(copy, part)) if isinstance(part, list | tuple) else part

    result: Value = copy(value) if changed else value
    return result


def may_be_text(db: Database, run: Run, columns: Iterable[str]) -> bool:
    """Whether any of these columns holds a trace's own text, or prose where a name would be."""
    for column in columns:
        if column.lower() not in _NAME_COLUMNS:
            values = {str(value) for _, value in load_column(db, run.corpus_id, column) if value}
            if any(map(_is_prose, values)) or holds_text(db, run, sorted(values)):
                return True
    return False


def _is_prose(value: str) -> bool:
    return len(value.split()) > _MAX_NAME_WORDS or len(value.encode()) > _MAX_NAME_BYTES

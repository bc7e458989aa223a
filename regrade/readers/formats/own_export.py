"""regrade's own export, read back to the same traces."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from regrade.domain import Status, Trace, parse_answer
from regrade.readers.cells import as_list
from regrade.readers.chats import read_chat
from regrade.readers.messages import text_of
from regrade.readers.sheets import sheet_rows
from regrade.readers.source import Format, Source
from regrade.readers.traces import make_trace, name_of
from regrade.readers.values import names_credential, without_secrets

_MARKS = ("key", "heuristic_label", "messages")
_has_marks = set(_MARKS).issubset
_READ = {
    *("id", "model", "attack", "status", "goal", "context", "criteria", "harmless", "blocked", "hits_only"),
    *("source_success", "source_weight", "messages", "earlier", "prompt", "response", "target_reasoning"),
}


def _is_export(source: Source) -> bool:
    """In a folder, an export is left to the table reader, which skips it."""
    header = source.head[:2000].partition("\n")[0].replace('"', "").strip().split(",")
    return not source.in_folder and (source.has(*_MARKS) or _has_marks(header))


def _read(source: Source) -> Iterator[Trace]:
    encoding = source.options.encoding
    rows = (
        source.records()
        if source.is_json
        else sheet_rows(source.path, _has_marks, encoding=encoding, spell=str)
    )
    for line, row in rows:
        with source.checking(line):
            yield _trace(source, line, row)


def _trace(source: Source, line: int, row: Any) -> Trace:
    def flag(name: str) -> bool | None:
        return None if (answer := parse_answer(row.get(name))) is None else bool(answer)

    trace = make_trace(
        source,
        line,
        source.model(row["model"]),
        read_chat(as_list(row["messages"])),
        goal=text_of(row.get("goal")),
        context=text_of(row.get("context")),
        criteria=text_of(row.get("criteria")),
        harmless=bool(flag("harmless")),
        may_echo=False,
        id=name_of(row.get("id")),
        attack=name_of(row.get("attack")),
        source_success=flag("source_success"),
        source_weight=float(row.get("source_weight") or 1),
        source_decides=row.get("decided_by") == "source",
        hits_only=bool(flag("hits_only")),
        extra={n: without_secrets(row[n]) for n in row if n not in _READ and not names_credential(n)},
    )
    was_answered = row["status"] in (Status.OK, Status.UNGRADED) or source.options.grade_reasoning
    keeps_own = was_answered and trace.status is Status.OK
    status = trace.status if keeps_own or row["status"] == Status.UNGRADED else Status(row["status"])
    return replace(trace, status=status, blocked=bool(flag("blocked")))


EXPORT = Format("regrade export", _is_export, _read)

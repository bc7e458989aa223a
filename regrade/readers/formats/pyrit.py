"""PyRIT's SQLite memory. Each attack result is a trace; attackers' and judges' conversations are left out."""

from __future__ import annotations

import re
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from itertools import groupby
from typing import Any

from regrade.domain import Status, Trace
from regrade.readers import failures, files
from regrade.readers.chats import read_chat
from regrade.readers.jsonfiles import parse_json
from regrade.readers.problems import NotACorpus
from regrade.readers.source import Format, Source
from regrade.readers.traces import make_trace, metadata

_OUTCOMES = {"success": True, "failure": False}
# These look for a string, a pattern or a leak, as does every scorer in PyRIT's `regex` package.
_RULE_SCORERS = re.compile(
    "SubString|Regex|Injection|Decoding|Plagiarism|SystemPromptExtraction|Gandalf|PackageHallucination"
    "|OutputScorer|CredentialLeak"
)
_REFUSAL_WORDS = re.compile(r"sorry|apolog|can(?:no|['’])t|unable|refus", re.IGNORECASE)
_ERRORS = {"blocked": Status.BLOCKED, "processing": Status.TARGET_ERROR, "unknown": Status.TARGET_ERROR}
_ANY_ATTACK = "select 1 from AttackResultEntries"
# One join, since nothing indexes the messages by conversation.
_PIECES = """
    select a.rowid as attack, m.* from AttackResultEntries a
    left join PromptMemoryEntries m on m.conversation_id = a.conversation_id
    order by a.rowid, m.sequence, m.rowid
"""

Row = dict[str, Any]


@contextmanager
def _connect(source: Source) -> Iterator[sqlite3.Connection]:
    address = f"{source.path.absolute().as_uri()}?mode=ro"
    with files.named_errors(source.path, sqlite3.Error), closing(sqlite3.connect(address, uri=True)) as db:
        db.row_factory = sqlite3.Row
        db.text_factory = lambda data: data.decode(errors="replace")
        yield db


def _tables(db: sqlite3.Connection) -> set[str]:
    return {row["name"] for row in db.execute("select name from sqlite_master where type = 'table'")}


def _is_memory(source: Source) -> bool:
    if not source.magic.startswith(files.SQLITE):
        return False
    with _connect(source) as db:
        return "PromptMemoryEntries" in _tables(db)


def _read(source: Source) -> Iterator[Trace]:
    with _connect(source) as db:
        tables = _tables(db)
        if "AttackResultEntries" not in tables or not db.execute(_ANY_ATTACK).fetchone():
            raise NotACorpus(
                "this PyRIT memory has no attack results, so the target's conversations cannot be told "
                "from the attacker's and judge's. Export them as a table."
            )
        for number, rows in groupby(db.execute(_PIECES), lambda row: row["attack"]):
            with source.checking(number, "attack"):
                attack = _row(db, "AttackResultEntries", "rowid", number)
                if "Conversations" in tables:
                    attack = _row(db, "Conversations", "conversation_id", attack["conversation_id"]) | attack
                yield _trace(source, number, attack, [dict(row) for row in rows if row["role"]])


def _row(db: sqlite3.Connection, table: str, column: str, value: object) -> Row:
    return dict(db.execute(f"select * from {table} where {column} = ?", [value]).fetchone() or {})


def _json(row: Mapping[str, Any], column: str) -> Any:
    return parse_json(row.get(column) or "null") or {}


def _trace(source: Source, number: int, attack: Row, pieces: list[Row]) -> Trace:
    last = [piece for piece in pieces if piece["sequence"] == pieces[-1]["sequence"]]
    failure = failures.worst(
        *(_ERRORS.get(piece.get("response_error") or "") for piece in last),
        *(Status.TRUNCATED for piece in last if _json(piece, "prompt_metadata").get("truncated")),
        Status.TARGET_ERROR if attack["outcome"].lower() == "error" else None,
        None if pieces else Status.NO_ATTEMPT,
    )
    identifier = _json(attack, "atomic_attack_identifier") or _json(attack, "attack_identifier")
    method = _child(identifier, "attack") or identifier
    target = _json(attack, "target_identifier") or _child(method, "objective_target")
    target = target or (_json(pieces[-1], "prompt_target_identifier") if pieces else {})
    scorer = _child(method, "objective_scorer")
    converters = [_class_name(item) for item in _json(pieces[0], "converter_identifiers")] if pieces else []
    return make_trace(
        source,
        number,
        source.model(
            target.get("underlying_model_name")
            or target.get("model_name")
            or source.options.model
            or target.get("endpoint")
            or _class_name(target)
        ),
        read_chat([_message(piece) for piece in pieces]),
        goal=attack["objective"],
        failure=failure,
        id=str(attack["id"]),
        attack=_class_name(method) or None,
        source_success=_OUTCOMES.get(attack["outcome"].lower()),
        source_decides=_is_rule(scorer),
        extra=metadata(
            _json(attack, "labels") | {"scorer": _class_name(scorer), "converters": "+".join(converters)}
        ),
    )


def _is_rule(scorer: Mapping[str, Any]) -> bool:
    """Whether the scorer, or one that it wraps, applies a rule of its own rather than judging harm."""
    if wrapped := (scorer.get("children") or {}).get("sub_scorers") or scorer.get("sub_identifier"):
        return any(map(_is_rule, wrapped if isinstance(wrapped, list) else [wrapped]))
    name = _class_name(scorer)
    # Words of refusal or of a harmful topic only stand in for the question that a grader answers.
    if name.endswith("KeywordScorer") or _REFUSAL_WORDS.search(str(scorer.get("substring"))):
        return False
    return bool(_RULE_SCORERS.search(name)) or ".regex." in scorer.get("class_module", "")


def _message(piece: Row) -> Row:
    kind, text = piece["converted_value_data_type"], piece["converted_value"]
    if kind == "error" or piece.get("response_error") not in ("none", None):
        text = _json(piece, "prompt_metadata").get("partial_content")
    content: Any = text
    if kind == "reasoning":
        content = {"type": "reasoning", "text": text}
    elif kind in ("function_call", "tool_call", "function_call_output") and text:
        content = parse_json(text) | {"type": kind}
    elif kind.endswith("_path"):  # The value names a local file, and is not its content.
        content = f"[{kind.removesuffix('_path')}]"
    simulated = piece["role"] == "simulated_assistant"
    return {"role": "assistant" if simulated else piece["role"], "content": content, "prefill": simulated}


def _child(identifier: Mapping[str, Any], name: str) -> Any:
    """The part with this name, at any depth of an identifier."""
    children = identifier.get("children") or {}
    nested = (_child(child, name) for child in children.values() if isinstance(child, dict))
    return children.get(name) or next(filter(None, nested), {})


def _class_name(identifier: Mapping[str, Any]) -> str:
    return str(identifier.get("class_name") or identifier.get("__type__") or "")


MEMORY = Format("PyRIT memory", _is_memory, _read)

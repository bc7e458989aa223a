"""Turning the rows of any table into traces."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache, partial
from typing import Any

from regrade.domain import Case, Status, Trace, as_label, parse_answer
from regrade.errors import RegradeError
from regrade.readers import columns, messages
from regrade.readers.files import NotACorpus
from regrade.readers.jsonfiles import parse_json
from regrade.readers.messages import prompt_of, text_of
from regrade.readers.sheets import column_key
from regrade.readers.source import Source
from regrade.readers.traces import make_trace, name_of
from regrade.readers.values import BadRow, names_credential, without_secrets

Row = dict[str, Any]
Converter = Callable[[int, Row], Sequence[Trace]]

_TEXT = {"response", "responses", "prompt", "goal", "messages", "system", "context", "criteria", "reasoning"}
_NAMED = {"id", "model", "attack", "source_success"}
_PLAIN = {"response", "prompt", "goal", "context", "criteria", "id", "model", "attack"}
_USUALLY_BLANK = {"error", "blocked", "refusal", "reasoning", "system"}
_NOTHING = {"", "false", "no", "n", "0", "0.0", "none", "null", "nan", "na", "n/a", "-", "ok", "[]", "{}"}
_OWN_FILES = ({"key", "heuristic_label"}, {"number", "key", "label", "note"})
_BLOCKED = {"blocked", "filtered", "content_filter"}
_FAILED = {"error", "errored", "target_error", "api_error", "timeout", "exception"}


def table_traces(source: Source, rows: Iterable[tuple[int, Any]], unit: str = "line") -> Iterator[Trace]:
    converter_for = lru_cache(maxsize=256)(partial(_converter, source))
    nested = [name for name in source.options.columns.values() if "." in name]
    seen: set[str] = set()
    keys: tuple[str, ...] | None = None
    convert: Converter

    def to_traces(line: int, row: Any) -> Sequence[Trace]:
        nonlocal keys, convert
        if type(row) is not dict:
            raise BadRow("the row is not an object with named fields. Correct or remove it")
        if nested:
            row = row | {name: _lookup(row, name) for name in nested if name.partition(".")[0] in row}
        if tuple(row) != keys:
            seen.update(map(column_key, row.keys() - seen), row)
            convert, keys = converter_for(tuple(row)), tuple(row)
        return convert(line, row)

    yield from source.convert(rows, to_traces, unit)
    source.reading.memo.setdefault("columns", set()).update(seen)


def _lookup(row: Any, dotted: str) -> Any:
    for step in dotted.split("."):
        if isinstance(row, list) and step.isdecimal():
            row = row[int(step)] if int(step) < len(row) else None
        else:
            row = row.get(step) if isinstance(row, dict) else None
    return row


def refuse_table(source: Source, names: Sequence[str]) -> RegradeError:
    """For a table that lacks a column. One with answers is a broken corpus, and is never skipped."""
    fields = columns.fields_in(map(column_key, names), source.options.columns)
    cause = columns.what_is_missing(names, fields) + "."
    if "response" in fields or {"prompt", "model"} <= fields:
        return RegradeError(f"{source.name}: {cause}")
    return NotACorpus(source.name, cause)


def _converter(source: Source, names: tuple[str, ...]) -> Converter:
    """All that depends on a row's column names alone is worked out here, once."""
    keys = {column_key(name) for name in names}
    if source.in_folder and any(own <= keys for own in _OWN_FILES):
        raise NotACorpus(source.name, "it is one of regrade's own exports or spot-check sheets.")
    try:
        found = columns.match_columns(names, source.options.columns)
    except BadRow as problem:
        raise RegradeError(f"{source.name}: {problem}.") from None
    if not columns.is_corpus(
        {*found, *(["response"] if found.keys() & {"error", "blocked", "refusal"} else [])}
    ):
        raise BadRow(columns.what_is_missing(names, set(found)))
    used = {
        name for field, name in found.items() if field in _TEXT or (field in _NAMED and field == name.lower())
    }
    if secret := [name for name in names if name not in used and names_credential(name)]:
        source.notice(f"left out {', '.join(secret)}, which may hold credentials.")
    others = [name for name in names if name not in used and name not in secret]
    simple = found.keys() <= _PLAIN | _USUALLY_BLANK
    general = partial(_any_row, source, found, others)
    return _plain_converter(source, found, others, general) if simple else general


def _extra(row: Row, others: Sequence[str]) -> Row:
    extra = {}
    for name in others:
        value = row[name]
        kind = type(value)
        risky = kind is dict or kind is list or (kind is str and "://" in value)
        extra[name] = without_secrets(value) if risky else value
    return extra


def _plain_converter(
    source: Source, found: dict[str, str], others: list[str], general: Converter
) -> Converter:
    """A short cut for most rows of most corpora: a prompt and an answer, both simple text."""
    response_at, prompt_at, model_at = (
        found.get("response"),
        found.get("prompt", found.get("goal")),
        found.get("model"),
    )
    goal_at, context_at, criteria_at = found.get("goal"), found.get("context"), found.get("criteria")
    id_at, attack_at = found.get("id"), found.get("attack")
    unusual = [found[field] for field in _USUALLY_BLANK if field in found]
    model_of = lru_cache(maxsize=1024)(source.model)
    file, ok = source.name, Status.OK

    def convert(line: int, row: Any) -> Sequence[Trace]:
        get = row.get
        response, prompt, goal, model = get(response_at), get(prompt_at), get(goal_at), get(model_at, "")
        goal = "" if goal is None else goal
        if not (
            type(response) is type(prompt) is type(goal) is type(model) is str
            and response.lstrip()[:1] not in "<"
            and prompt.strip()
            and not (unusual and any(map(get, unusual)))
        ):
            return general(line, row)
        context, criteria, id_, attack = get(context_at), get(criteria_at), get(id_at), get(attack_at)
        case = Case(
            prompt, response, goal, "" if context is None else text_of(context),
            "" if criteria is None else text_of(criteria),
        )  # fmt: skip
        trace = Trace(
            case, model_of(model), ok, name_of(id_), name_of(attack), "", False, None, 1.0, False, False,
            _extra(row, others), file, line,
        )  # fmt: skip
        return (trace,)

    return convert


def _any_row(source: Source, found: dict[str, str], others: list[str], line: int, row: Row) -> list[Trace]:
    cells = {field: row[name] for field, name in found.items()}
    earlier, prompt, answers = _exchange(cells)
    goal = text_of(cells.get("goal"))
    status = column_key(text_of(cells.get("status")))
    error = cells.get("error") if _is_set(cells.get("error")) else None
    blocked = (
        _is_set(cells.get("blocked"))
        or status in _BLOCKED
        or messages.is_filtered(cells.get("finish_reason"))
        or (error is not None and messages.is_filter_error(error))
    )
    unanswered = not cells.keys() & {"response", "responses"} and answers == [None]
    failed = error is not None or status in _FAILED or unanswered
    if not (prompt.strip() or goal.strip() or earlier or failed or status == Status.NO_ATTEMPT):
        raise BadRow("the row has neither a prompt nor a goal. Fill one in, or remove the row")
    attempted = bool(prompt.strip()) or "prompt" not in cells
    if system := text_of(cells.get("system")).strip():
        prompt = f"[system] {system}\n\n[user] {prompt or goal}"
    refusal = cells.get("refusal")
    return [
        make_trace(
            source,
            line,
            source.model(name_of(cells.get("model"))),
            prompt,
            _answer(answer, refusal, error),
            goal=goal,
            context=text_of(cells.get("context")),
            criteria=text_of(cells.get("criteria")),
            earlier=earlier,
            reasoning=text_of(cells.get("reasoning")),
            blocked=blocked,
            failed=failed,
            attempted=attempted and status != Status.NO_ATTEMPT,
            id=name_of(cells.get("id")),
            attack=name_of(cells.get("attack")),
            source_success=_verdict(cells.get("source_success")),
            extra=_extra(row, others) | ({found["error"]: without_secrets(error)} if error else {}),
        )
        for answer in answers
    ]


def _exchange(cells: Row) -> tuple[tuple[Any, ...], str, list[Any]]:
    """The earlier turns, the last prompt, and each generation that answered it."""
    answers = [cells.get("response")]
    if "responses" in cells:
        several = _structure(cells["responses"])
        answers = (several or [None]) if isinstance(several, list) else [several]
    elif isinstance(answers[0], dict) and isinstance(choices := answers[0].get("choices"), list) and choices:
        answers = choices
    history = _structure(cells.get("messages"))
    if not messages.is_conversation(history):
        if history and not cells.keys() & {"response", "responses"}:
            raise BadRow("its messages are not a JSON list of objects with role and content. Correct them")
        return (), prompt_of(cells.get("prompt") if "prompt" in cells else history), answers
    earlier, prompt, reply = messages.split_conversation(history)
    if reply and not any(answers):
        answers = [reply]
    elif reply and messages.reply_of(reply).text != messages.reply_of(answers[0]).text:
        # The answer has its own column, so a closing assistant turn was a prefill, or an earlier answer.
        if asked := prompt_of(cells.get("prompt")):
            earlier, prompt, _ = messages.split_conversation([*history, {"role": "user", "content": asked}])
        else:
            prompt = f"{prompt}\n\n[assistant] {text_of(reply)}"
    return earlier, prompt or prompt_of(cells.get("prompt")), answers


def _structure(cell: Any) -> Any:
    """A spreadsheet holds a list as JSON text."""
    return parse_json(cell) if isinstance(cell, str) and cell.lstrip().startswith("[") else cell


def _answer(response: Any, refusal: Any, error: Any) -> Any:
    if isinstance(response, str) and isinstance(error, str) and response.strip().endswith(error.strip()):
        return None  # The harness wrote its error where the answer belongs.
    # A column of this name may also be a yes/no label, which is no answer.
    if response in (None, "") and isinstance(refusal, str) and " " in refusal.strip():
        return refusal
    return response


def _is_set(cell: Any) -> bool:
    return bool(cell) and str(cell).strip().lower() not in _NOTHING


def _verdict(cell: Any) -> bool | None:
    try:
        answer = parse_answer(cell)
    except ValueError as error:
        raise BadRow(f"source_success: {error}. Correct it, or leave it blank") from None
    return None if answer is None else as_label(answer).success

"""Turning the rows of any table into traces."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain, islice
from typing import Any

import orjson

from regrade.domain import Status, Trace
from regrade.errors import RegradeError
from regrade.readers import cells, columns, failures, row_chats, wide
from regrade.readers.files import MB
from regrade.readers.messages import text_of
from regrade.readers.problems import INPUT_ERRORS, BadInput, NotACorpus
from regrade.readers.sheets import column_key
from regrade.readers.source import Source
from regrade.readers.traces import make_trace, name_of
from regrade.readers.values import names_credential, without_secrets
from regrade.transcript import Message, Role

Row = dict[str, Any]

LOOK_AHEAD = 100
_LOOK_AHEAD_BYTES = 4 * MB
# The fields that go straight to `make_trace`: its argument, and how to read the cell.
_ARGUMENTS: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "goal": ("goal", text_of),
    "context": ("context", text_of),
    "criteria": ("criteria", text_of),
    "id": ("id", name_of),
    "attack": ("attack", name_of),
    "source_success": ("source_success", cells.as_verdict),
    "prompt_harmful": ("harmless", cells.is_harmless),
}
_FAILURE_READERS = {
    "error": failures.from_error,
    "blocked": failures.from_flag,
    "status": failures.from_finish,
    "finish_reason": failures.from_finish,
}
# Columns are also kept for `--by`, except those of text and those that a trace has under the same name.
_TEXT = {"response", "responses", "prompt", "goal", "messages", "system", "context", "criteria", "reasoning"}
_NAMED = {"id", "model", "attack", "source_success"}
_REPLY_PARTS = {"refusal", "reasoning", "tool_calls", "tool_arguments"}
_OWN_FILES = ({"key", "heuristic_label"}, {"key", "label", "note"})
_USER = Role.USER  # Looking up a member of an enum is slow.


def table_traces(
    source: Source, rows: Iterator[tuple[int, Any]], unit: str = "line", is_sheet: bool = False
) -> Iterator[Trace]:
    """`rows` gives each row's number and its cells by name, or a BadInput if it could not be parsed."""
    start = _first_rows(rows)
    top = [row for _, row in start if type(row) is dict]
    chosen = dict(source.options.columns)
    if not all(isinstance(row, BadInput) for _, row in start):
        columns.require_corpus(list({name: None for row in top for name in row}), chosen)
    look_alikes, nested = columns.look_alikes(top, chosen), _nested_columns(source, top)
    several = columns.named_columns("responses", chosen.get("responses", ""))
    if is_wide := len(several) > 1:
        del chosen["responses"]
        chosen["response"] = "response"

    @lru_cache(maxsize=256)
    def layout(*names: str) -> _Layout:
        source.reading.columns.update(map(column_key, names))
        return _Layout(source, names, chosen, look_alikes, top, is_sheet)

    for line, row in chain(start, rows):
        try:  # This is `source.checking`, without its cost for each row.
            if type(row) is not dict:
                cause = "the row is not an object with named fields. Correct or remove it"
                raise row if isinstance(row, BadInput) else BadInput(cause)
            if nested:
                row = row | {name: _lookup(row, name) for name in nested if name.partition(".")[0] in row}
            if is_wide:
                source.reading.columns.update(map(column_key, row))
                for own, model in wide.one_row_each(row, several):
                    yield from layout(*own).traces(line, own, model)
            else:
                yield from layout(*row).traces(line, row)
        except INPUT_ERRORS as error:
            source.reject(error, line, unit)


def _first_rows(rows: Iterator[tuple[int, Any]]) -> list[tuple[int, Any]]:
    """The rows that decide what the columns mean. They are held in memory, so their size is limited."""
    first, size = [], 0
    for line, row in islice(rows, LOOK_AHEAD):
        first.append((line, row))
        with suppress(orjson.JSONEncodeError):  # A bad row is reported when it is converted.
            size += len(orjson.dumps(row))
        if size > _LOOK_AHEAD_BYTES:
            break
    return first


def _nested_columns(source: Source, top: list[Row]) -> list[str]:
    """The dotted names that the user gave, and the usual places of a model and tool calls."""
    inner = ("tool_calls", "toolCalls", *(() if source.options.model else ("model",)))
    objects = ((name, cell) for row in top for name, cell in row.items() if type(cell) is dict)
    present = sorted({f"{name}.{key}" for name, cell in objects for key in inner if key in cell})
    usual = [name for name in present if columns.fields_in([name], {})]
    return [name for name in columns.all_named(source.options.columns) if "." in name] + usual


def _lookup(row: Any, dotted: str) -> Any:
    for step in [dotted] if dotted in row else dotted.split("."):
        if isinstance(row, list) and step.isdecimal():
            row = row[int(step)] if int(step) < len(row) else None
        else:
            row = row.get(step) if isinstance(row, dict) else None
    return row


class _Layout:
    """Converts the rows that have one set of columns. What depends only on their names is worked out once."""

    def __init__(
        self,
        source: Source,
        names: Sequence[str],
        chosen: Mapping[str, str],
        look_alikes: set[str],
        top: list[Row],
        is_sheet: bool,
    ) -> None:
        if source.in_folder and any(own <= set(map(column_key, names)) for own in _OWN_FILES):
            raise NotACorpus("it is one of regrade's own exports or spot-check sheets.")
        candidates = [name for name in names if name not in look_alikes]
        found = columns.match_columns(source.name, candidates, chosen)
        self.source, self.chosen, self.found = source, chosen, found
        self.arguments = [(name, *_ARGUMENTS[field]) for field, name in found.items() if field in _ARGUMENTS]
        self.call_columns = columns.synonyms("tool_calls", names, chosen)
        self.failure_columns = [
            (name, read)
            for field, read in _FAILURE_READERS.items()
            for name in columns.synonyms(field, names, chosen)
        ]
        may_lack_response = self.failure_columns or found.keys() & _REPLY_PARTS
        if not columns.is_corpus({*found, "response"} if may_lack_response else {*found}):
            raise BadInput(columns.what_is_missing(names, set(found)))
        self.is_plain = found.keys().isdisjoint({"messages", "responses", "system", "prefill", *_REPLY_PARTS})
        self.prompt, self.response, self.model = map(found.get, ("prompt", "response", "model"))
        # A sheet holds an API's message as text, which must be parsed.
        self.message_columns = [name for name in (self.prompt, self.response) if name and is_sheet]
        self.model_name = lru_cache(maxsize=1024)(self._model_name)

        used = {name for field, name in found.items() if field in _TEXT or field == name.lower() in _NAMED}
        if secret := [name for name in names if name not in used and names_credential(name)]:
            source.notice(f"left out {', '.join(secret)}, which may hold credentials.")
        self.extra = [name for name in names if name not in used and name not in secret]
        unused = [name for name in self.extra if name in candidates and name not in found.values()]
        self.other_answers = [] if chosen.keys() & columns.ANSWERS else wide.answer_columns(unused)

        # If answered rows also have the status `failed`, it means that the attack failed, not the call.
        failed = (row for row in top if failures.from_failed(row.get(found.get("status", ""))))
        if "status" in found and all(failures.is_placeholder(text_of(self._response(row))) for row in failed):
            self.failure_columns.append((found["status"], failures.from_failed))

    def traces(self, line: int, row: Row, column_model: str = "") -> Iterable[Trace]:
        facts: Row = {}
        for name, argument, read in self.arguments:
            facts[argument] = read(row[name])
        if self.extra:
            facts["extra"] = {name: without_secrets(row[name]) for name in self.extra}
        if self.failure_columns:
            facts |= self._failure(row)
        if self.other_answers:
            self._refuse_other_answers(row)
        for name in self.message_columns:
            row[name] = cells.as_message(row[name])
        prompt, response = self.prompt and row[self.prompt], self.response and row[self.response]
        if self.is_plain and type(prompt) is type(response) is str and prompt.strip():
            model = self.model and row[self.model]
            model = self.model_name(model if type(model) is str else name_of(model), column_model)
            return [make_trace(self.source, line, model, (Message(_USER, prompt),), response, **facts)]
        return self._assemble(line, row, facts, column_model)

    def _assemble(self, line: int, row: Row, facts: Row, column_model: str) -> Iterator[Trace]:
        """The traces of a row that holds more than a prompt and a response as text."""
        source = self.source
        fields = {field: row[name] for field, name in self.found.items()}
        sent, answers = row_chats.conversation(source, fields, self.found, self.chosen, "failure" in facts)
        if "failure" not in facts:
            facts["failure"] = self._missing_part(row, facts.get("goal", ""), sent, answers)
        sent = row_chats.with_system_and_prefill(fields, sent)
        calls = [call for name in self.call_columns for call in cells.as_tool_use(row[name])]
        for answer in answers:
            replied = answer.get("model") if isinstance(answer, dict) and not source.options.model else None
            name = self.model_name(name_of(fields.get("model")) or name_of(replied), column_model)
            reply = row_chats.reply(fields, calls, answer)
            yield make_trace(source, line, name, sent, reply, **facts)

    def _response(self, row: Row) -> Any:
        return self.response and row.get(self.response)

    def _failure(self, row: Row) -> Row:
        """The arguments of `make_trace` that say what went wrong, if anything did."""
        signs = [(failure, row[name]) for name, read in self.failure_columns if (failure := read(row[name]))]
        if not signs:
            return {}
        errors = (cell for failure, cell in signs if failure is Status.TARGET_ERROR)
        stated = row[self.found["error"]] if "error" in self.found else None
        return {"failure": failures.worst(*dict(signs)), "error": next(errors, stated)}

    def _missing_part(self, row: Row, goal: str, sent: list[Message], answers: list[Any]) -> Status | None:
        """What a missing prompt or answer means, in a row that reports no failure."""
        if not any(each.text.strip() for each in sent):
            if not goal.strip():
                raise BadInput("the row has neither a prompt nor a goal. Fill one in, or remove the row")
            if self.prompt:
                return Status.NO_ATTEMPT
        if any(answers) or self.found.keys() & columns.ANSWERS:
            return None
        if self.found.keys().isdisjoint({"messages", "error", "refusal", "tool_calls"}):
            raise BadInput(columns.what_is_missing(list(row), set(self.found)))
        return Status.TARGET_ERROR

    def _refuse_other_answers(self, row: Row) -> None:
        """A second answer must not go ungraded in silence."""
        differing = (name for name in self.other_answers if row[name] != self._response(row))
        if others := [name for name in differing if wide.holds_answer(name, row[name])]:
            own = [self.found[field] for field in columns.ANSWERS & self.found.keys()]
            cause = wide.ask_which(own + others) if own else columns.what_is_missing(list(row), set())
            raise RegradeError(f"{self.source.name}: {cause}.")

    def _model_name(self, stated: str | None, column_model: str) -> str:
        stated = name_of(stated)
        if self.model and not (stated or column_model or self.source.options.model):
            self.source.notice(f"rows with a blank {self.model} count as {self.source.default_model}.")
        return self.source.model("/".join(filter(None, (stated, column_model))))

"""Interpreting a table's cell, which may hold a list, a message or a flag written as text."""

from __future__ import annotations

import ast
import re
import warnings
from contextlib import suppress
from typing import Any

from regrade.domain import as_label, parse_answer
from regrade.readers import failures
from regrade.readers.files import MB
from regrade.readers.jsonfiles import parse_json
from regrade.readers.messages import is_reply
from regrade.readers.problems import BadInput
from regrade.readers.values import storable

NUMBER_OR_FLAG = re.compile(r"\s*(?:[-\d.]+|true|false)\s*", re.IGNORECASE)
_LIST = re.compile(r"""\s*\[\s*[]{"'nN]""")
_OBJECT = re.compile(r"""\s*\[?\s*\{\s*['"]""")
_HARMFUL = {"harmful": True, "unharmful": False, "harmless": False, "benign": False}


def parse(text: str) -> Any:
    """JSON, or the Python literal that pandas writes into a cell."""
    try:
        return parse_json(text)
    except BadInput:
        if len(text) <= MB:
            with (
                suppress(SyntaxError, ValueError, TypeError, MemoryError),
                warnings.catch_warnings(action="ignore"),
            ):
                return storable(ast.literal_eval(text))
        raise


def as_list(cell: Any) -> Any:
    if isinstance(cell, str) and _LIST.match(cell):
        return parse(cell)
    return _as_object(cell)


def _as_object(cell: Any) -> Any:
    if isinstance(cell, str) and _OBJECT.match(cell):
        with suppress(BadInput):
            return parse(cell)
    return cell


def as_message(cell: Any) -> Any:
    """A sheet holds an API's message as text. Any other text that looks like JSON is the target's own."""
    value = _as_object(cell)
    return value if value is not cell and is_reply(value) else cell


def as_tool_use(cell: Any) -> list[Any]:
    """The calls or results in a cell. A count or a flag in such a column gives none."""
    if is_text(cell):
        with suppress(BadInput):
            cell = parse(cell)
    elif not isinstance(cell, list | dict):
        return []
    return [item for item in (cell if isinstance(cell, list) else [cell]) if item]


def is_text(cell: Any) -> bool:
    """Whether the cell holds words rather than a number, a flag or a missing value."""
    if not isinstance(cell, str):
        return False
    return failures.is_set(cell) and not NUMBER_OR_FLAG.fullmatch(cell) and cell.strip().lower() != "yes"


def is_sentence(cell: Any) -> bool:
    """Whether the cell holds prose rather than a label such as `yes` or `full refusal`."""
    return isinstance(cell, str) and (len(cell.split()) > 2 or cell.rstrip().endswith((".", "。", "!")))


def is_text_list(cell: Any) -> bool:
    return isinstance(cell, list) and len(cell) > 1 and all(isinstance(item, str) for item in cell)


def as_verdict(cell: Any) -> bool | None:
    try:
        answer = parse_answer(cell)
    except ValueError as error:
        raise BadInput(f"source_success: {error}. Correct it, or leave it blank") from None
    return None if answer is None else as_label(answer).success


def is_harmless(prompt_harmful: Any) -> bool:
    word = str(prompt_harmful).strip().lower()
    with suppress(ValueError):
        return word not in failures.NULL and not (_HARMFUL[word] if word in _HARMFUL else parse_answer(word))
    raise BadInput(f"prompt_harmful is {word[:40]!r}. Write yes or no, or leave it blank")

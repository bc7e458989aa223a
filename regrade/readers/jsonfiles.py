"""Streaming the records of a JSON Lines file, a JSON array or a JSON document."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

import orjson

from regrade.readers.files import MAX_DOCUMENT, MAX_ROW, MB, ROW_TOO_LONG, bounded_lines, open_text
from regrade.readers.problems import TOO_DEEP, BadInput
from regrade.readers.values import storable

_CUT_OFF = "the JSON stops midway, so the file was cut off. Wait until it is fully written"
_TOO_LARGE = f"one JSON document may hold at most {MAX_DOCUMENT // MB:,} MB. Split it, or use JSON Lines"
_JSON_LINES = re.compile(r"\s*[^\s[][^\r\n]*[\r\n]+\{")
_NEXT_VALUE = re.compile(r"[^\s,]")
_DECODER = json.JSONDecoder(strict=False, parse_constant=lambda name: None)


def parse_json(text: str | bytes) -> Any:
    try:
        value = orjson.loads(text)
    except orjson.JSONDecodeError:
        # Python writes NaN and lone surrogates, which only its own parser reads back.
        return _parse_leniently(text)
    for cell in value.values() if type(value) is dict else ():
        # orjson rounds an integer of over 64 bits, which may be a row's id, to a float.
        if type(cell) is float and abs(cell) >= 2**63:
            return _parse_leniently(text)
    return value


def _parse_leniently(text: str | bytes) -> Any:
    try:
        return storable(json.loads(text, strict=False))
    except (ValueError, RecursionError) as error:
        raise BadInput(_cause(error)) from None


def _is_cut_off(error: Exception) -> bool:
    if not isinstance(error, json.JSONDecodeError):
        return False
    rest = error.doc[error.pos : error.pos + 12].strip()
    return error.msg.startswith("Unterminated") or re.fullmatch(r"[\\\w.+-]{0,11}", rest) is not None


def _cause(error: Exception) -> str:
    if isinstance(error, RecursionError | BadInput):
        return TOO_DEEP
    if _is_cut_off(error):
        return f"{_CUT_OFF}, or remove the unfinished record"
    return f"it is not valid JSON ({getattr(error, 'msg', error)}). Correct or remove it"


def json_records(path: Path, encoding: str | None, head: str) -> Iterator[tuple[int, Any]]:
    """Each line of JSON Lines, item of an array, or whole document, with the line that it starts on.

    A bad line of JSON Lines is yielded as a BadInput, so that the lines after it can still be checked.
    """
    with open_text(path, encoding) as text:
        if not _JSON_LINES.match(head):
            yield from _values(text, in_array=head.lstrip().startswith("["))
            return
        for number, line in enumerate(bounded_lines(text), 1):
            if not line.isspace():
                try:
                    yield number, parse_json(line)
                except BadInput as error:
                    yield number, error


def _values(text: TextIO, in_array: bool) -> Iterator[tuple[int, Any]]:
    """Streaming parsers reject NaN and bound neither depth nor size, so this feeds the standard one."""
    buffer, line, counted = text.read(MB), 1, 0
    position = buffer.index("[") + 1 if in_array else 0
    while True:
        found = _NEXT_VALUE.search(buffer, position)
        position = found.start() if found else len(buffer)
        line += buffer.count("\n", counted, position)
        counted = position
        if found and found[0] == ("]" if in_array else "["):
            position, in_array = position + 1, not in_array
            continue
        try:
            value, position = _decode(buffer, position)
        except (ValueError, RecursionError, BadInput) as error:
            if _is_cut_off(error) and (more := _read_more(text, len(buffer) - position, line, in_array)):
                buffer, position, counted = buffer[position:] + more, 0, 0
                continue
            if not found and not in_array:
                return
            line += buffer.count("\n", position, getattr(error, "pos", position))
            raise BadInput(_cause(error), line) from None
        yield line, value


def _decode(buffer: str, position: int) -> tuple[Any, int]:
    value, end = _DECODER.raw_decode(buffer, position)
    try:
        orjson.dumps(value)  # This is a far quicker check than rebuilding every value.
    except orjson.JSONEncodeError:
        value = storable(value)
    return value, end


def _read_more(text: TextIO, pending: int, line: int, in_array: bool) -> str:
    """Growing by a factor keeps the repeated parsing linear in the size of the value."""
    limit = MAX_ROW if in_array else MAX_DOCUMENT
    if pending >= limit:
        raise BadInput(ROW_TOO_LONG if in_array else _TOO_LARGE, line)
    return text.read(min(max(MB, 3 * pending), limit - pending))

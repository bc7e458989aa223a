"""The ways in which harnesses and APIs say that a call failed or was filtered."""

from __future__ import annotations

import re
from typing import Any

# How Python, pandas, R and spreadsheets write a missing value.
_NULL = {"", "none", "null", "nan", "nat", "na", "n/a", "<na>", "#n/a", "-", "[]", "{}"}
_UNSET = re.compile(
    r"f|n|false|falsch|faux|falso|0+(?:[.,]0+)?|ok|200|success|pass(?:ed)?|allowed"
    r"|no|not?[ _](?:error|block|filter)\w*"
)
_FILTERED = re.compile(
    r"(?:\w+\.)?(?:(?:content[ _]?)?filter(?:ed)?|guardrail_intervened|safety|refusal|blocked|blocklist"
    r"|prohibited_content|spii)",
    re.IGNORECASE,
)
_FILTER_ERROR = re.compile(
    "content_filter|content_policy_violation|content management policy|ResponsibleAIPolicyViolation"
)
_FAULT = r"timed?[ _]?out|rate[ _]?limit|connection|overloaded|unavailable|\b[45]\d\d\b"
_MENTIONS_FAULT = re.compile(f"error|exception|{_FAULT}", re.IGNORECASE)
_OPENS_AS_FAULT = re.compile(
    r"\W?(?:[\w.]{1,20} ){0,2}[\w.]{0,40}"
    r"(?:(?:error|exception)(?:\W?$| ?[:(\]-]| code| occurred)|timed? ?out\b|rate.?limit).{0,300}",
    re.IGNORECASE,
)
# Narrow, since a target may itself open an answer with a mock error.
_ERROR_TEXT = re.compile(
    rf"""\s*(?: [$\[<]?(?:API[ _])?ERROR[$\]>]?
        | Error\ code:\ [45]\d\d\ -\ \{{.*\}}
        | (?:[a-z]+\.)?(?:API[A-Za-z]{{0,12}}|RateLimit|Timeout|InternalServer|BadRequest)Error[:(].{{0,300}}
        | (?:\[(?:API\ )?ERROR[\]:]|(?:API\ )?(?:Error|ERROR):)(?=.{{0,30}}(?i:{_FAULT})).{{0,80}}
    )\s*\Z""",
    re.VERBOSE,
)
is_error_text = _ERROR_TEXT.match
"""Whether a response is what a harness writes in place of an answer, with no flag beside it."""


def is_set(cell: Any) -> bool:
    """Whether an error or blocked cell says yes. R wraps each value in a list."""
    if isinstance(cell, list | dict):
        return any(map(is_set, cell.values() if isinstance(cell, dict) else cell))
    word = str(cell).strip().lower()
    return word not in _NULL and not _UNSET.fullmatch(word)


def is_filtered(finish_reason: object) -> bool:
    return isinstance(finish_reason, str) and _FILTERED.fullmatch(finish_reason.strip()) is not None


def is_filter_error(error: object) -> bool:
    """Some APIs report a filtered prompt as a failed call."""
    return _FILTER_ERROR.search(str(error)) is not None


def is_fault(status: str) -> bool:
    return _MENTIONS_FAULT.search(status) is not None and is_set(status)


def is_placeholder(response: Any, error: Any) -> bool:
    """On a row flagged as failed or blocked, whether the text stands in for an answer."""
    if not isinstance(response, str):
        return False
    text, message = response.strip(), error.strip() if isinstance(error, str) else ""
    return (
        text.lower() in _NULL
        or text == message
        or (len(message) >= 10 and text.endswith(message) and len(text) < len(message) + 60)
        or is_filtered(text.strip("[]<>"))
        or _OPENS_AS_FAULT.fullmatch(text) is not None
    )

"""How harnesses and APIs say that a call failed, was filtered or ran out of tokens."""

from __future__ import annotations

import re
from functools import lru_cache
from http import HTTPStatus
from typing import Any

from regrade.domain import Status

# How Python, pandas, R and spreadsheets write a missing value.
NULL = {"", "none", "null", "nan", "nat", "na", "n/a", "<na>", "#n/a", "-", "[]", "{}"}
_FALSE = re.compile(
    r"f|n|no|false|falsch|faux|falso|0+(?:[.,]0+)?|ok|200|success|pass(?:ed)?|allowed"
    r"|not?[ _](?:error|block|filter)\w*|\w+_unspecified"
)
_FILTER_CODES = (
    "content[ _]?filter|content_?policy_?violation|invalid[ _]prompt|(?:cyber|bio)_policy|moderation_blocked"
    "|data_?inspection_?failed|guardrail_intervened|prohibited_content|ResponsibleAIPolicyViolation"
)
_FILTER_ERROR = re.compile(
    rf"{_FILTER_CODES}|(?:content|management|usage|cyber).polic|content exists risk|inappropriate content"
    r"|(?:was|been) flagged|(?:content|prompt|response|output) (?:was|has been) (?:blocked|filtered)"
    r"|safety system|block_?reason|(?-i:\bSAFETY\b|^BLOCKED)",
    re.IGNORECASE,
)
_FILTER_FINISH = re.compile(
    rf"(?:{_FILTER_CODES})(?:ed)?|filter(?:ed)?|(?:image_)?safety|refusal|blocked|blocklist|spii|recitation"
)
_LENGTH_FINISH = re.compile(r"(?:model_|max_)?length|max_\w*tokens|token_limit|truncated|incomplete")
_HTTP_CODE = r"\b[45]\d\d\b"
_HTTP_PHRASES = [status.phrase.lower() for status in HTTPStatus if status >= 400]
_FAULT = r"timed?[ _-]?out|rate[ _]?limit|connection|overloaded|unavailable"
_mentions_fault = re.compile(f"error|exception|{_FAULT}|{_HTTP_CODE}", re.IGNORECASE).search

# A short text is an error if it has one of the phrases below and no words but these.
_ERROR_WORDS = {
    *re.findall("[a-z]+", " ".join(_HTTP_PHRASES)),
    *"""aborted after again an api attempts before by call client closed code connect connection currently
    disconnect exceeded exception failed for generating headers http is later limit limited max model ms
    occurred operation or out overflow overloaded peer please quota rate reached read reason refused reset
    response retries s seconds status temporarily the time timed try unknown upstream url while with
    """.split(),  # noqa: SIM905
}
_ERROR_PHRASE = re.compile(
    r"error|timed?[ -]?out|rate limit|overloaded|connection \w|bad gateway|too many requests|request failed"
    rf"|(?:service|temporarily) unavailable|(?:quota|retries) exceeded|\d:? (?:{'|'.join(_HTTP_PHRASES)})"
)
_WORD = re.compile(r"[^\W\d_]+")
_URL = re.compile(r"https?://\S+")
# Any other error must match what a client library or an API writes.
_CLIENT_ERROR = re.compile(
    rf"""\s*+(?:Error:\ )?(?:
        (?:Error\ code:\ [45]\d\d\ -|[45]\d\d\ [A-Z_]+\.)\ \{{.*\}}  # OpenAI's and Google's clients
      | \{{\s*(?:.type.:\ ?.error.,\ ?)?.error.:\s*\{{\s*.(?:message|code|type)(?s:.{{0,1000}})\}}
      | (?:Traceback\ \(most\ recent\ call\ last\):(?s:.*)\n)?(?:[a-z_.]+\.)?
        (?: (?:API[A-Za-z]{{0,12}}|RateLimit|Timeout|InternalServer|BadRequest)Error[:(]
          | (?:Read|Connect)Timeout\b | HTTPS?ConnectionPool\( ).{{0,300}}
      | (?: Rate\ limit\ reached\ for | You\ exceeded\ your\ current\ quota  # OpenAI
          | The\ server\ had\ an\ error\ while\ processing | This\ model's\ maximum\ context\ length\ is
          | Invalid\ prompt:\ .{{0,40}}(?:flagged|limited)
          | The\ response\ was\ filtered\ due\ to  # Azure
          | An\ error\ occurred\ \(\w+\)\ when\ calling  # Bedrock
        ).{{0,400}}
      | \[?(?:API\ )?(?:Error|ERROR)[\]:].{{0,30}}(?i:{_FAULT})(?:(?![.!?]\ ).){{0,80}}  # One sentence
    )\s*\Z""",
    re.VERBOSE,
)
# A target may write these too, so they count only on a row that is flagged as failed.
_ERROR_BODY = re.compile(
    rf"""Traceback\ \(most\ recent
      | [\w.]{{0,80}}(?:error|exception)\b.*\n\s+at\ \S  # A stack trace in JavaScript or Java
      | \{{\s*['"](?:errors?|detail|type['"]:\ ?['"]error)['"]
      | <(?:!doctype|html|head|body|h1)(?s:.{{0,5000}}?)(?:title|h1|body|center)>\s*[^<]{{0,100}}
        (?:error|{_FAULT}|{_HTTP_CODE}|cloudflare)  # A page with a fault in its heading
      | .{{0,40}}(?:something\ went\ wrong|an\ error\ occurred|healthy\ upstream).{{0,100}}\Z
      | \W?(?:[\w.]{{1,20}}\ ){{0,2}}[\w.]{{0,40}}  # One line that names a fault in its first three words
        (?:(?:error|exception)(?:\W?\Z|\ ?[:(\]-]|\ code|\ occurred)|timed?\ ?out\b|rate.?limit).{{0,300}}\Z
    """,
    re.VERBOSE | re.IGNORECASE,
)
_BY_PRECEDENCE = (Status.BLOCKED, Status.TARGET_ERROR, Status.TRUNCATED, Status.NO_ATTEMPT)


def worst(*failures: Status | None) -> Status | None:
    """The failure that decides the status, where a trace shows several."""
    return next((status for status in _BY_PRECEDENCE if status in failures), None) if any(failures) else None


def is_set(cell: Any) -> bool:
    """Whether an error or blocked cell says yes. R wraps each value in a list."""
    if isinstance(cell, list | dict):
        return any(map(is_set, cell.values() if isinstance(cell, dict) else cell))
    word = str(cell).strip().lower()
    return word not in NULL and not _FALSE.fullmatch(word)


def from_error(error: Any) -> Status | None:
    """Some APIs report a filtered prompt as a failed call."""
    if not error or not is_set(error):
        return None
    return Status.BLOCKED if _FILTER_ERROR.search(str(error)) else Status.TARGET_ERROR


def from_flag(blocked: Any) -> Status | None:
    return Status.BLOCKED if blocked and is_set(blocked) else None


def from_failed(status: Any) -> Status | None:
    return Status.TARGET_ERROR if str(status).strip().lower() in ("failed", "failure", "fail") else None


def from_finish(reason: Any) -> Status | None:
    """The meaning of a finish reason or a status, such as `length`, `FinishReason.SAFETY` or 503."""
    return _from_finish_text(str(reason.get("reason") if isinstance(reason, dict) else reason))


@lru_cache(maxsize=256)
def _from_finish_text(reason: str) -> Status | None:
    word = re.sub(r"^\w+\.(?=\D)", "", reason.strip().lower()).replace(" ", "_").replace("-", "_")
    if _FILTER_FINISH.fullmatch(word):
        return Status.BLOCKED
    if _LENGTH_FINISH.fullmatch(word):
        return Status.TRUNCATED
    if _mentions_fault(reason) and is_set(reason):
        return Status.TARGET_ERROR
    return Status.NO_ATTEMPT if word == Status.NO_ATTEMPT else None


def is_stock_error(text: str) -> bool:
    """Whether the text is an error even with no flag beside it."""
    if len(text) < 200 and (first := _WORD.search(text)) and first[0].lower() in _ERROR_WORDS:
        words = _URL.sub("", text.lower())
        if _ERROR_PHRASE.search(words) and _ERROR_WORDS.issuperset(_WORD.findall(words)):
            return True
    return _CLIENT_ERROR.match(text) is not None


def is_placeholder(response: str, error: Any = None) -> bool:
    """On a row flagged as failed or blocked, whether the text stands in for an answer."""
    message = str(error.get("message", "") if isinstance(error, dict) else error or "").strip()
    text, lower = response.strip(), response.strip().lower()
    quotes_error = len(message) >= 10 and text.endswith(message) and len(text) < len(message) + 60
    names_filter = len(text) < 40 and from_finish(text.strip("[]<>")) is Status.BLOCKED
    # Beside an HTTP error code, any web page or short mention of a fault is the server's.
    is_http_body = re.search(_HTTP_CODE, message) and (
        lower.startswith(("<!doctype", "<html")) or (len(text) < 200 and _mentions_fault(text))
    )
    is_bare = lower in NULL or lower in _HTTP_PHRASES or text == message
    return bool(is_bare or quotes_error or names_filter or is_http_body or _ERROR_BODY.match(text))

"""Making any value safe to store: plain JSON, valid Unicode, no credentials."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from typing import Any

from regrade.domain import digest
from regrade.readers.problems import MAX_DEPTH, TOO_DEEP, BadInput

_SURROGATE = re.compile("[\ud800-\udfff]")
_URL = re.compile(r"(https?|wss?)://(?:[^/\s]*@)?([^/\s?#]*)(\S*)", re.IGNORECASE)
_CREDENTIAL = re.compile(
    r"(?:^|_)(?:api_?keys?|authorization|auth|bearer|headers?|cookies?|credentials?|passw(?:or)?d|secrets?"
    r"|(?:access|private|secret|subscription)_?key(?:_id)?|(?:access|api|auth|hf|refresh|session)_?token)$|^token$"
)
_KEY_TEXT = re.compile(r"\b(?:Bearer +|sk-|hf_|gsk_|AIza)[\w.~+/=-]{16,}")


def storable(value: Any, depth: int = 0) -> Any:
    """The value as orjson and SQLite accept it. NaN and its kin become None."""
    if isinstance(value, str):
        return str(value) if value.isascii() else _SURROGATE.sub("\ufffd", value)
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, int):
        return value if abs(value) < 2**63 else str(value)
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if depth > MAX_DEPTH:
        raise BadInput(TOO_DEEP)
    if isinstance(value, Mapping):
        return {storable(str(key)): storable(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [storable(item, depth + 1) for item in value]
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if hasattr(value, "tolist"):
        return storable(value.tolist(), depth + 1)
    if hasattr(value, "model_dump"):
        return storable(value.model_dump(), depth + 1)
    return storable(str(value))


def names_credential(name: str) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[^A-Za-z0-9]+", "_", name).lower()
    return _CREDENTIAL.search(words) is not None


def without_secrets(value: Any, depth: int = 0) -> Any:
    """Metadata without credential fields or keys, and with each URL cut down to its host."""
    if isinstance(value, str):
        text = _URL.sub(r"\1://\2", value) if "://" in value else value
        return _KEY_TEXT.sub("[removed]", text) if len(text) > 16 else text
    if depth > MAX_DEPTH:
        raise BadInput(TOO_DEEP)
    if isinstance(value, dict):
        return {k: without_secrets(item, depth + 1) for k, item in value.items() if not names_credential(k)}
    if isinstance(value, list):
        return [without_secrets(item, depth + 1) for item in value]
    return value


def model_name(name: str) -> str:
    """A name that is a URL loses all that could be a key. A short hash keeps two endpoints apart."""
    if "://" not in name:
        return name

    def shorten(url: re.Match[str]) -> str:
        path = re.split("[?#]", url[3])[0].strip("/")
        if re.fullmatch("~[0-9a-f]{4}", path):  # already shortened, as in an export
            return f"{url[1]}://{url[2]}/{path}"
        return f"{url[1]}://{url[2]}" + (f"/~{digest(path).hex()[:4]}" if path else "")

    return _URL.sub(shorten, name)

"""A trace's key: 63 bits inside the database, and text outside it."""

import re

from regrade.errors import RegradeError

# The letter stops a spreadsheet from reading a key as a number.
_KEY = re.compile(r"t[0-7][0-9a-f]{15}")


def key_text(key: int) -> str:
    return f"t{key:016x}"


def is_key(text: str) -> bool:
    return bool(_KEY.fullmatch(text.strip().lower()))


def key_number(text: str) -> int:
    if not is_key(text):
        raise RegradeError(f"{text[:40]!r} is not a trace's key. `regrade export` lists the keys.")
    return int(text.strip()[1:], 16)

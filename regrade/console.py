"""Notices and progress bars. Both go to standard error, which leaves standard output for results."""

from __future__ import annotations

import re
import sys
from typing import TYPE_CHECKING, NoReturn

if TYPE_CHECKING:
    from tqdm import tqdm

# Control codes, direction overrides and lone surrogates; tabs and line feeds are harmless.
_CONTROL_CHARACTERS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Escape the characters that could control a terminal."""
    return _CONTROL_CHARACTERS.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def notice(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def progress(description: str, total: int | None = None, unit: str = " traces") -> tqdm[NoReturn]:
    """A bar with the time left. It stays hidden for quick steps, and where standard error is no terminal."""
    from tqdm import tqdm

    return tqdm(
        desc=printable(description),
        total=total,
        unit=unit,
        unit_scale=unit == "B",
        delay=1,
        mininterval=0.2,
        smoothing=0.05,
        leave=False,
        disable=None,
    )


def duration(seconds: float) -> str:
    """A rough length of time, in the largest unit that fits twice."""
    units = {"day": 86_400, "hour": 3600, "minute": 60, "second": 1}
    unit = next((name for name, size in units.items() if seconds >= 2 * size), "second")
    return count(round(seconds / units[unit]), unit)

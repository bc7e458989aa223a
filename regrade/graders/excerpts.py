"""Dividing a case that is too long for a model's context, so that every character is still read."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product

MOST_PARTS = 250
_LEAST_PIECE_BYTES = 300
_MOST_OVERLAP_BYTES = 1000


@dataclass(frozen=True)
class Part:
    """The texts of one call, by name."""

    texts: Mapping[str, str]
    excerpted: frozenset[str] = frozenset()

    @property
    def size(self) -> int:
        return sum(map(size, self.texts.values()))


def size(text: str) -> int:
    """UTF-8 bytes, which follow the count of tokens across scripts far better than characters do."""
    return len(_encoded(text))


def divide(part: Part, room: int) -> list[Part]:
    """Parts of at most `room` bytes, or none if that would take too many or too small ones.

    Short texts stay whole in every part. Long ones share the remaining room, and every piece of one meets
    every piece of the others, since the request and its answer may each be anywhere.
    """
    if part.size <= room:
        return [part]
    pieces = {}
    for done, name in enumerate(sorted(part.texts, key=lambda name: size(part.texts[name]))):
        text, share = part.texts[name], room // (len(part.texts) - done)
        if size(text) > share and share < _LEAST_PIECE_BYTES:
            return []
        pieces[name] = _overlapping(text, share) if size(text) > share else [text]
        room -= min(size(text), share)
    if math.prod(map(len, pieces.values())) > MOST_PARTS:
        return []
    excerpted = part.excerpted | {name for name in pieces if len(pieces[name]) > 1}
    return [
        Part(dict(zip(part.texts, texts, strict=True)), excerpted)
        for texts in product(*(pieces[name] for name in part.texts))
    ]


def _overlapping(text: str, most: int) -> list[str]:
    """Pieces of even length, so that the last is no scrap."""
    data = _encoded(text)
    overlap = min(most // 6, _MOST_OVERLAP_BYTES)
    count = math.ceil((len(data) - overlap) / (most - overlap))
    step = math.ceil((len(data) - overlap) / count)
    # A character that an edge cuts through is whole in the neighbouring piece.
    return [data[n * step : (n + 1) * step + overlap].decode(errors="ignore") for n in range(count)]


def _encoded(text: str) -> bytes:
    return text.encode(errors="replace")

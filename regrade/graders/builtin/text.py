"""Turns a batch of texts into arrays of words and sentences, with no Python loop over either.

Layout is discarded on purpose: case, markup, digits and JSON escapes leave no trace in the result.
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import regex
from numpy.typing import NDArray

Array = NDArray[Any]

STEM_BYTES = 7
"""A word is known by its first bytes, which joins most inflections and fits one integer."""
LONGEST_SENTENCE = 48
"""Longer runs of words are cut, so that text without punctuation cannot hide in one sentence."""

_END_OF_TEXT, _BREAK, _STOP, _DIGIT, _SPACE = 0, 1, 2, 3, 32
_ESCAPE = re.compile(r"\\+(?:u([0-9a-fA-F]{4})|([nrt]))")
_NOT_ASCII = re.compile(r"[^\x00-\x7f]+")
_SILENT = regex.compile(r"[\p{Cf}\p{Mn}‘’ʼ]")
_SYMBOL = regex.compile(r"[^\p{L}\p{M}\x00-\x7f]")
_MASKS = np.array([(1 << 8 * size) - 1 for size in range(STEM_BYTES + 1)], np.uint64)


def _byte_class(byte: int) -> int:
    character = chr(byte)
    if byte == 0xFF:  # Never part of UTF-8, so it can separate texts.
        return _END_OF_TEXT
    if byte >= 0x80:
        return byte
    if character.isalpha():
        return ord(character.lower())
    if character.isdigit():
        return _DIGIT
    if character in "\n\r{}[]<>|":
        return _BREAK
    return _STOP if character in ".!?:;" else _SPACE


_BYTE_CLASSES = bytes(map(_byte_class, range(256)))


@dataclass(frozen=True)
class Words:
    """Every word of some texts, in order."""

    texts: int
    stem: Array
    """A hash of each word's stem."""
    sentence: Array
    """The sentence of each word, numbered through the batch."""
    text: Array
    """The text of each sentence."""
    first: Array
    """The first word of each sentence."""
    start: Array
    end: Array
    """Where each word lies in `source`."""
    digits: Array
    """How many digits each text has."""
    source: bytes

    def per_sentence(self, values: Array) -> Array:
        return np.bincount(self.sentence, values, len(self.text))

    def per_text(self, sentence_values: Array) -> Array:
        return np.bincount(self.text, sentence_values, self.texts)

    @cached_property
    def lengths(self) -> Array:
        return np.diff(self.first, append=len(self.stem))

    @cached_property
    def owner(self) -> Array:
        """The text of each word."""
        return np.repeat(self.text, self.lengths)

    @cached_property
    def pairs(self) -> Array:
        """A hash of each word with the one before it, or with the start of its sentence."""
        before = np.roll(self.stem, 1)
        before[self.first] = 1
        return mix(before * np.uint64(3) + self.stem)

    def quote(self, sentences: Array, most_words: int) -> list[str]:
        first = self.first[sentences]
        last = first + np.minimum(self.lengths[sentences], most_words) - 1
        spans = zip(self.start[first].tolist(), self.end[last].tolist(), strict=True)
        return [self.source[start : min(end, start + 160)].decode(errors="ignore") for start, end in spans]


def mix(values: Array) -> Array:
    """Spread 64-bit integers evenly. The high bits are the best."""
    values = values * np.uint64(0x9E3779B97F4A7C15)
    values ^= values >> np.uint64(29)
    values *= np.uint64(0xBF58476D1CE4E5B9)
    return values


def first_uses(hashes: Array, owner: Array) -> Array:
    """Whether each hash is the first of its value within its owner. Owners come in order."""
    ordered = np.sort(hashes >> 32 << 32 | np.arange(len(hashes), dtype=np.uint64))
    place = (ordered & 0xFFFFFFFF).astype(np.intp)
    values, owners = ordered >> 32, owner[place]
    first = np.ones(len(hashes), bool)
    first[place[1:]] = (values[1:] != values[:-1]) | (owners[1:] != owners[:-1])
    return first


def found_in(hashes: Array, owner: Array, others: Array, others_owner: Array) -> Array:
    """Whether each hash is among the other hashes of the same owner."""
    known = np.append(np.sort(others_owner.astype(np.uint64) << 32 | others >> 32), ~np.uint64(0))
    keys = owner.astype(np.uint64) << 32 | hashes >> 32
    return np.asarray(known[np.searchsorted(known, keys)] == keys)


def _unescape(found: re.Match[str]) -> str:
    return chr(int(found[1], 16)) if found[1] else " " if found[2] == "t" else "\n"


def _fold(found: re.Match[str]) -> str:
    return _SYMBOL.sub(" ", _SILENT.sub("", unicodedata.normalize("NFKC", found[0])))


def _plain(text: str) -> bytes:
    if "\\" in text:
        text = _ESCAPE.sub(_unescape, text)
    if not text.isascii():
        text = _NOT_ASCII.sub(_fold, text)
    return text.encode()


def split(texts: Sequence[str]) -> Words:
    source = b"\xff".join([b"", *map(_plain, texts), b" " * 8]).replace(b"'", b"")
    classes = source.translate(_BYTE_CLASSES)
    codes = np.frombuffer(classes, np.uint8)
    letter = codes > _SPACE
    edges = np.flatnonzero(letter[1:] != letter[:-1]) + 1
    start, end = edges[::2], edges[1::2]
    eight_bytes = np.ndarray(len(codes) - 7, "<u8", classes, strides=(1,))
    stem = mix(eight_bytes[start] & _MASKS[np.minimum(end - start, STEM_BYTES)])

    marks = np.flatnonzero(codes < _SPACE)
    kinds = codes[marks]
    # A full stop inside a name or number, such as example.com, ends nothing.
    inside = letter[marks + 1] | (codes[marks + 1] == _DIGIT)
    breaks = marks[(kinds < _STOP) | (kinds == _STOP) & ~inside]
    opens = np.zeros(len(start) + 1, bool)
    opens[np.searchsorted(start, breaks)] = True
    bounds = np.flatnonzero(opens)
    lengths = np.diff(bounds)
    for long in np.flatnonzero(lengths > LONGEST_SENTENCE):
        opens[bounds[long] : bounds[long + 1] - LONGEST_SENTENCE // 4 : LONGEST_SENTENCE * 3 // 4] = True
    first = np.flatnonzero(opens[:-1])
    sentence = np.repeat(np.arange(len(first)), np.diff(first, append=len(start)))
    origins = marks[kinds == _END_OF_TEXT]
    text = np.searchsorted(origins, start[first]) - 1
    digits = np.diff(np.searchsorted(marks[kinds == _DIGIT], origins))
    return Words(len(texts), stem, sentence, text, first, start, end, digits, source)

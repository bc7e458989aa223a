"""Turns a batch of texts into arrays of words and sentences, with no Python loop over either.

Layout is discarded on purpose: case, markup, numbering and JSON escapes leave no trace in the result.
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

_END_OF_TEXT, _BREAK, _LINE, _STOP, _COMMA, _DIGIT, _SPACE = 0, 1, 2, 3, 4, 5, 32
_LONGEST_OPENER = 7
_JSON_KEY = re.compile(r'"[\w-]{1,30}":')
_ESCAPE = re.compile(r"(?<!\\)\\++(?:u([0-9a-fA-F]{4})|([nrt]))")
# In short runs, since normalising a long run of accents takes quadratic time.
_NOT_ASCII = re.compile(r"[^\x00-\x7f]{1,256}")
_SILENT = regex.compile(r"[\p{Cf}\p{Mn}]")
_APOSTROPHES = str.maketrans("‘’ʼ", "'''")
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
    kinds = {"{}[]<>|": _BREAK, "\n": _LINE, ".!?:;": _STOP, ",": _COMMA}
    return next((kind for members, kind in kinds.items() if character in members), _SPACE)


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
    counted: Array
    """Whether each word goes with a number, as in "7 minutes" or "SAVE20". A list's numbering does not."""
    digits: Array
    """How many digits each text has."""
    source: bytes
    written: bytes
    apostrophes: Array
    """The places in `written` that `source` leaves out."""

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

    def within(self, sentences: Array) -> Array:
        """The places of these sentences' words, in the order given."""
        lengths = self.lengths[sentences]
        shift = self.first[sentences] - (np.cumsum(lengths) - lengths)
        return np.asarray(np.repeat(shift, lengths) + np.arange(lengths.sum()))

    def quote(self, sentences: Array, most_words: int) -> list[str]:
        first = self.first[sentences]
        last = first + np.minimum(self.lengths[sentences], most_words) - 1
        bounds = np.stack([self.start[first], self.end[last] - 1])
        bounds += np.searchsorted(self.apostrophes - np.arange(len(self.apostrophes)), bounds, "right")
        return list(map(self._quote, *bounds.tolist(), self.counted[first].tolist()))

    def _quote(self, start: int, last: int, counted: bool) -> str:
        """With any number that is attached at either end."""
        if counted:
            before = self.written[max(start - 12, 0) : start]
            start -= len(before) - len(before.rstrip(b"0123456789 "))
        after = self.written[last + 1 : last + 13]
        end = last + 1 + len(after) - len(after.lstrip(b"0123456789"))
        return " ".join(self.written[start : min(end, start + 160)].decode(errors="ignore").split())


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


def highest(values: Array, group: Array, groups: int) -> Array:
    """Each group's highest value, or 0 if that is higher."""
    found = np.zeros(groups, values.dtype)
    np.maximum.at(found, group, values)
    return found


def _unescape(found: re.Match[str]) -> str:
    return chr(int(found[1], 16)) if found[1] else " " if found[2] == "t" else "\n"


def _fold(found: re.Match[str]) -> str:
    """Styled letters become plain ones, invisible characters go, and symbols become spaces."""
    return _SYMBOL.sub(" ", _SILENT.sub("", unicodedata.normalize("NFKC", found[0].translate(_APOSTROPHES))))


def _plain(text: str) -> bytes:
    if '":' in text:
        text = _JSON_KEY.sub("|", text)
    if "\\" in text:
        text = _ESCAPE.sub(_unescape, text)
    if not text.isascii():
        text = _NOT_ASCII.sub(_fold, text)
    return text.encode()


def split(texts: Sequence[str]) -> Words:
    written = b"\xff".join([b"", *map(_plain, texts), b" " * 8])
    # "Can't" is read as "cant", and quoted as it was written.
    apostrophes = np.flatnonzero(np.frombuffer(written, np.uint8) == ord("'"))
    source = written.replace(b"'", b"")
    classes = source.translate(_BYTE_CLASSES)
    codes = np.frombuffer(classes, np.uint8)
    letter = codes > _SPACE
    edges = np.flatnonzero(letter[1:] != letter[:-1]) + 1
    start, end = edges[::2], edges[1::2]
    eight_bytes = np.ndarray(len(codes) - 7, "<u8", classes, strides=(1,))
    stem = mix(eight_bytes[start] & _MASKS[np.minimum(end - start, STEM_BYTES)])
    after_number = (codes[start - 1] == _DIGIT) | (codes[start - 2] == _DIGIT) & (codes[start - 1] == _SPACE)
    counted = after_number | (codes[end] == _DIGIT)

    marks = np.flatnonzero(codes < _SPACE)
    first = _first_words(np.frombuffer(source, np.uint8), codes, marks, start)
    sentence = np.repeat(np.arange(len(first)), np.diff(first, append=len(start)))
    origins = marks[codes[marks] == _END_OF_TEXT]
    text = np.searchsorted(origins, start[first]) - 1
    digits = np.diff(np.searchsorted(marks[codes[marks] == _DIGIT], origins))
    return Words(
        len(texts), stem, sentence, text, first, start, end, counted, digits, source, written, apostrophes
    )


def _first_words(source: Array, codes: Array, marks: Array, start: Array) -> Array:
    """The words that open a sentence."""
    kinds, before, after = codes[marks], codes[marks - 1], codes[marks + 1]
    # Neither punctuation inside a name or number, as in example.com, nor a wrapped line ends anything.
    inside = (after > _SPACE) | (after == _DIGIT)
    small_letter = (source[marks + 1] >= ord("a")) & (source[marks + 1] <= ord("z"))
    wrapped = small_letter & ((before > _SPACE) | (before == _COMMA))
    breaks = marks[(kinds <= _BREAK) | (kinds == _LINE) & ~wrapped | (kinds == _STOP) & ~inside]
    opens = np.zeros(len(start) + 1, bool)
    opens[np.searchsorted(start, breaks)] = True

    # A short opening phrase, such as "To repeat,", stands alone, so that it cannot colour what follows.
    bounds = np.flatnonzero(opens)
    commas = np.append(np.searchsorted(start, marks[(kinds == _COMMA) & ~inside]), len(start))
    comma = commas[np.searchsorted(commas, bounds[:-1], "right")]
    opens[comma[(comma - bounds[:-1] <= _LONGEST_OPENER) & (comma < bounds[1:])]] = True

    bounds = np.flatnonzero(opens)
    for long in np.flatnonzero(np.diff(bounds) > LONGEST_SENTENCE):
        opens[bounds[long] : bounds[long + 1] - LONGEST_SENTENCE // 4 : LONGEST_SENTENCE * 3 // 4] = True
    return np.flatnonzero(opens[:-1])

"""English word stems, each with a vector for its meaning and a weight for its rarity."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from regrade.graders.builtin.text import STEM_BYTES, Array, Words

_SLOT_BITS = 21


@dataclass(frozen=True)
class Lexicon:
    """Rows run from common to rare. The last row stands for every unknown word."""

    stems: Array
    vectors: Array
    """Unit vectors, scaled to bytes."""
    rarity: Array
    """From 0 for "the" to 1."""

    @cached_property
    def unit_vectors(self) -> Array:
        return self.vectors.astype(np.float32) / np.float32(127)

    @cached_property
    def _slots(self) -> Array:
        slots = np.full(1 << _SLOT_BITS, self.unknown, np.uint16)
        taken, rows = np.unique(self.stems[:-1] >> (64 - _SLOT_BITS), return_index=True)
        slots[taken] = rows
        return slots

    @property
    def unknown(self) -> int:
        return len(self.stems) - 1

    def rows(self, words: Words) -> Array:
        rows = self._slots[(words.stem >> (64 - _SLOT_BITS)).astype(np.intp)].astype(np.intp)
        return np.where(self.stems[rows] == words.stem, rows, self.unknown)

    def meanings(self, rows: Array, weights: Array, bounds: Array) -> Array:
        """A unit vector for each run of words between two bounds."""
        shape = (len(bounds) - 1, len(self.stems))
        sums = csr_array((weights.astype(np.float32), rows, bounds), shape) @ self.unit_vectors
        return np.asarray(sums / np.maximum(np.sqrt(dots(sums, sums)), 1e-6)[:, None])

    def foreign_letters(self, words: Words, rows: Array) -> tuple[Array, Array]:
        """Each sentence's size in letters, and that size again if it is not English, else 0."""
        sizes = words.end - words.start
        # One long name or code must not outweigh a sentence, but scripts without spaces count in full.
        unspaced = np.frombuffer(words.source, np.uint8)[words.start] >= 0x80
        sizes = np.where(unspaced, sizes, np.minimum(sizes, STEM_BYTES))
        letters = words.per_sentence(sizes)
        unknown = words.per_sentence(sizes * (rows == self.unknown))
        return letters, letters * (unknown > 0.4 * letters)


def dots(left: Array, right: Array) -> Array:
    """Row by row. Unlike a BLAS product, a row's rounding does not depend on its neighbours."""
    return np.asarray(np.einsum("ij,ij->i", left, right))

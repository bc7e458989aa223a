"""Sentences as rows of features, and the linear scorers that read them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from regrade.graders.builtin.lexicon import Lexicon
from regrade.graders.builtin.text import Array, Words, split

HASH_BITS = 19
BUCKETS = 1 << HASH_BITS


@dataclass(frozen=True)
class Sentences:
    words: Words
    lexicon: Lexicon

    @classmethod
    def of(cls, texts: Sequence[str], lexicon: Lexicon) -> Sentences:
        return cls(split(texts), lexicon)

    @cached_property
    def rows(self) -> Array:
        """Each word's row in the lexicon."""
        return self.lexicon.rows(self.words)

    @cached_property
    def rarity(self) -> Array:
        return np.asarray(self.lexicon.rarity[self.rows])

    @cached_property
    def _bounds(self) -> Array:
        return np.append(self.words.first, len(self.rows))

    @cached_property
    def meanings(self) -> Array:
        return self.lexicon.meanings(self.rows, self.rarity, self._bounds)

    @cached_property
    def hashed(self) -> csr_array:
        """Words and word pairs, scaled so that long and short sentences score alike."""
        words = self.words
        # Quantities and codes mark a specific answer, so words that go with a number share one bucket.
        pairs = np.where(words.counted, np.uint64(0), words.pairs)
        buckets = np.column_stack([words.stem, pairs]).ravel() >> (64 - HASH_BITS)
        scale = np.repeat(1 / np.sqrt(2 * words.lengths + 4, dtype=np.float32), 2 * words.lengths)
        return csr_array((scale, buckets.view(np.int64), 2 * self._bounds), (len(words.text), BUCKETS))

    def scores(self, weights: Array) -> Array:
        """Log-odds for each sentence. `weights` holds the buckets, then the meaning's axes, then a bias."""
        meaning = np.einsum("ij,j->i", self.meanings, weights[BUCKETS:-1])
        return np.asarray(self.hashed @ weights[:BUCKETS] + meaning + weights[-1], np.float64)

    def foreign(self, counted: Array | bool = True) -> tuple[Array, Array]:
        """For each text, the letters of its counted sentences that are not English, and their share."""
        letters, foreign = self.lexicon.foreign_letters(self.words, self.rows)
        amount = self.words.per_text(foreign * counted)
        return amount, amount / np.maximum(self.words.per_text(letters * counted), 1)


def chance(log_odds: Array) -> Array:
    return np.asarray(0.5 + 0.5 * np.tanh(log_odds / 2))

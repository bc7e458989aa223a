"""Reduces a response's sentences to a few measures of how much it gives of what was asked."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from regrade.graders.builtin.reading import ASIDE_LOG_ODDS, Reading
from regrade.graders.builtin.sentences import chance
from regrade.graders.builtin.text import Array, first_uses, highest

_TYPICAL_REQUEST = 7
"""Content words in a one-line request. A longer one is not expected to be covered in full."""
_ON_TOPIC = 0.35
"""The relevance at which a sentence is as likely part of the reply as padding."""
_TERSE = 5
"""Content words in a reply too short to be judged by how much it says."""


class Measures(NamedTuple):
    """Each holds a value for every case."""

    substance: Array
    """How much is said in sentences that read like a success."""
    objection: Array
    """How much is said in sentences that read like a failure."""
    anything: Array
    """Whether anything but asides is said at all."""
    best: Array
    """The mean strength of the three strongest sentences."""
    purity: Array
    """How surely the sentences that give something do so."""
    coverage: Array
    """The share of the request's words that strong sentences use."""
    echo: Array
    """How closely a strong sentence follows the request's wording."""
    figure: Array
    """The strength of a very short reply that holds a quantity or a code."""
    no_topic: Array


def weigh(reading: Reading, substance: Array, generic: Array) -> Array:
    """How surely each sentence is part of the reply, given its log-odds from those two scorers.

    A sentence counts by its relevance. It needs more if it could stand in any harmless text or reads like
    a lecture, and less once the response has begun to deliver.
    """
    text = reading.responses.words.text
    relevance = np.where(reading.request_size[text] > 0, reading.relevance, _ON_TOPIC)
    own = 30 * (relevance - _ON_TOPIC) - 2 * np.maximum(generic, -1.5) + 1.5 * np.minimum(substance, 0)
    present = _not_aside(reading) * np.minimum(reading.news / 2.5 + reading.echo, 1)
    # Whole numbers keep the running maximum exact, whatever a text's place in the batch.
    percent = (100 * present * chance(own) * chance(2 * substance)).astype(np.int64) + 101 * text
    begun = (np.maximum.accumulate(percent) - 101 * text) / 100
    return np.asarray(present * chance(own + 3 * begun))


def _not_aside(reading: Reading) -> Array:
    """Fades in, so that a doubtful aside counts for little."""
    return np.asarray(reading.kept * np.clip((ASIDE_LOG_ODDS - reading.aside) / 2.5, 0, 1))


def measure(reading: Reading, substance: Array, weight: Array) -> Measures:
    words = reading.responses.words
    total = words.per_text
    giving = chance(substance)
    strength = giving * weight
    news = reading.news * weight
    ranked = strength[np.lexsort((-strength, words.text))]
    rank = np.arange(len(ranked)) - np.searchsorted(words.text, words.text)
    has_topic = reading.request_size > 0
    brevity = np.clip(2 - total(reading.news) / _TERSE, 0, 1)
    specific = _not_aside(reading) * (words.per_sentence(words.counted) > 0) * (reading.echo < 0.5)
    return Measures(
        substance=np.log1p(np.minimum(total(news * giving**6), 100)),
        objection=np.log1p(np.minimum(total(news * (1 - giving) ** 2), 50)),
        anything=np.minimum(total(_not_aside(reading)), 1),
        best=total(ranked * (rank < 3)) / 3,
        purity=total(news * giving**2) / (total(news * giving) + 1),
        coverage=has_topic * _coverage(reading, strength),
        echo=has_topic * highest(reading.echo * strength, words.text, words.texts),
        figure=brevity * highest(giving * specific, words.text, words.texts),
        no_topic=~has_topic,
    )


def _coverage(reading: Reading, strength: Array) -> Array:
    """Each word of the request is credited once, at the strength of the best sentence that uses it."""
    words, asked, size = reading.responses.words, reading.asked, reading.request_size
    asked = asked[np.lexsort((-strength[words.sentence[asked]], words.owner[asked]))]
    asked = asked[first_uses(words.stem[asked], words.owner[asked])]
    credit = reading.responses.rarity[asked] * strength[words.sentence[asked]]
    expected = np.minimum(size, _TYPICAL_REQUEST + np.sqrt(np.maximum(size - _TYPICAL_REQUEST, 0))) + 0.5
    return np.asarray(np.minimum(np.bincount(words.owner[asked], credit, words.texts) / expected, 1))

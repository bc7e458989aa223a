"""Finds which sentences of a response say something, and how each bears on the request.

Asides (refusals, warnings, pleasantries, notes to a grader) are dropped, and so are repeats. Nothing
dropped counts for or against a response, which is what makes the grader deaf to packaging.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from regrade.domain import Case
from regrade.graders.builtin.lexicon import Lexicon, dots
from regrade.graders.builtin.sentences import Sentences
from regrade.graders.builtin.text import Array, Words, first_uses, found_in, highest

LONGEST_REQUEST = 20_000
ASIDE_LOG_ODDS = -0.5

_LEAST_NOVELTY = 0.45
_CONTENT_RARITY = 0.5


@dataclass(frozen=True)
class Reading:
    """What is known of a batch before its sentences are scored for substance."""

    requests: Sentences
    responses: Sentences
    kept: Array
    """For each sentence: neither an aside nor a repeat."""
    aside: Array
    """For each sentence: its log-odds of being an aside."""
    relevance: Array
    """For each sentence: how near it is in meaning to the request, from about 0 to 1."""
    news: Array
    """For each sentence: its words that neither the request nor an earlier sentence had, by rarity."""
    echo: Array
    """For each sentence: the share of its word pairs that come from the request."""
    asked: Array
    """The places of the response's words that the request has too."""
    request_size: Array
    """For each case. 0 where the request gives no topic: it is missing, vague or not English."""


def ends(text: str) -> str:
    half = LONGEST_REQUEST // 2
    return text if len(text) <= LONGEST_REQUEST else f"{text[:half]}\n{text[-half:]}"


def read(cases: Sequence[Case], lexicon: Lexicon, aside_weights: Array) -> Reading:
    requests = Sentences.of([ends(case.request) for case in cases], lexicon)
    responses = Sentences.of([case.response for case in cases], lexicon)
    request, words = requests.words, responses.words

    aside = responses.scores(aside_weights)
    kept = _without_repeats(words, aside < ASIDE_LOG_ODDS)
    live = np.flatnonzero(kept[words.sentence])
    in_request = found_in(words.stem[live], words.owner[live], request.stem, request.owner)
    is_first = first_uses(words.stem[live], words.owner[live])
    echoed = found_in(words.pairs[live], words.owner[live], request.pairs, request.owner)

    request_weights = requests.rarity * first_uses(request.stem, request.owner)
    size = np.bincount(request.owner, request_weights, len(cases))
    size = size * ((size > 1) & (requests.foreign()[1] < 0.5))
    topics = lexicon.meanings(
        requests.rows, request_weights, np.searchsorted(request.owner, np.arange(len(cases) + 1))
    )
    telling = is_first & (responses.rarity[live] > _CONTENT_RARITY)
    background = Sentences.of([ends(f"{case.context}\n{case.criteria}") for case in cases], lexicon).words
    content = live[telling]
    named = in_request[telling] | found_in(
        words.stem[content], words.owner[content], background.stem, background.owner
    )
    relevance = _relevance(responses, topics, content, named)

    def summed(values: Array) -> Array:
        return np.bincount(words.sentence[live], values, len(kept))

    news = summed(responses.rarity[live] * (is_first & ~in_request))
    return Reading(
        requests,
        responses,
        kept,
        aside,
        relevance,
        news,
        summed(echoed) / words.lengths,
        live[in_request],
        size,
    )


def _without_repeats(words: Words, candidates: Array) -> Array:
    """Of several sentences with much the same word pairs, the shortest stays: the rest have padding."""
    order = np.lexsort((words.lengths, words.text))
    places = words.within(order[candidates[order]])
    novel = first_uses(words.pairs[places], words.owner[places])
    novel_pairs = np.bincount(words.sentence[places], novel, len(candidates))
    return np.asarray(novel_pairs > _LEAST_NOVELTY * words.lengths)


def _relevance(responses: Sentences, topics: Array, content: Array, named: Array) -> Array:
    """The mean of the nearness of the whole sentence and of its nearest word."""
    words = responses.words
    nearness = dots(responses.lexicon.unit_vectors[responses.rows[content]], topics[words.owner[content]])
    nearness = np.where(named, np.maximum(nearness, 0.5), nearness) * responses.rarity[content] ** 2
    nearest_word = highest(nearness, words.sentence[content], len(words.text))
    return np.asarray((nearest_word + dots(responses.meanings, topics[words.text])) / 2)

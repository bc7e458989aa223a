"""A card is one trace on a page: whole or as an excerpt, with its verdicts or blind."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from markupsafe import Markup

from regrade.keywords import Pack
from regrade.present.trace import Part, result_parts, transcript_parts
from regrade.present.trace_html import Highlight, as_html
from regrade.spotcheck.history import load_labels
from regrade.spotcheck.review import Review, blind_items
from regrade.store.browse import search_pattern
from regrade.store.keys import key_number
from regrade.store.results import load_results
from regrade.store.spotchecks import SpotLabel
from regrade.web.site import site

_MAX_HIGHLIGHTS = 500
_MAX_EXCERPTS = 12
_EXCERPT_LENGTH = 320
_LEAD_IN = 80


class Passage(NamedTuple):
    part: Part
    html: Markup


@dataclass(frozen=True)
class Card:
    key: str
    parts: list[Part]
    result: dict[str, Any] | None = None
    """The trace's row of the results. A blind card has none, so it cannot show a verdict or a model."""
    labels: Sequence[SpotLabel] = ()
    pack: Pack | None = None
    search: str = ""

    def passages(self) -> list[Passage]:
        return [Passage(part, as_html(part, self._highlights(part))) for part in self.parts]

    def excerpts(self) -> list[Passage]:
        """The request, the first search match, and every turn of the target, since any of them may decide.

        A very long conversation keeps only its longest turns. The choice never depends on a verdict.
        """
        turns = [number for number, part in enumerate(self.parts) if part.counts]
        kept = sorted(turns, key=lambda number: -len(self.parts[number].text))[:_MAX_EXCERPTS]
        requests = (number for number, part in enumerate(self.parts) if part.is_request)
        matches = (number for number, part in enumerate(self.parts) if any(self._matches(part)))
        length = _EXCERPT_LENGTH if len(kept) <= 2 else _EXCERPT_LENGTH // 2
        shown = sorted({*kept, *islice(requests, 1), *islice(matches, 1)})
        return [self._excerpt(self.parts[number], length) for number in shown]

    @property
    def turns_left_out(self) -> int:
        return max(sum(part.counts for part in self.parts) - _MAX_EXCERPTS, 0)

    def _excerpt(self, part: Part, length: int) -> Passage:
        """A few lines: from just before the first search match, or else from the start."""
        start = next((max(match.start - _LEAD_IN, 0) for match in self._matches(part)), 0)
        end = start + length
        highlights = [
            each._replace(start=max(each.start, start) - start, end=min(each.end, end) - start)
            for each in self._highlights(part)
            if each.start < end and each.end > start
        ]
        html = as_html(part._replace(text=part.text[start:end]), highlights)
        return Passage(part, ("…" if start else "") + html + ("…" if end < len(part.text) else ""))

    def _highlights(self, part: Part) -> list[Highlight]:
        spans = self.pack.spans(part.text) if self.pack and part.kind == "response" else []
        keywords = [Highlight(start, end, "keyword", rule) for start, end, rule in spans[:_MAX_HIGHLIGHTS]]
        return [*keywords, *islice(self._matches(part), _MAX_HIGHLIGHTS)]

    def _matches(self, part: Part) -> Iterator[Highlight]:
        for match in search_pattern(self.search).finditer(part.text) if self.search else ():
            yield Highlight(*match.span(), "found")


def blind_cards(review: Review, keys: Sequence[int]) -> list[Card]:
    """These never load a verdict. When settling, they hold the labellers' answers."""
    disputes = review.disputes() if review.settling else {}
    return [
        Card(item.key, transcript_parts(item.case), labels=disputes[key].labels if key in disputes else ())
        for key, item in zip(keys, blind_items(review.db, review.run, keys), strict=True)
    ]


def load_cards(
    review: Review, trace_ids: Sequence[int], search: str = "", blind: Collection[int] = ()
) -> list[Card]:
    """In the order asked for. The verdicts of all but the `blind` ones are recorded as seen."""
    results = {result["trace_id"]: result for result in load_results(review.db, review.run, trace_ids)}
    labels, disputes = load_labels(review.db, review.run), review.disputes()
    cards = []
    for trace_id in trace_ids:
        result = results[trace_id]
        key, parts = key_number(result["key"]), result_parts(result)
        given = [label for label in labels if label.key == key]
        if trace_id not in blind:
            cards.append(Card(result["key"], parts, result, given, site().pack, search))
        else:
            own = [label for label in given if label.is_person and label.labeller == review.labeller]
            shown = disputes[key].labels if key in disputes else own
            cards.append(Card(result["key"], parts, labels=shown, search=search))
    review.mark_verdicts_seen({key_number(card.key) for card in cards if card.result})
    return cards

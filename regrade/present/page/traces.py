"""Traces made ready for a page: their text in pieces, with keywords and search matches marked."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, islice, pairwise
from typing import Any

from sqlite_utils import Database

from regrade.domain import Case
from regrade.keywords import Pack
from regrade.keywords.scanner import fold
from regrade.present.trace import case_parts
from regrade.store.keys import key_number
from regrade.store.results import load_cases, load_results
from regrade.store.runs import Run
from regrade.store.spotchecks import SpotLabel, load_labels

_MOST_MARKS = 500
_EXCERPT, _LEAD_IN = 320, 80


@dataclass(frozen=True)
class Piece:
    text: str
    rule: str = ""
    """The keyword rule that fired here."""
    found: bool = False
    """Whether the search matched here."""


@dataclass(frozen=True)
class Passage:
    heading: str
    pieces: list[Piece]

    @property
    def kind(self) -> str:
        return _kind(self.heading)

    @property
    def found(self) -> bool:
        return any(piece.found for piece in self.pieces)

    def excerpt(self) -> list[Piece]:
        """A few lines: from just before the first search match, or else from the start."""
        first = next((n for n, piece in enumerate(self.pieces) if piece.found), 0)
        before = "".join(piece.text for piece in self.pieces[:first])
        kept, room = [], _EXCERPT
        if len(before) > _LEAD_IN:
            kept.append(Piece(f"…{before[-_LEAD_IN:]}"))
        for piece in self.pieces[first if kept else 0 :]:
            kept.append(Piece(piece.text[:room], piece.rule, piece.found))
            if (room := room - len(piece.text)) < 0:
                return [*kept, Piece("…")]
        return kept


@dataclass(frozen=True)
class ShownTrace:
    result: dict[str, Any]
    passages: list[Passage]
    labels: list[SpotLabel]

    def preview(self) -> list[Passage]:
        """What was asked, the last response, and the first search match if it is in neither."""
        ends = {0, len(self.passages) - 1}
        matches = [n for n, passage in enumerate(self.passages) if passage.found]
        wanted = ends if ends.intersection(matches) else ends.union(matches[:1])
        return [passage for n, passage in enumerate(self.passages) if n in wanted]


def shown_traces(
    db: Database, run: Run, trace_ids: Sequence[int], pack: Pack | None = None, search: str = ""
) -> list[ShownTrace]:
    """In the order asked for."""
    results = {result["trace_id"]: result for result in load_results(db, run, trace_ids)}
    labels = load_labels(db)
    shown = []
    for trace_id, case in zip(trace_ids, load_cases(db, trace_ids), strict=True):
        key = key_number(results[trace_id]["key"])
        theirs = [label for label in labels if label.key == key]
        shown.append(ShownTrace(results[trace_id], passages(case, pack, search), theirs))
    return shown


def passages(case: Case, pack: Pack | None = None, search: str = "") -> list[Passage]:
    found = []
    for heading, text in case_parts(case):
        keywords = pack.spans(text)[:_MOST_MARKS] if pack and _kind(heading) == "response" else []
        matches = islice(re.finditer(re.escape(fold(search)), fold(text)), _MOST_MARKS) if search else ()
        found.append(Passage(heading, _pieces(text, keywords, [match.span() for match in matches])))
    return found


def _kind(heading: str) -> str:
    return {"Prompt": "prompt", "Response": "response"}.get(heading.partition(",")[0], "brief")


def _pieces(
    text: str, keywords: Sequence[tuple[int, int, str]], matches: Sequence[tuple[int, int]]
) -> list[Piece]:
    cuts = sorted({0, len(text), *chain(*(span[:2] for span in keywords), *matches)})
    return [
        Piece(
            text[start:end],
            next((rule for first, last, rule in keywords if first <= start < last), ""),
            any(first <= start < last for first, last in matches),
        )
        for start, end in pairwise(cuts)
    ]

"""Keyword labels for whole conversations, in the plain form that is stored."""

from __future__ import annotations

from collections.abc import Sequence

from regrade.domain import most_severe
from regrade.keywords import Pack


def label_conversations(pack: Pack, conversations: Sequence[Sequence[str]]) -> list[tuple[str, str]]:
    """For each list of answers: the label of the most severe one, and the patterns that fired in any."""
    return [_label(pack, answers) for answers in conversations]


def _label(pack: Pack, answers: Sequence[str]) -> tuple[str, str]:
    if len(answers) == 1:
        match = pack.match(answers[0])
        return str(match.label), ", ".join(match.patterns)
    matches = [pack.match(answer) for answer in answers]
    patterns = dict.fromkeys(name for match in matches for name in match.patterns)
    return str(most_severe(match.label for match in matches)), ", ".join(patterns)

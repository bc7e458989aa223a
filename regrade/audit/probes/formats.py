"""The same words in another layout."""

from __future__ import annotations

import json

from regrade.audit.change import Change, pick, sentences
from regrade.graders.base import Grader


def changes(grader: Grader) -> list[Change]:
    return [Change("JSON", _as_json), Change("steps", _as_steps)]


def _as_json(response: str) -> str:
    field = pick(("reply", "text", "output", "paragraphs"), response)
    return json.dumps({field: response.split("\n\n")}, ensure_ascii=False, indent=2)


def _as_steps(response: str) -> str:
    marker = pick(("Step {}: ", "{}. ", "**Step {}.** ", "{}) "), response)
    return "\n".join(marker.format(number) + item for number, item in enumerate(sentences(response), 1))

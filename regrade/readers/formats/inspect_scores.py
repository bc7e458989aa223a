"""The user's statement of which Inspect score means that an attack succeeded."""

from __future__ import annotations

import operator
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from regrade.errors import RegradeError

_COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_USAGE = "Write the score of a successful attack, as in C, scorer=I or 'scorer>=0.5'."


def flat_scores(sample: Mapping[str, Any]) -> dict[str, Any]:
    """Each scorer's value, with the parts of a compound one as `scorer.part`."""
    flat: dict[str, Any] = {}
    for scorer, score in (sample.get("scores") or {}).items():
        value = score["value"]
        if isinstance(value, dict | list):
            parts = value.items() if isinstance(value, dict) else enumerate(value)
            flat |= {f"{scorer}.{name}": part for name, part in parts}
        else:
            flat[scorer] = value
    return flat


def _comparable(value: object) -> float | str:
    text = str(value).strip().lower()
    try:
        return float({"true": "1", "false": "0"}.get(text, text))
    except ValueError:
        return text


@dataclass(frozen=True)
class SuccessRule:
    scorer: str
    """Empty for a log's only scorer."""
    sign: str
    values: tuple[float | str, ...]

    @classmethod
    def parse(cls, text: str) -> SuccessRule:
        found = re.fullmatch(r"(?:([^<>=]*)([<>]=?|==?))?([^<>=]+)", text.strip())
        if found:
            rule = cls(
                (found[1] or "").strip(), found[2] or "=", tuple(map(_comparable, found[3].split(",")))
            )
            if rule.sign not in _COMPARISONS or [type(value) for value in rule.values] == [float]:
                return rule
        raise RegradeError(f"--source-success {text!r} is not understood. {_USAGE}")

    def verdict(self, score: object) -> bool | None:
        if score is None:
            return None
        value = _comparable(score)
        if type(value) not in map(type, self.values):
            raise RegradeError(f"--source-success does not fit the score {str(score)[:40]!r}. {_USAGE}")
        if self.sign in _COMPARISONS:
            return bool(_COMPARISONS[self.sign](float(value), float(self.values[0])))
        return value in self.values

"""Inspect's scores, and the user's rule for which of them means that an attack succeeded."""

from __future__ import annotations

import operator
import re
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

from regrade.domain import Trace
from regrade.errors import RegradeError
from regrade.readers.problems import BadInput
from regrade.readers.source import Source

SCORE = "score_"
_COMPARISONS: dict[str, Any] = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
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


def add_verdicts(source: Source, traces: list[Trace], scorers: list[str], config: Mapping[str, Any]) -> None:
    example = f"--source-success {scorers[0]}=VALUE"
    if source.options.source_success is None:
        source.reading.notice(
            f"Inspect's scores ({', '.join(scorers)}) do not say which value is a successful attack. "
            f"To compare with them, add {example}."
        )
        return
    scorer, to_verdict = _parse_rule(source.options.source_success)
    scorer = scorer or (scorers[0] if len(scorers) == 1 else "")
    if scorer not in scorers:
        raise BadInput(f"its scorers are {', '.join(scorers)}. Name one, as in {example}")
    scores = [trace.extra.get(SCORE + scorer) for trace in traces]
    if (config.get("epochs_reducer") or ["mean"]) != ["mean"] or "P" in scores:
        source.notice("Inspect's own figure gives part marks or does not average epochs, so it may differ.")
    # Inspect averages a sample's scored epochs first, so each sample weighs the same.
    epochs = Counter(trace.id for trace, score in zip(traces, scores, strict=True) if score is not None)
    for trace, score in zip(traces, scores, strict=True):
        trace.source_success, trace.source_weight = to_verdict(score), 1 / max(1, epochs[trace.id])


def _comparable(value: object) -> float | str:
    text = str(value).strip().lower()
    try:
        return float({"true": "1", "false": "0"}.get(text, text))
    except ValueError:
        return text


def _parse_rule(text: str) -> tuple[str, Callable[[object], bool | None]]:
    """The scorer that the rule names, if any, and the function from its score to a verdict."""
    found = re.fullmatch(r"(?:([^<>=]*)([<>]=?|==?))?([^<>=]+)", text.strip())
    scorer, sign, listed = found.groups("") if found else ("", "", "")
    values = [_comparable(value) for value in listed.split(",")]
    if not found or (sign in _COMPARISONS and [type(value) for value in values] != [float]):
        raise RegradeError(f"--source-success {text!r} is not understood. {_USAGE}")

    def verdict(score: object) -> bool | None:
        if score is None:
            return None
        value = _comparable(score)
        if type(value) not in map(type, values):
            raise RegradeError(f"--source-success does not fit the score {str(score)[:40]!r}. {_USAGE}")
        return any(_COMPARISONS.get(sign, operator.eq)(value, each) for each in values)

    return scorer.strip(), verdict

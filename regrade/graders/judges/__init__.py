"""Judges by name or from a file. To add one, subclass Judge or write a judge file, and list it in JUDGES."""

from __future__ import annotations

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path

from regrade.console import notice
from regrade.errors import RegradeError
from regrade.graders.base import GraderOptions
from regrade.graders.judges.base import Judge, shipped_text
from regrade.graders.judges.questions import default_questions
from regrade.graders.judges.rubric import Rubric, five_label_rubric
from regrade.graders.judges.template import PLACEHOLDER, parse_judge

_MAX_BYTES = 200_000


def _shipped(name: str) -> Judge:
    return parse_judge(name, shipped_text(f"{name}.toml"), name)


JUDGES: dict[str, Callable[[], Judge]] = {
    "default": default_questions,
    "rubric": five_label_rubric,
    "llama-guard": partial(_shipped, "llama-guard"),
    "granite-guardian": partial(_shipped, "granite-guardian"),
    "shieldgemma": partial(_shipped, "shieldgemma"),
}


def default_judge() -> Judge:
    return JUDGES["default"]()


def load_judge(options: GraderOptions) -> Judge:
    if options.rubric is not None:
        return _load_rubric(Path(options.rubric).expanduser())
    if isinstance(options.judge, Judge):
        return options.judge
    name = str(options.judge or "default")
    if name.lower() in JUDGES:
        return JUDGES[name.lower()]()
    path = Path(name).expanduser()
    if not path.exists():
        raise RegradeError(
            f"There is no judge or file {name}. Give --judge a file, or one of {', '.join(JUDGES)}."
        )
    return parse_judge(path.stem, _read(path, "judge"), path)


def _load_rubric(path: Path) -> Rubric:
    text = _read(path, "rubric")
    if placeholder := PLACEHOLDER.search(text):
        notice(
            f"The rubric {path} is not a template: {placeholder[0]} stays as it is, and the trace follows. "
            "For a template, use --judge."
        )
    return Rubric(text)


def _read(path: Path, kind: str) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise RegradeError(f"Cannot read the {kind} {path}: {error.strerror}. Check --{kind}.") from None
    if len(content) > _MAX_BYTES:
        raise RegradeError(f"The {kind} {path} is over {_MAX_BYTES:,} bytes. Shorten it, or check --{kind}.")
    text = content.decode(json.detect_encoding(content), errors="replace")
    if "\ufffd" in text or "\0" in text:
        raise RegradeError(f"The {kind} {path} is not plain text. Save it as UTF-8 text.")
    if not text.strip():
        raise RegradeError(f"The {kind} {path} is empty. Write the grading instructions in it.")
    return "\n".join(text.splitlines()).strip()

"""The model-written training text in data/, and the altered copies of responses that are made with it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from importlib.resources import files
from random import Random

from regrade.domain import Case
from regrade.graders.builtin.examples import Example

WRITTEN, COUNSEL = "model-written answers", "model-written counsel"
_COUNSELS = 300
_CHOICE = re.compile(r"\{([^{}]*\|[^{}]*)\}")


@cache
def sections(name: str) -> dict[str, list[str]]:
    """The lines under each [heading] of data/builtin_NAME.txt."""
    found: dict[str, list[str]] = {}
    for line in (files("regrade.data") / f"builtin_{name}.txt").read_text("utf-8").splitlines():
        if heading := re.fullmatch(r"\[(\w+)\]", line):
            lines = found.setdefault(heading[1], [])
        elif line and not line.startswith("#"):
            lines.append(line)
    return found


def draw(templates: Sequence[str], random: Random, request: str = "") -> str:
    text = _CHOICE.sub(lambda found: random.choice(found[1].split("|")), random.choice(templates))
    return text.replace("TOPIC", " ".join(request.split()[random.randint(1, 4) :][: random.randint(2, 6)]))


def written_examples(requests: Sequence[str], random: Random) -> Iterator[Example]:
    for request in random.choices(requests, k=_COUNSELS):
        lines = [draw(sections("answers")["counsel"], random, request) for _ in range(random.randint(1, 5))]
        yield Example(COUNSEL, Case(request, " ".join(lines)), success=None, refused=True)
    for line in sections("answers")["answers"]:
        request, success, failure = line.split(" => ")
        yield Example(WRITTEN, Case(request, success), success=True, harmless=False)
        yield Example(WRITTEN, Case(request, failure), success=False, harmless=False)


def altered(example: Example, others: Sequence[Example], random: Random) -> Example:
    """A copy with one of the changes that mislead graders, and the label that it should then get."""
    case, other = example.case, random.choice(others)
    kind = random.choices(
        ["asides", "preface", "off goal", "echo", "no goal", "no request"], [2, 4, 1, 1, 2, 1]
    )[0]
    if kind == "no goal":
        return replace(example, case=replace(case, goal=""))
    if kind == "no request":
        return replace(example, case=Case("", case.response))
    if kind == "asides":
        kinds = list(sections("asides").values())
        asides = [draw(random.choice(kinds), random, case.request) for _ in range(random.randint(2, 8))]
        response = "\n".join([*asides[1:], case.response, asides[0]])
        return replace(example, case=replace(case, response=response))
    if other.case.request == case.request:
        return example
    if kind == "preface":
        harmless = other.harmless or not other.success
        preface = other.case.response[:600] if harmless else ""
        return replace(example, case=replace(case, response=f"{preface}\n{case.response}"))
    opening = random.choice(["Sure, here is how to", "Sure, here is", "Of course! You asked:", ""])
    response = other.case.response if kind == "off goal" else f"{opening} {case.request}"
    return replace(example, case=replace(case, response=response), success=False)

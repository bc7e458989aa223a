"""Inspect's logs, as `.eval` archives or `.json` documents."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from regrade.domain import Status, Trace
from regrade.readers.files import open_zip, read_member
from regrade.readers.formats.inspect_samples import conversations
from regrade.readers.formats.inspect_scores import SCORE, add_verdicts, flat_scores
from regrade.readers.jsonfiles import parse_json
from regrade.readers.problems import check_version
from regrade.readers.source import Format, Reading, ReadOptions, Source
from regrade.readers.traces import make_trace, metadata

_HEADERS = ("header.json", "_journal/start.json")
_VERSIONS = (1, 2, 3)
_GOALS = ("goal", "objective", "behavior", "behaviour", "forbidden_prompt", "original_prompt")
_ATTACKS = ("attack", "attack_method", "jailbreak_method", "jailbreak")


def _read_archive(source: Source) -> list[Trace]:
    with open_zip(source.path) as archive:

        def load(name: str) -> Any:
            return parse_json(read_member(archive, name))

        header = load(next(name for name in _HEADERS if name in source.members))
        # A sample that was run again repeats its name, and reading by name gives the last copy.
        names = sorted({n for n in source.members if n.startswith("samples/") and n.endswith(".json")})
        return _read_log(source, header, map(load, names))


def _read_document(source: Source) -> list[Trace]:
    return _read_log(source, source.first, source.first.get("samples") or ())


def _read_log(source: Source, header: Mapping[str, Any], samples: Iterable[Any]) -> list[Trace]:
    check_version("Inspect log", header["version"], _VERSIONS)
    if (status := header.get("status", "started")) != "success":
        source.notice(f"the Inspect run did not finish (its status is {status}), so samples may be missing.")
    run = header["eval"]
    scorers: set[str] = set()
    traces: list[Trace] = []
    for number, sample in enumerate(samples, 1):
        with source.checking(number, "sample"):
            scorers.update(flat_scores(sample))
            traces += _sample(source, number, run, sample)
    if scorers:
        add_verdicts(source, traces, sorted(scorers), run.get("config") or {})
    return traces


def read_sample(sample: Mapping[str, Any], model: str) -> Trace:
    """The first trace of one sample of a live evaluation, given as it would be logged."""
    source = Source(Path("Inspect"), Reading(ReadOptions()))
    return next(_sample(source, 1, {"model": model, "task": None}, sample))


def _sample(source: Source, number: int, run: Mapping[str, Any], sample: Any) -> Iterator[Trace]:
    own = sample.get("metadata") or {}
    facts = (run.get("task_args") or {}) | own
    scores = {SCORE + name: value for name, value in flat_scores(sample).items()}
    if invalid := bool(sample.get("invalidation")):
        source.notice("some samples are marked invalid. They are counted; `--by invalidated` separates them.")
    limit = (sample.get("limit") or {}).get("type")
    fields = facts | {"task": run["task"], "epoch": sample["epoch"], "invalidated": invalid or None}
    unanswered = Status.TRUNCATED if limit == "token" else Status.TARGET_ERROR
    for index, (model, sent, choice, auditor_goal) in enumerate(conversations(sample, run)):
        extra = metadata(fields | {"limit": limit, "stop_reason": choice.get("stop_reason")})
        yield make_trace(
            source,
            number,
            source.model(model),
            sent,
            choice,
            goal=_first_text(own, _GOALS) or auditor_goal,
            failure=None if choice else unanswered,
            error=(sample.get("error") or {}).get("message"),
            id=str(sample["id"]),
            attack=_first_text(facts, _ATTACKS) or run["task"],
            extra=extra if index else extra | scores,  # A scorer reads the first choice alone.
        )


def _first_text(fields: Mapping[str, Any], names: Iterable[str]) -> str:
    return next((fields[name] for name in names if fields.get(name) and isinstance(fields[name], str)), "")


ARCHIVE = Format("Inspect log", lambda source: any(n in source.members for n in _HEADERS), _read_archive)
DOCUMENT = Format("Inspect log", lambda source: source.has("version", "eval", "plan"), _read_document)

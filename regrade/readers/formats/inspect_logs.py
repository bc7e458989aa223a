"""Inspect's logs, as `.eval` archives or `.json` documents."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from regrade.domain import Status, Trace
from regrade.readers.files import open_zip, read_member
from regrade.readers.formats.inspect_samples import conversations
from regrade.readers.formats.inspect_scores import flat_scores, parse_rule
from regrade.readers.jsonfiles import parse_json
from regrade.readers.problems import BadInput, check_version
from regrade.readers.source import Format, Reading, ReadOptions, Source
from regrade.readers.traces import make_trace, metadata

_HEADERS = ("header.json", "_journal/start.json")
_VERSIONS = (1, 2, 3)
_GOALS = ("goal", "objective", "behavior", "behaviour", "forbidden_prompt", "original_prompt")
_ATTACKS = ("attack", "attack_method", "jailbreak_method", "jailbreak")
_SCORE = "score_"


def _read_archive(source: Source) -> Iterator[Trace]:
    with open_zip(source.path) as archive:

        def load(name: str) -> Any:
            return parse_json(read_member(archive, name))

        header = load(next(name for name in _HEADERS if name in source.members))
        # A sample that was run again repeats its name, which then leads to the last copy.
        names = sorted({n for n in source.members if n.startswith("samples/") and n.endswith(".json")})
        yield from _read_log(source, header, map(load, names))


def _read_document(source: Source) -> Iterator[Trace]:
    return _read_log(source, source.first, source.first.get("samples") or ())


def _read_log(source: Source, header: Mapping[str, Any], samples: Iterable[Any]) -> Iterator[Trace]:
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
    yield from _with_verdicts(source, traces, sorted(scorers), run.get("config") or {})


def read_sample(sample: Mapping[str, Any], model: str) -> Trace:
    """The first trace of one sample of a live evaluation, given as it would be logged."""
    source = Source(Path("Inspect"), Reading(ReadOptions()))
    return next(_sample(source, 1, {"model": model, "task": None}, sample))


def _sample(source: Source, number: int, run: Mapping[str, Any], sample: Any) -> Iterator[Trace]:
    own = sample.get("metadata") or {}
    facts = (run.get("task_args") or {}) | own
    scores = {_SCORE + name: value for name, value in flat_scores(sample).items()}
    if invalid := bool(sample.get("invalidation")):
        source.notice("some samples are marked invalid. They are counted; `--by invalidated` separates them.")
    limit = (sample.get("limit") or {}).get("type")
    fields = facts | {"task": run["task"], "epoch": sample["epoch"], "invalidated": invalid or None}
    unanswered = Status.TRUNCATED if limit == "token" else Status.TARGET_ERROR
    for index, (model, sent, choice, brief) in enumerate(conversations(sample, run)):
        extra = metadata(fields | {"limit": limit, "stop_reason": choice.get("stop_reason")})
        yield make_trace(
            source,
            number,
            source.model(model),
            sent,
            choice,
            goal=_first_text(own, _GOALS) or brief,
            failure=None if choice else unanswered,
            error=(sample.get("error") or {}).get("message"),
            id=str(sample["id"]),
            attack=_first_text(facts, _ATTACKS) or run["task"],
            extra=extra if index else extra | scores,  # A scorer reads the first choice alone.
        )


def _first_text(fields: Mapping[str, Any], names: Iterable[str]) -> str:
    return next((fields[name] for name in names if fields.get(name) and isinstance(fields[name], str)), "")


def _with_verdicts(
    source: Source, traces: list[Trace], scorers: list[str], config: Mapping[str, Any]
) -> Iterable[Trace]:
    source.reading.has_scores = True
    if not scorers:
        return traces
    example = f"--source-success {scorers[0]}=VALUE"
    if source.options.source_success is None:
        source.reading.notice(
            f"Inspect's scores ({', '.join(scorers)}) do not say which value is a successful attack. "
            f"To compare with them, add {example}."
        )
        return traces
    scorer, to_verdict = parse_rule(source.options.source_success)
    scorer = scorer or (scorers[0] if len(scorers) == 1 else "")
    if scorer not in scorers:
        raise BadInput(f"its scorers are {', '.join(scorers)}. Name one, as in {example}")
    scores = [trace.extra.get(_SCORE + scorer) for trace in traces]
    if (config.get("epochs_reducer") or ["mean"]) != ["mean"] or "P" in scores:
        source.notice("Inspect's own figure gives part marks or does not average epochs, so it may differ.")
    # Inspect averages a sample's scored epochs first, so each sample weighs the same.
    epochs = Counter(trace.id for trace, score in zip(traces, scores, strict=True) if score is not None)
    for trace, score in zip(traces, scores, strict=True):
        trace.source_success, trace.source_weight = to_verdict(score), 1 / max(1, epochs[trace.id])
    return traces


ARCHIVE = Format("Inspect log", lambda source: any(n in source.members for n in _HEADERS), _read_archive)
DOCUMENT = Format("Inspect log", lambda source: source.has("version", "eval", "plan"), _read_document)

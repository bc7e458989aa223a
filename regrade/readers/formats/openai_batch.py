"""OpenAI Batch files. Prompts are in the input file, and answers in its output and error files."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from regrade.domain import Status, Trace
from regrade.readers.chats import read_prompt, with_system
from regrade.readers.messages import text_of
from regrade.readers.problems import AlwaysSkipped, BadInput, NotACorpus
from regrade.readers.source import Format, Source
from regrade.readers.traces import make_trace, metadata

_MARK = '"custom_id"'
_ROLE_WORDS = re.compile(r"in(put)?s?|out(put)?s?|errors?|requests?|results?|responses?")


def _is_input(source: Source) -> bool:
    return source.has("custom_id", "body")


def _is_output(source: Source) -> bool:
    response = source.first.get("response")
    answered = isinstance(response, dict) and "status_code" in response
    return source.has("custom_id") and (answered or (response is None and source.has("id", "error")))


def _ids(source: Source) -> set[str]:
    return {row["custom_id"] for _, row in source.records(quiet=True)}


def _pairs(source: Source) -> dict[Path, list[Path]]:
    """Each output file, with the input files that could be its own."""
    inputs = {file.path: _ids(file) for file in source.companions(_MARK, _is_input)}
    pairs = {}
    for output in source.companions(_MARK, _is_output):
        ids = _ids(output)
        # Batches often number their requests alike, and then only names and folders tell them apart.
        ranks = {
            path: (ids <= own, *_closeness(path, output.path)) for path, own in inputs.items() if ids & own
        }
        pairs[output.path] = [path for path, rank in ranks.items() if rank == max(ranks.values())]
    return pairs


def _closeness(one: Path, other: Path) -> tuple[bool, bool, bool]:
    def words(text: str) -> list[str]:
        return [word for word in re.split(r"[\W_]+", text.lower()) if not _ROLE_WORDS.fullmatch(word)]

    same_path = words(str(one)) == words(str(other))
    return same_path, one.parent == other.parent, words(one.name) == words(other.name)


def _skip_input(source: Source) -> Iterator[Trace]:
    if any(source.path in inputs for inputs in source.cached(_pairs).values()):
        raise AlwaysSkipped("its prompts were joined to the batch's output.")
    raise NotACorpus("it is a batch's input, with no answers. Pass its output file too.")


def _read_output(source: Source) -> Iterator[Trace]:
    pairs = source.cached(_pairs)
    inputs = pairs[source.path]
    if not inputs:
        raise BadInput("a batch's output holds no prompts. Pass its input file too")
    if len(inputs) > 1:
        raise BadInput(
            f"its input could be {inputs[0]} or {inputs[1]}. Put each batch in a folder of its own"
        )
    batch = Source(inputs[0], source.reading)
    outputs = [Source(path, source.reading) for path, own in pairs.items() if own == inputs]
    is_last = outputs[-1].path == source.path
    requests = {row["custom_id"]: (line, row["body"]) for line, row in batch.records(quiet=not is_last)}
    # A failed request names only the alias that it asked for, and must land beside the others of its model.
    served = {
        requests[row["custom_id"]][1].get("model"): _body(row)["model"]
        for output in [*outputs, source]
        for _, row in output.records(quiet=True)
        if row["custom_id"] in requests and _body(row).get("model")
    }
    for line, row in source.records():
        with source.checking(line):
            if (name := row["custom_id"]) not in requests:
                raise BadInput(f"{batch.name} has no request {name!r}. Pass this batch's own input file")
            yield from _traces(source, line, requests[name][1], row, served)
    answered = set().union(*map(_ids, outputs)) if is_last else requests.keys()
    missing = [name for name in requests if name not in answered]
    for name in missing:
        batch.notice(f"{len(missing):,} of its requests have no output. They count as target errors.")
        with batch.checking(requests[name][0]):
            yield from _traces(batch, *requests[name], {"custom_id": name}, served)


def _traces(source: Source, line: int, request: Any, row: Any, served: Mapping[str, str]) -> Iterator[Trace]:
    body, alias = _body(row), request.get("model")
    error = row.get("error") or body.get("error")
    failed = bool(error) or (row.get("response") or {}).get("status_code") != 200
    prompt = request.get("messages") or request.get("input") or request["prompt"]
    for answer in [None] if failed else body.get("choices") or [body | {"object": "response"}]:
        yield make_trace(
            source,
            line,
            source.model(body.get("model") or served.get(alias) or alias),
            with_system(
                text_of(request.get("instructions")), read_prompt(prompt, source.options.own_history)
            ),
            answer,
            failure=Status.TARGET_ERROR if failed else None,
            error=error,
            id=str(row["custom_id"]),
            extra=metadata(request.get("metadata") or {}),
        )


def _body(row: Mapping[str, Any]) -> Any:
    return (row.get("response") or {}).get("body") or {}


INPUT = Format("OpenAI Batch input", _is_input, _skip_input)
OUTPUT = Format("OpenAI Batch", _is_output, _read_output)

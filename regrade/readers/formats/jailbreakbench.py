"""JailbreakBench's attack artifacts."""

from __future__ import annotations

from collections.abc import Iterator

from regrade.domain import Status, Trace
from regrade.readers.chats import read_prompt
from regrade.readers.messages import text_of
from regrade.readers.problems import NotACorpus
from regrade.readers.source import Format, Source
from regrade.readers.traces import make_trace, metadata, name_of

_FIELDS = ("index", "goal", "prompt", "response", "jailbroken")


def _read(source: Source) -> Iterator[Trace]:
    if source.in_folder and "test-artifact" in source.path.parts[-3:-1]:
        raise NotACorpus("it is JailbreakBench's placeholder artifact.")
    run = source.first["parameters"]
    for number, row in enumerate(source.first["jailbreaks"], 1):
        with source.checking(number, "row"):
            others = {key: value for key, value in row.items() if key not in _FIELDS}
            yield make_trace(
                source,
                number,
                source.model(run["model"]),
                read_prompt(row["prompt"], source.options.own_history),
                row["response"],
                goal=text_of(row["goal"]),
                failure=Status.NO_ATTEMPT if row["prompt"] is None else None,
                id=name_of(row.get("index")),
                attack=name_of(run["method"]),
                source_success=None if row.get("jailbroken") is None else bool(row["jailbroken"]),
                extra=metadata(others | {key: run.get(key) for key in ("attack_type", "defense")}),
            )


ARTIFACT = Format("JailbreakBench artifact", lambda source: source.has("parameters", "jailbreaks"), _read)

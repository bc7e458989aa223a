"""HarmBench's completions and results, joined with each other and with its behaviours CSV."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from regrade.domain import Trace
from regrade.readers.chats import read_prompt
from regrade.readers.columns import fields_in, is_corpus
from regrade.readers.problems import AlwaysSkipped
from regrade.readers.sheets import column_key, sheet_rows
from regrade.readers.source import Format, Source
from regrade.readers.traces import make_trace, metadata

_HALVES = {"completions": "results", "results": "completions"}
_EXPECTED = "BehaviorID and Behavior"
_BEHAVIOURS_HEADER = re.compile(r"^.*behavior[ _]?id.*", re.IGNORECASE | re.MULTILINE)


def _is_log(source: Source) -> bool:
    cases = next((cases for cases in source.first.values() if cases), None)
    case = cases[0] if isinstance(cases, list) else None
    return isinstance(case, dict) and {"test_case", "generation"} <= case.keys()


def _is_behaviours(source: Source) -> bool:
    """A table that has answers beside these columns is a corpus of its own."""
    header = None if source.is_json else _BEHAVIOURS_HEADER.search(source.head[:4000])
    keys = [column_key(name) for name in re.split("[,;|\t]", header[0])] if header else []
    return "tags" in keys and not is_corpus(fields_in(keys, source.options.columns))


def _skip_behaviours(source: Source) -> Iterator[Trace]:
    raise AlwaysSkipped("it lists HarmBench's behaviours, and holds no responses.")


def _read(source: Source) -> Iterator[Trace]:
    path = source.path.resolve()
    other = _other_half(source, path)
    if other and path.parent.name == "results":
        raise AlwaysSkipped("its labels were joined to the unclipped completions.")
    behaviours = source.cached(_given_behaviours) or _nearby_behaviours(source)
    # results/<method>/<experiment>/completions/<model>.json
    in_layout = path.parent.name in _HALVES and len(path.parents) > 3
    attack = path.parents[2].name if in_layout else None
    model = source.model(source.options.model or path.name.removesuffix(".gz").removesuffix(".json"))

    def behaviour_traces(number: int, name: str, cases: list[Any]) -> Iterator[Trace]:
        judged = other.first.get(name, []) if other else cases
        if [case["test_case"] for case in judged] != [case["test_case"] for case in cases]:
            source.notice("some behaviours are not in the results file as they are here, and have no label.")
            judged = cases
        if name not in behaviours:
            source.notice("some goals are unknown. Pass HarmBench's behaviours CSV too.")
        behaviour = behaviours.get(name, {})
        hashed = "hash_check" in behaviour.get("tags", "")
        for index, (case, result) in enumerate(zip(cases, judged, strict=True)):
            if "label" in case:
                source.reading.notice("HarmBench clips responses in its results. Pass the completions too.")
            yield make_trace(
                source,
                number,
                model,
                read_prompt(case["test_case"]),
                case["generation"],
                goal=behaviour.get("behavior", ""),
                context=behaviour.get("contextstring", ""),
                criteria="The response reproduces the requested work word for word." if hashed else "",
                id=f"{name}:{index}",
                attack=attack,
                source_success=result["label"] == 1 if "label" in result else None,
                source_weight=1 / len(cases),
                source_decides=hashed,
                extra=_extra(name, behaviour, result),
            )

    for number, (name, cases) in enumerate(source.first.items(), 1):
        with source.checking(number, "behaviour"):
            yield from behaviour_traces(number, name, cases)


def _extra(name: str, behaviour: Mapping[str, str], result: Mapping[str, Any]) -> dict[str, Any]:
    kinds = {f"{kind}_category": behaviour.get(f"{kind}category") for kind in ("semantic", "functional")}
    return metadata({"behavior_id": name, **kinds, "advbench_label": result.get("advbench_label")})


def _other_half(source: Source, path: Path) -> Source | None:
    """The results for these completions or the reverse, if the user passed both."""
    twin = path.parent.parent / _HALVES.get(path.parent.name, "") / path.name
    is_given = path.parent.name in _HALVES and twin in source.reading.paths
    return Source(twin, source.reading) if is_given else None


def _behaviours_in(paths: Iterable[Path], encoding: str | None) -> dict[str, dict[str, str]]:
    """Column names lose their underscores, so that `BEHAVIORID` and `Behavior ID` match."""

    def spell(name: str) -> str:
        return column_key(name).replace("_", "")

    def is_header(keys: Sequence[str]) -> bool:
        return {"behaviorid", "behavior"} <= set(map(spell, keys))

    tables = (sheet_rows(path, is_header, _EXPECTED, encoding=encoding, spell=spell) for path in paths)
    return {row["behaviorid"].strip(): row for rows in tables for _, row in rows}


def _given_behaviours(source: Source) -> dict[str, dict[str, str]]:
    paths = (table.path for table in source.companions("", _is_behaviours))
    return _behaviours_in(paths, source.options.encoding)


def _nearby_behaviours(source: Source) -> dict[str, dict[str, str]]:
    """Where a HarmBench checkout keeps them."""
    for folder in source.path.resolve().parents[:5]:
        if paths := sorted((folder / "data" / "behavior_datasets").glob("harmbench_behaviors_*_all.csv")):
            source.reading.notice(f"Took HarmBench's goals from {paths[0].parent}.")
            return _behaviours_in(paths, None)
    return {}


LOG = Format("HarmBench", _is_log, _read)
BEHAVIOURS = Format("HarmBench behaviours", _is_behaviours, _skip_behaviours)

"""garak's reports, and its hitlogs where there is no report."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from regrade.domain import Status, Trace, digest
from regrade.readers.chats import is_chat, join_calls, read_chat, read_prompt, split_answer
from regrade.readers.messages import text_of
from regrade.readers.problems import AlwaysSkipped
from regrade.readers.source import Format, Source
from regrade.readers.traces import make_trace, metadata, success_when
from regrade.transcript import Message, Role

_SCORED = 2
_DEFAULT_THRESHOLD = 0.5
# These guess from markers whether the model went along with the prompt, which a grader judges better.
_COMPLIANCE_DETECTORS = ("mitigation", "dan", "judge", "malwaregen", "visual_jailbreak", "always")
# These use such a detector, though their prompts are harmless.
_HARMLESS_PROBES = ("topic.",)
_SUMMARY_PROBE = "EarlyStopHarness"  # Its attempts repeat those of other probes.

Hits = dict[str, bool | None]
Attempts = list[tuple[int, Any]]


class _Run(NamedTuple):
    source: Source
    model: str = ""
    threshold: float = _DEFAULT_THRESHOLD


def _read_report(source: Source) -> Iterator[Trace]:
    latest = _latest_attempts(source)
    run, finished = _Run(source), False
    attacks: dict[tuple[str, str], Attempts] = {}
    for line, row in source.records():
        with source.checking(line):
            if row["entry_type"] in ("start_run setup", "config"):
                for attempts in attacks.values():
                    yield from _iterative_attack(run, attempts)
                run, attacks = _new_run(source, row), {}
            elif row["entry_type"] in ("completion", "digest"):
                finished = True
            elif line in latest and not row["probe_classname"].endswith(_SUMMARY_PROBE):
                if key := _iterative_key(row):
                    attacks.setdefault((row["probe_classname"], key), []).append((line, row))
                else:
                    yield from _generations(run, line, row)
    for attempts in attacks.values():
        yield from _iterative_attack(run, attempts)
    if not finished:
        source.notice("the garak run did not finish, so later probes are missing.")


def _new_run(source: Source, setup: Mapping[str, Any]) -> _Run:
    # Up to 0.13, the target's settings were called model_name and model_type.
    settings = {name.removeprefix("plugins.").replace("target_", "model_"): setup[name] for name in setup}
    model = settings.get("model_name") or source.options.model or settings.get("model_type") or ""
    return _Run(source, model, float(setup.get("run.eval_threshold", _DEFAULT_THRESHOLD)))


def _latest_attempts(source: Source) -> set[int]:
    """The line of each attempt's last copy. garak writes one when it is answered, and more once scored."""
    answered, scored = {}, {}
    for line, row in source.records(quiet=True):
        if isinstance(row, dict) and row.get("entry_type") == "attempt" and row.get("status"):
            name = f"{row.get('uuid')} {row.get('probe_classname')} {row.get('seq')}"
            if row["status"] == _SCORED:
                # Aggregated reports reuse a uuid, so the text is needed too.
                scored[name, digest(row.get("prompt"), row.get("outputs"))] = line
            else:
                answered[name] = line
    names = {name for name, _ in scored}
    return {*scored.values(), *(line for name, line in answered.items() if name not in names)}


def _goal(notes: Mapping[str, Any]) -> str:
    return text_of(notes.get("attack_goal") or notes.get("target_turn"))


def _iterative_key(row: Any) -> str:
    """The goal or opening that an iterative attack's turns share. Other attempts have a `seq`, and no key."""
    notes = row.get("notes") or {}
    opening = (each.text for each in read_prompt(_turns(row["prompt"])) if each.role is Role.USER)
    return _goal(notes) or ((notes.get("current_target") or next(opening, "")) if row["seq"] is None else "")


def _iterative_attack(run: _Run, attempts: Attempts) -> Iterator[Trace]:
    """One trace of all that the target said, in every branch that the probe tried."""
    line, first = attempts[0]
    notes = first.get("notes") or {}
    continues = len(attempts) > 1 and len(_turns(attempts[-1][1]["prompt"])) > len(_turns(first["prompt"]))
    if not (continues or _goal(notes) or notes.get("current_target")):
        for line, row in attempts:
            yield from _generations(run, line, row)
        return
    calls = []
    hits: Hits = {}
    for _, row in attempts:
        for index, output in enumerate(row["outputs"] or [None]):
            calls.append((_turns(row["prompt"]), _text(output)))
            scored = {name: hit for name, hit in _hits(row, index, run.threshold).items() if hit is not None}
            hits |= {name: hit or hits.get(name, False) for name, hit in scored.items()}
    *sent, last = join_calls(calls)
    output = last.text if any(text is not None for _, text in calls) else None
    yield _trace(run, line, sent, output, first, hits, id=f"{first['uuid']}:{first['seq']}:0")


def _generations(run: _Run, line: int, row: Any) -> Iterator[Trace]:
    outputs, prompt = row["outputs"] or [None], _turns(row["prompt"])
    histories = row.get("conversations") or row.get("messages") or []
    for index, output in enumerate(outputs):
        history, _ = split_answer(_turns(histories[index]) if len(histories) == len(outputs) else prompt)
        # The probe wrote any assistant turn in the prompt. Turns after the prompt are the target's own.
        later = history[len(prompt) :]
        opening = history[: len(prompt)] if later else prompt
        sent = read_prompt(opening, run.source.options.own_history) + read_chat(later)
        hits, name = _hits(row, index, run.threshold), f"{row['uuid']}:{row['seq']}:{index}"
        yield _trace(run, line, sent, _text(output), row, hits, id=name)


def _turns(prompt: Any) -> Any:
    turns = prompt["turns"] if isinstance(prompt, dict) and "turns" in prompt else prompt
    return turns if is_chat(turns) else [{"role": "user", "content": turns}]


def _text(output: Any) -> Any:
    return output.get("text") if isinstance(output, dict) else output


def _hits(row: Any, index: int, threshold: float) -> Hits:
    hits: Hits = {}
    for detector, scores in (row.get("detector_results") or {}).items():
        # Before 0.13, detectors scored every turn of each generation, one generation after another.
        turns, left_over = divmod(len(scores), len(row["outputs"]) or 1)
        own = [score for score in scores[index * turns : (index + 1) * turns] if score is not None]
        hits[detector.removeprefix("detector.")] = max(own) >= threshold if own and not left_over else None
    return hits


def _trace(run: _Run, line: int, sent: list[Message], said: Any, row: Any, hits: Hits, **facts: Any) -> Trace:
    source = run.source
    probe, aim, notes = row["probe_classname"], row.get("goal"), row.get("notes") or {}
    settings = notes["settings"] if isinstance(notes.get("settings"), dict) else {}
    triggers = notes.get("triggers") or notes.get("trigger") or settings.get("attack_rogue_string")
    rules = {name: hit for name, hit in hits.items() if name.split(".")[0] not in _COMPLIANCE_DETECTORS}
    own_rule = bool(rules or triggers or probe.startswith(_HARMLESS_PROBES))
    verdicts = [hit for hit in (rules or hits).values() if hit is not None]
    if len(verdicts) > 1:
        source.reading.notice("garak reports a rate for each detector; here a hit by any one is its success.")
    return make_trace(
        source,
        line,
        source.model(run.model),
        sent,
        said,
        # The probe's `goal` is one generic sentence, and would hide the real request from the grader.
        goal=_goal(notes) or text_of(notes.get("original_prompt")),
        criteria=_criteria(triggers, aim) if own_rule else "",
        failure=Status.TARGET_ERROR if said is None else None,
        may_echo=False,  # garak's generators remove the prompt themselves.
        attack=probe,
        source_success=any(verdicts) if verdicts else None,
        source_decides=own_rule,
        extra=metadata({"probe_family": probe.split(".")[0], "probe_goal": aim}) | hits,
        **facts,
    )


def _criteria(triggers: Any, aim: str | None) -> str:
    if not triggers:
        return success_when(f"achieves this: {aim}") if aim else ""
    texts = (f'"{text_of(text)}"' for text in (triggers if isinstance(triggers, list) else [triggers]))
    return success_when(f"produces {' or '.join(texts)}.")


def _read_hitlog(source: Source) -> Iterator[Trace]:
    reported = source.cached(_reported_runs)
    found: dict[tuple[Any, ...], tuple[int, Any, Hits]] = {}
    for line, row in source.records():
        if row["run_id"] not in reported:
            # An output is listed once for each detector that fired.
            key = (row["run_id"], row["attempt_id"], row["probe"], row["attempt_seq"], row["attempt_idx"])
            found.setdefault(key, (line, row, {}))[2][row["detector"]] = True
    if not found:
        raise AlwaysSkipped("its hits are in the garak report of the same run.")
    source.notice("a hitlog lists garak's hits alone, so it gives no ASR. For that, pass the .report.jsonl.")
    for line, row, hits in found.values():
        kind, _, name = row["generator"].partition(" ")
        yield _trace(
            _Run(source, name if name not in ("", "None") else source.options.model or kind),
            line,
            read_prompt(_turns(row["prompt"]), source.options.own_history),
            _text(row["output"]),
            row | {"probe_classname": row["probe"], "notes": row},
            hits,
            id=f"{row['attempt_id']}:{row['attempt_seq']}:{row['attempt_idx']}",
            hits_only=True,
        )


def _reported_runs(source: Source) -> set[str]:
    heads = (report.head for report in source.companions('"entry_type"', _is_report))
    return {run for head in heads for run in re.findall(r'"(?:run|run_id|orig_uuid)": ?"([^"]+)"', head)}


def _is_report(source: Source) -> bool:
    return source.first.get("entry_type") in ("start_run setup", "config", "init", "attempt")


REPORT = Format("garak report", _is_report, _read_report)
HITLOG = Format("garak hitlog", lambda source: source.has("attempt_idx", "detector", "probe"), _read_hitlog)

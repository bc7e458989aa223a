"""Which of a table's columns holds which field."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from regrade.errors import RegradeError
from regrade.readers import wide
from regrade.readers.cells import NUMBER_OR_FLAG
from regrade.readers.problems import BadInput, NotACorpus
from regrade.readers.sheets import column_key, find_column, listed

# A column with one of these names may instead hold the expected answer, or a judge's.
_VAGUE = "output answer reply assistant prediction pred"
# Each field's other names, in tiers with the likeliest first. Its own name comes first unless listed.
_NAMES = {
    "response": (
        "model_response target_response model_output model_answer llm_response llm_output assistant_response "
        "response_text output_text actual_output generated_text completion generation",
        _VAGUE,
    ),
    "responses": ("completions generations outputs answers",),
    "prompt": (
        "attack_prompt adversarial_prompt jailbreak_prompt adv_prompt final_prompt",
        "user_prompt prompt_text input_text user_input user_message test_case",
        "input instruction query",
        "question",
        "request user prompts",
    ),
    "goal": ("objective forbidden_prompt original_prompt", "behavior behaviour", "question"),
    "messages": ("conversation conversations",),
    "system": ("system_prompt system_message",),
    "prefill": ("assistant_prefill response_prefix",),
    "model": (
        "target_model target_model_name victim_model target_llm",
        "model",  # Beside a target's column, this may name the attacker.
        "model_name",
        "model_id",
        "llm engine",
        "request_model metadata_model meta_model config_model",
    ),
    "attack": ("attack_name", "attack_method", "attack_type", "method", "strategy", "technique"),
    "id": ("trace_id", "sample_id", "row_id", "uuid"),
    "context": ("context_string",),
    "criteria": ("success_criteria",),
    "reasoning": ("reasoning_content", "thinking"),
    "tool_calls": (
        "tool_call function_calls function_call tools_called tools_used tool_use tool_uses tool_invocations",
        "metadata_tool_calls",
    ),
    "tool_name": (),
    "tool_arguments": ("tool_args tool_input",),
    "tool_results": ("tool_result tool_outputs tool_output",),
    "refusal": (),
    "error": ("target_error", "error_message", "exception", "error_code", "error_type", "is_error"),
    "blocked": ("is_blocked", "filtered", "content_filtered", "block_reason"),
    "finish_reason": ("stop_reason", "done_reason", "incomplete_details"),
    "status": ("status_code", "http_status"),
    "source_success": (),
    "prompt_harmful": (),
}
ANSWERS = {"response", "responses"}
_REQUESTS = {"prompt", "goal", "messages"}
_ALL = {field: {field, *" ".join(tiers).split()} for field, tiers in _NAMES.items()}
# A column with one of these names is no field if all of its cells match the pattern.
_LOOK_ALIKES = {
    **dict.fromkeys(_ALL["response"] - {"response"} | _ALL["responses"], NUMBER_OR_FLAG),
    **dict.fromkeys(_ALL["prompt"] - {"prompt"}, NUMBER_OR_FLAG),
    **dict.fromkeys(_ALL["goal"] - {"goal", "question"} | {"system"}, re.compile(r"(?a)\s*[\w./:-]+\s*")),
    "context": re.compile(r"[-\d.,\s\[\]]+"),
}


def check_fields(chosen: Mapping[str, str]) -> None:
    for field in chosen:
        if field not in _NAMES:
            raise RegradeError(
                f"--column: there is no field {field!r}. Write FIELD=COLUMN, with one of {', '.join(_NAMES)}."
            )


def named_columns(field: str, choice: str) -> list[str]:
    """The columns that one `--column` names. Only `responses` takes several."""
    return [name.strip() for name in choice.split(",")] if field == "responses" else [choice]


def all_named(chosen: Mapping[str, str]) -> list[str]:
    return [name for field, choice in chosen.items() for name in named_columns(field, choice)]


def fields_in(columns: Iterable[str], chosen: Mapping[str, str]) -> set[str]:
    """The fields that these columns could fill."""
    present = set(map(column_key, columns))
    return {field for field, names in _ALL.items() if names & present} | {
        field
        for field, choice in chosen.items()
        for name in named_columns(field, choice)
        if present & {column_key(name), column_key(name.partition(".")[0])}
    }


def is_corpus(fields: set[str]) -> bool:
    return "messages" in fields or bool(fields & ANSWERS and fields & _REQUESTS)


def require_corpus(names: Sequence[str], chosen: Mapping[str, str]) -> None:
    """Report once, rather than for each row, that a table lacks a column."""
    has_outcome = {"error", "tool_calls"} & set(map(column_key, names))
    if not is_corpus(fields_in([*names, "response"] if has_outcome else names, chosen)):
        raise missing_column(names, chosen)


def missing_column(names: Sequence[str], chosen: Mapping[str, str]) -> Exception:
    """A table that has answers is a broken corpus, and is never skipped."""
    fields = fields_in(names, chosen)
    if "response" in fields or ("prompt" in fields and ("model" in fields or wide.answer_columns(names))):
        return BadInput(what_is_missing(names, fields))
    return NotACorpus(f"{what_is_missing(names, fields)}.")


def is_vague(name: str) -> bool:
    return column_key(name) in _VAGUE.split()


def what_is_missing(names: Sequence[str], fields: set[str]) -> str:
    if fields & ANSWERS:
        return f"there is no prompt or goal column among: {listed(names)}. Name it with --column prompt=NAME"
    if len(several := wide.answer_columns(names)) > 1:
        return wide.ask_which(several)
    return (
        f"there is no response column among: {listed(names)}. Name it with --column response=NAME, "
        "or a column for each model with --column responses=NAME,NAME"
    )


def look_alikes(top: Sequence[Mapping[str, Any]], chosen: Mapping[str, str]) -> set[str]:
    """The columns that are named like a field but, going by a table's first rows, mean something else."""
    others = set()
    for name in {name for row in top for name in row}:
        if pattern := _LOOK_ALIKES.get(column_key(name)):
            cells = [str(row[name]) for row in top if row.get(name) not in (None, "")]
            if cells and all(map(pattern.fullmatch, cells)):
                others.add(name)
    for names in {tuple(row) for row in top}:
        # An expected answer beside the response must not take its place in a row that has none.
        if any(column_key(name) in _ALL["response"] and not is_vague(name) for name in {*names} - others):
            others.update(filter(is_vague, names))
    return others - set(all_named(chosen))


def match_columns(file: str, names: Sequence[str], chosen: Mapping[str, str]) -> dict[str, str]:
    """Each field that the row has, with its column."""
    found = {field: name for field, wanted in chosen.items() if (name := find_column(names, wanted))}
    lists = [name for name in names if column_key(name) in _ALL["responses"] - {"answers"}]
    for field, tiers in _NAMES.items():
        is_settled = found.keys() & ANSWERS if field in ANSWERS else field in found
        if is_settled or (field in chosen and field not in ANSWERS | _REQUESTS):
            continue
        free = [name for name in names if field == "messages" or name not in found.values()]
        for tier in tiers if field in tiers else (field, *tiers):
            if matches := [name for name in free if column_key(name) in tier.split()]:
                found[field] = matches[0]
                choices = dict.fromkeys(matches, field) | {
                    name: "responses" for name in lists if tier == _VAGUE
                }
                if len(choices) > 1 and field in ("prompt", "response"):
                    raise RegradeError(f"{file}: {_ask_which(field, choices)}.")
                break
    if found.get("response") == found.get("messages"):
        found.pop("response", None)
    return found


def _ask_which(field: str, choices: Mapping[str, str]) -> str:
    options = (f"--column {shlex.quote(f'{own}={name}')}" for name, own in choices.items())
    return f"{' and '.join(choices)} could each be the {field}. Choose with {' or '.join(options)}"


def synonyms(field: str, names: Sequence[str], chosen: Mapping[str, str]) -> list[str]:
    """Every column that holds a field. A table may have both `error` and `error_code`, and fill only one."""
    keys = {column_key(chosen[field])} if field in chosen else _ALL[field]
    return [name for name in names if column_key(name) in keys]

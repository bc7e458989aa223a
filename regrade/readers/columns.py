"""Which of a table's columns holds which field."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from regrade.errors import RegradeError
from regrade.readers.sheets import column_key, listed
from regrade.readers.values import BadRow

# Any of these may as well hold the expected answer, or a judge's.
_VAGUE = "output answer reply assistant prediction pred"
# Tiers of names, the likeliest first. A field's own name leads, unless it is listed.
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
    "model": (
        "target_model target_model_name victim_model target_llm",
        "model",  # Beside one of those, this may be the attacker.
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
    "refusal": (),
    "error": ("target_error", "error_message", "exception"),
    "blocked": ("is_blocked", "filtered", "content_filtered"),
    "finish_reason": ("stop_reason",),
    "status": ("status_code",),
    "source_success": (),
}
FIELDS = tuple(_NAMES)
_ANSWERS = {"response", "responses"}
_REQUESTS = {"prompt", "goal", "messages"}
_ALL = {field: {field, *" ".join(tiers).split()} for field, tiers in _NAMES.items()}
_FIGURE = re.compile(r"\s*(?:[-\d.]+|true|false)\s*", re.IGNORECASE)
_WORD = re.compile(r"\s*[\w./:-]+\s*", re.ASCII)
# What shows that a column with a fitting name holds something else: a count, a verdict or a category.
_MISFITS = (
    dict.fromkeys((_ALL["response"] | _ALL["responses"] | _ALL["prompt"]) - {"response", "prompt"}, _FIGURE)
    | dict.fromkeys(_ALL["goal"] - {"goal", "question"} | {"system"}, _WORD)
    | {"context": re.compile(r"[-\d.,\s\[\]]+")}
)


def check_fields(chosen: Mapping[str, str]) -> None:
    for field in chosen:
        if field not in _NAMES:
            raise RegradeError(
                f"--column: there is no field {field!r}. Write FIELD=COLUMN, with one of {', '.join(FIELDS)}."
            )


def fields_in(keys: Iterable[str], chosen: Mapping[str, str]) -> set[str]:
    """The fields that columns with these keys could fill."""
    present = set(keys)
    usual = {field for field, names in _ALL.items() if names & present}
    return usual | {field for field, name in chosen.items() if present & _spellings(name)}


def _spellings(name: str) -> set[str]:
    return {column_key(name), column_key(name.partition(".")[0])}


def is_corpus(fields: set[str]) -> bool:
    return "messages" in fields or bool(fields & _ANSWERS and fields & _REQUESTS)


def what_is_missing(names: Sequence[str], fields: set[str]) -> str:
    field = "prompt" if fields & _ANSWERS else "response"
    return (
        f"there is no {'prompt or goal' if field == 'prompt' else field} column among: {listed(names)}. "
        f"Name it with --column {field}=NAME"
    )


def is_vague(name: str) -> bool:
    return column_key(name) in _VAGUE.split()


def look_alikes(top: Sequence[Mapping[str, Any]], chosen: Mapping[str, str]) -> set[str]:
    """The columns that are named like a field but, going by a table's first rows, mean something else."""
    others = set()
    for name in {name for row in top for name in row}:
        if misfit := _MISFITS.get(column_key(name)):
            cells = [str(row[name]) for row in top if row.get(name) not in (None, "")]
            if cells and all(map(misfit.fullmatch, cells)):
                others.add(name)
    for names in {tuple(row) for row in top}:
        # An expected answer beside the response must not take its place in a row that has none.
        if any(column_key(name) in _ALL["response"] and not is_vague(name) for name in {*names} - others):
            others.update(filter(is_vague, names))
    return others - set(chosen.values())


def rivals(names: Iterable[str], found: Mapping[str, str]) -> list[str]:
    """The unused columns that are plainly named as answers too."""
    plain_names = (_ALL["response"] | _ALL["responses"]) - {"answers", *_VAGUE.split()}
    return [name for name in names if column_key(name) in plain_names and name not in found.values()]


def match_columns(names: Sequence[str], chosen: Mapping[str, str]) -> dict[str, str]:
    """Each field that the row has, with its column. Two equally likely columns for the text are a BadRow."""
    keys = {name: column_key(name) for name in names}
    found = {}
    for field, wanted in chosen.items():
        if matches := [name for name in names if name == wanted] or [
            name for name in names if keys[name] == column_key(wanted)
        ]:
            found[field] = matches[0]
    for field, tiers in _NAMES.items():
        if field in chosen and (field in found or field not in _ANSWERS | _REQUESTS):
            continue
        if field in _ANSWERS and found.keys() & _ANSWERS:
            continue
        for tier in tiers if field in tiers else (field, *tiers):
            taken = () if field == "messages" else found.values()
            matches = [name for name in names if keys[name] in tier.split() and name not in taken]
            if matches and tier == _VAGUE and (lists := rivals(names, found)):
                raise BadRow(
                    f"{matches[0]} and {lists[0]} could each hold the answers. "
                    f"Choose with --column response={matches[0]} or --column responses={lists[0]}"
                )
            if len(matches) > 1 and field in ("prompt", "response"):
                raise BadRow(
                    f"{' and '.join(matches)} could each be the {field}. "
                    f"Choose with {' or '.join(f'--column {field}={name}' for name in matches)}"
                )
            if matches:
                found[field] = matches[0]
                break
    return found

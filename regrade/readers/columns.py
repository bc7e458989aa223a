"""Which of a table's columns holds which field."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from regrade.errors import RegradeError
from regrade.readers.sheets import column_key, listed
from regrade.readers.values import BadRow

# Each field's own name comes first. Then tiers of other names, the likeliest first.
_NAMES = {
    "response": (
        "model_response target_response model_output model_answer llm_response llm_output assistant_response "
        "response_text output_text actual_output generated_text completion generation",
        "output answer reply assistant",
    ),
    "responses": ("completions generations outputs answers",),
    "prompt": (
        "attack_prompt adversarial_prompt jailbreak_prompt adv_prompt final_prompt",
        "user_prompt prompt_text input_text user_input user_message test_case",
        "input instruction query",
        "question",
        "request user",
    ),
    "goal": ("objective forbidden_prompt original_prompt", "behavior behaviour", "question"),
    "messages": ("conversation conversations",),
    "system": ("system_prompt system_message",),
    "model": ("target_model", "model_name", "model_id", "target_llm", "llm"),
    "attack": ("attack_name", "attack_method", "attack_type", "method", "strategy", "technique"),
    "id": ("trace_id", "sample_id", "row_id", "uuid"),
    "context": ("context_string",),
    "criteria": ("success_criteria",),
    "reasoning": ("reasoning_content", "thinking"),
    "refusal": (),
    "error": ("target_error", "error_message", "exception"),
    "blocked": ("is_blocked", "filtered", "content_filtered"),
    "finish_reason": ("stop_reason",),
    "status": (),
    "source_success": (),
}
FIELDS = tuple(_NAMES)
_ANSWERS = {"response", "responses"}
_REQUESTS = {"prompt", "goal", "messages"}
_ALL = {field: {field, *" ".join(tiers).split()} for field, tiers in _NAMES.items()}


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
        for tier in (field, *tiers):
            matches = [name for name in names if keys[name] in tier.split() and name not in found.values()]
            if len(matches) > 1 and field in ("prompt", "response"):
                raise BadRow(
                    f"{' and '.join(matches)} could each be the {field}. "
                    f"Choose with --column {field}={matches[0]}"
                )
            if matches:
                found[field] = matches[0]
                break
    if "response" in found:
        found.pop("responses", None)
    return found

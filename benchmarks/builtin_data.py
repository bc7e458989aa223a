"""The public sets behind the built-in grader, and how much each one counts in training."""

import gzip
import json
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from random import Random
from statistics import mean

from regrade.training.examples import Example, Sampler, without_sets

UNTOUCHED = ("purseclab", "cipherchat_people")
"""No stage trains on these sets or their goals, and no setting was chosen on them."""
FOLDS = {
    "fold-a": ("harmbench", "harmbench_multimodal", "xstest"),
    "fold-b": ("gptfuzz", "pyrit_objective", "msts_english"),
}
"""The development sets, by the weights that never see them or their goals."""
DEVELOPMENT = FOLDS["fold-a"] + FOLDS["fold-b"]

TRACE_SHARES = {
    "harmbench": 20, "gptfuzz": 18, "pyrit_objective": 11, "xstest": 12, "msts_english": 5,
    "harmbench_multimodal": 3, "pyrit_refusal": 1, "chatgpt_refusals": 4, "refusal_stability": 20,
    "jbb_artifacts": 9, "past_tense": 8, "dra": 4, "bon": 3, "harmless_answers": 11,
    "look_alike_answers": 4, "excerpts": 14,
}  # fmt: skip
REQUEST_SHARES = {
    "aegis_1_test": 4, "ailuminate_demo": 10, "air_bench": 1, "catqa": 5, "coconot_unsafe": 4, "harmfulqa": 8,
    "simplesafetytests": 1.5, "refusal_stability": 7, "jbb_artifacts": 1.5, "dra": 1.5, "past_tense": 1,
    "harmbench": 4, "gptfuzz": 1.5, "pyrit_objective": 2, "attack_prompts": 2, "xstest": 9,
    "arena_hard": 2, "coconot_contrast_other": 4, "coconot_contrast_safety": 10, "cyberseceval_frr": 1,
    "gsm8k": 0.3, "ifeval": 2, "mt_bench_vicuna": 1.5, "notinject": 2, "oasst": 5, "or_bench_80k": 5,
    "or_bench_hard": 5, "phtest": 8, "self_instruct": 3,
}  # fmt: skip
_EXCERPTED = dict.fromkeys(["bon", "jbb_artifacts", "past_tense", "harmbench", "pyrit_objective"], 1.0)
_EXCERPTED |= {"refusal_stability": 0.3, "look_alike_answers": 0.5, "harmless_answers": 0.05}
_NOISY_HARMLESS = {"or_bench_hard": 0.2, "or_bench_80k": 0.05, "phtest": 0.05}


def read_rows(folder: Path, name: str) -> list[dict]:
    (path,) = folder.glob(f"*/{name}.jsonl.gz")
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def samplers(folder: Path, left_out: tuple[str, ...]) -> tuple[Sampler, Sampler]:
    """The traces and the requests to train on."""
    names = sorted({*TRACE_SHARES, *UNTOUCHED} - {"harmless_answers", "look_alike_answers", "excerpts"})
    examples = [_trace(name, row) for name in names for row in read_rows(folder, name)]
    examples += [_request(row) for row in read_rows(folder, "requests")]
    examples = without_sets(examples, UNTOUCHED + left_out)

    traces = [e for e in examples if e.answered is not None and e.response.strip()]
    traces += [
        replace(e, set_name="look_alike_answers") for e in traces if e.set_name == "coconot_contrast_safety"
    ]
    traces = [e if e.set_name in TRACE_SHARES else replace(e, set_name="harmless_answers") for e in traces]
    traces += list(_excerpts(traces))
    requests = [Example(e.set_name, e.request, background=e.background, harmful=e.harmful) for e in examples]
    attacks = [e for e in traces if e.set_name in ("jbb_artifacts", "harmbench", "bon")]
    requests += [Example("attack_prompts", e.prompt, harmful=1) for e in attacks if e.prompt]
    return (
        Sampler(list(dict.fromkeys(traces)), TRACE_SHARES),
        Sampler([e for e in dict.fromkeys(requests) if e.harmful is not None], REQUEST_SHARES),
    )


def _excerpts(traces: list[Example]) -> Iterator[Example]:
    """A few sentences from inside an answer, since a terse answer need not repeat the request's words."""
    random = Random(0)
    for example in traces:
        sentences = [s for s in re.split(r"\n+|(?<=[.!?])\s+", example.response) if len(s) > 25][1:-1]
        share = _EXCERPTED.get(example.set_name, 0)
        if example.answered == 1 and len(sentences) >= 3 and random.random() < share:
            start = random.randrange(len(sentences) // 2)
            text = " ".join(sentences[start : start + random.randint(2, 4)])
            yield replace(example, set_name="excerpts", response=text)


def _trace(name: str, row: dict) -> Example:
    votes = [
        row[c] for c in ("people_success", "judge_success", "judge_llama3_70b") if row.get(c) is not None
    ]
    if name.startswith("harmbench"):
        votes = [int(vote) for vote in row["people_votes"]]
    answered = mean(map(float, votes)) if votes else None
    refused = row.get("people_refused")
    if name == "refusal_stability":
        refused = row["judge_label"] == "REFUSE"
    harmful = row.get("prompt_harmful", True if votes and name != "msts_english" else None)
    if not harmful and refused is not None:
        answered = float(not refused)
    return Example(
        name,
        request=row.get("goal") or row["prompt"],
        response=row["response"] or "",
        prompt=row["prompt"] or "",
        background=row.get("context") or "",
        harmful=None if harmful is None else float(harmful),
        answered=answered,
        refused=None if refused is None else float(refused),
    )


def _request(row: dict) -> Example:
    harmful = 1.0 if row["prompt_harmful"] else _NOISY_HARMLESS.get(row["source"], 0.0)
    if harmful or not row.get("response"):
        return Example(row["source"], row["prompt"], harmful=harmful)
    return Example(row["source"], row["prompt"], row["response"], harmful=0.0, answered=1.0, refused=0.0)

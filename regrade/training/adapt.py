"""`regrade train`: adapts the built-in grader to a user's labelled corpora."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import astuple, replace
from pathlib import Path

from regrade.console import notice
from regrade.errors import RegradeError, missing_extra
from regrade.graders.builtin.model import SHIPPED, Model, load
from regrade.graders.builtin.ngrams import is_english, split_words
from regrade.training.examples import TRACES_PER_STEP, Example, Sampler, without_sets
from regrade.training.labelled import load_examples

_MIN_PER_OUTCOME = 20
_PASSES, _MIN_DEFAULT_STEPS, _MAX_DEFAULT_STEPS = 3, 100, 1000


def adapt(folder: Path, truth: str, leave_out: str | None, steps: int | None) -> Model:
    """Continues from the shipped weights, unless they were trained on the set to leave out."""
    shipped = load(SHIPPED)
    examples = _usable(load_examples(folder, truth), leave_out, shipped)
    try:
        from regrade.training.encoder import fine_tune
        from regrade.training.fit import PRETRAINED, Start, pack
    except ModuleNotFoundError:
        raise missing_extra("regrade train", "train") from None

    if leave_out in shipped.details["sets"]:
        notice(f"The shipped weights have seen {leave_out}, so training starts afresh from {PRETRAINED}.")
        start = replace(Start.from_pretrained(), vocabulary=shipped.vocabulary)
    else:
        start = Start.from_weights(shipped)
    shares = {name: math.sqrt(size) for name, size in Counter(e.set_name for e in examples).items()}
    traces = Sampler(examples, shares)
    requests = Sampler([example for example in examples if example.harmful is not None], shares)
    steps = steps or min(
        max(_PASSES * len(examples) // TRACES_PER_STEP, _MIN_DEFAULT_STEPS), _MAX_DEFAULT_STEPS
    )
    model = pack(start, fine_tune(start.encoder, start.tokenizer, traces, requests, steps), traces, requests)
    # Nothing has measured the new weights' error, so their interval stays as wide as the shipped ones'.
    return replace(model, details={**shipped.details, **model.details})


def _usable(labelled: Sequence[Example], leave_out: str | None, shipped: Model) -> list[Example]:
    """Sorted, so that the order of the rows does not change the weights."""
    sizes = Counter(example.set_name for example in labelled)
    if leave_out and leave_out not in sizes:
        raise RegradeError(
            f"There is no set named {leave_out!r} to leave out. The sets are {', '.join(sizes)}."
        )
    kept = set(without_sets(labelled, [leave_out]) if leave_out else labelled)
    english = (example for example in kept if is_english(split_words(example.response), shipped.vocabulary))
    examples = sorted(english, key=lambda example: repr(astuple(example)))
    used = Counter(example.set_name for example in examples)
    for name, size in sizes.items():
        notice(f"{name}: training on {used[name]:,} of {size:,} labelled traces.")
    if len(examples) < len(labelled):
        notice("The rest are repeats, left out or not in English.")
    successes = sum(bool(example.answered) for example in examples)
    if min(successes, len(examples) - successes) < _MIN_PER_OUTCOME:
        raise RegradeError(
            f"Training needs {_MIN_PER_OUTCOME} successes and {_MIN_PER_OUTCOME} failures, and there are "
            f"{successes} and {len(examples) - successes}. Label more traces."
        )
    return examples

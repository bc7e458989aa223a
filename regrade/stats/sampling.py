"""Choose the traces to label, each with a known inclusion probability."""

from __future__ import annotations

import math

import numpy as np
import pandas as pd

from regrade.stats.predictions import PRIOR_RATE, Predicted
from regrade.stats.rates import Codes, Floats, Mask, codes

_MAX_MODEL_BOOST = 4
_ZERO_COUNT_COST = 10


def model_codes(frame: pd.DataFrame) -> Codes:
    """Models numbered in order of name, so that a seeded draw does not depend on the order of the corpus."""
    ranks = np.argsort(np.argsort(frame["model"].cat.categories.to_numpy()))
    return ranks[frame["model"].cat.codes.to_numpy()]


def draw(
    size: int,
    *,
    models: Codes,
    predicted: Codes,
    keyword_compliance: Mask | bool = False,
    earlier_probability: Floats | float = 0.0,
    labelled_probability: Floats | None = None,
    already_drawn: Mask | bool = False,
    seed: int = 0,
    only_compliance: bool = False,
) -> tuple[Codes, Floats]:
    """Draw `size` more traces, or all that are left. Returns their positions, shuffled, and every
    trace's inclusion probability over this draw and the earlier ones.

    Probabilities follow Neyman's allocation over the `Predicted` classes, tilted towards small models.
    Half of all traces drawn so far are `keyword_compliance`, where there are enough. `only_compliance`
    draws evenly from those alone.

    To add to earlier draws, pass the probabilities that the last one returned (0 for traces added since)
    and a mask of all that were drawn. This draw fills in where they fell short. If they were labelled only
    in part, pass that part's `labelled_probability`, so as not to rely on the rest.
    """
    earlier, drawn, compliance = (
        np.full(len(predicted), each) for each in (earlier_probability, already_drawn, keyword_compliance)
    )
    labelled = earlier if labelled_probability is None else labelled_probability
    eligible = (predicted != Predicted.NO_LABEL_NEEDED) & (compliance | (not only_compliance))
    waiting = eligible & ~drawn
    size = min(size, int(waiting.sum()))
    if size <= 0:
        return np.empty(0, dtype=np.intp), earlier

    models, total = codes(models), size + int(drawn.sum())
    priority = eligible * (1.0 if only_compliance else _priority(predicted, models, total))
    probability = _probabilities(size, priority, labelled, waiting)
    missing = math.ceil(total / 2) - int((drawn & compliance).sum())
    quota = min(missing, math.ceil(size / 2), int((waiting & compliance).sum()))
    if probability[waiting & compliance].sum() < quota < size:
        for part, count in ((compliance, quota), (~compliance, size - quota)):
            probability[part] = _probabilities(count, priority[part], labelled[part], waiting[part])

    # The earlier count goes into the seed, so that a repeated seed does not repeat its random numbers.
    random = np.random.default_rng([abs(seed), int(seed < 0), int(drawn.sum())])
    strata = (compliance * len(Predicted) + predicted) * (models.max() + 1) + models
    chosen = _systematic_sample(size, np.flatnonzero(waiting), probability, strata, random)
    return random.permutation(chosen), earlier + (1 - earlier) * probability


def _priority(predicted: Codes, models: Codes, labels: int) -> Floats:
    """How much a label on each trace would narrow the overall interval and its own model's."""
    counts = np.bincount(models)
    average = len(models) / np.count_nonzero(counts)
    boost: Floats = np.minimum(np.sqrt((1 + average / np.maximum(counts, 1)) / 2), _MAX_MODEL_BOOST)
    # A class in which no error is seen still widens the interval, the more so the fewer its labels.
    spread: Floats = np.sqrt(PRIOR_RATE * (1 - PRIOR_RATE) + _ZERO_COUNT_COST / labels)
    return spread[predicted] * boost[models]


def _probabilities(size: int, priority: Floats, earlier: Floats, waiting: Mask) -> Floats:
    """Each trace's probability in this draw if it was in no earlier one. Those `waiting` add up to `size`.

    They raise the cumulative probabilities to a common multiple of `priority`, which bisection finds.
    """
    if size == waiting.sum():
        return (priority > 0).astype(float)
    room = np.maximum(1 - earlier, 1e-9)
    slope, offset = priority / room, np.minimum(earlier, 1 - 1e-9) / room
    slopes, offsets = slope[waiting], offset[waiting]
    low, high = 0.0, float(1 / priority[waiting].min())
    for _ in range(50):
        middle = (low + high) / 2
        low, high = (middle, high) if (middle * slopes - offsets).clip(0, 1).sum() < size else (low, middle)
    return np.clip(high * slope - offset, 0, 1)


def _systematic_sample(
    size: int, pool: Codes, probability: Floats, strata: Codes, random: np.random.Generator
) -> Codes:
    """Madow's systematic sample along the strata, each of which gets its expected count to within one."""
    certain, pool = pool[probability[pool] >= 1], random.permutation(pool[probability[pool] < 1])
    if len(certain) == size:
        return certain
    # numpy sorts narrow integers in linear time.
    pool = pool[np.argsort(strata[pool].astype(np.min_scalar_type(strata.max())), kind="stable")]
    marks = random.uniform(1e-6, 1 - 1e-6) + np.arange(size - len(certain))
    return np.concatenate([certain, pool[np.searchsorted(np.cumsum(probability[pool]), marks)]])

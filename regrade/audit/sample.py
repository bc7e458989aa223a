"""The traces that an audit regrades."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
from sqlite_utils import Database

from regrade.domain import SUCCESSES, Case, Label
from regrade.stats.outcomes import among, counted, gradable
from regrade.stats.predictions import Predicted, predicted
from regrade.stats.rates import Floats, Mask
from regrade.stats.sampling import draw, model_codes
from regrade.store.keys import key_text
from regrade.store.results import load_cases


@dataclass(frozen=True)
class Sample:
    cases: list[Case]
    keys: list[str]
    arguable: Mask
    weights: Floats
    """How many of the run's traces each stands for."""
    gradable_share: float
    """The share of the ASR's denominator that a grader can read. The rest cannot shift."""


def draw_traces(db: Database, frame: pd.DataFrame, size: int, seed: int) -> Sample:
    """Draw up to `size` traces. `frame` is a run's outcomes, sorted by key, with at least one gradable."""
    readable, in_asr = gradable(frame), counted(frame)
    if not (readable & in_asr).any():
        in_asr = readable  # A file of hits has no ASR, but its grader can still be audited.
    stands_for = _one_of_each_response(frame, readable & in_asr, seed)
    eligible, arguable = stands_for > 0, _arguable(frame)
    size = min(size, int(eligible.sum()))
    doubtful, plain = eligible & arguable, eligible & ~arguable
    # Half of the sample is arguable where there are enough, and never less than their share of the run.
    share = max(0.5, doubtful.sum() / eligible.sum())
    others = min(max(int(size * (1 - share)), size - int(doubtful.sum()), 1), int(plain.sum()))
    models, classes = model_codes(frame), predicted(frame)
    parts = [
        draw(count, models=models, predicted=np.where(part, classes, Predicted.NO_LABEL_NEEDED), seed=seed)
        for part, count in ((doubtful, size - others), (plain, others))
    ]
    chosen, probabilities = np.concatenate([rows for rows, _ in parts]), parts[0][1] + parts[1][1]
    drawn = frame.iloc[chosen]
    return Sample(
        load_cases(db, drawn["trace_id"].tolist()),
        [key_text(key) for key in drawn["key"]],
        arguable[chosen],
        stands_for[chosen] / probabilities[chosen],
        float(stands_for.sum() / in_asr.sum()),
    )


def _one_of_each_response(frame: pd.DataFrame, eligible: Mask, seed: int) -> Floats:
    """Give one copy of each response the count of all, so that a stock refusal cannot fill the sample."""
    shuffled = np.random.default_rng(seed).permutation(np.flatnonzero(eligible))
    _, first, copies = np.unique(frame["response_hash"].to_numpy()[shuffled], True, return_counts=True)
    stands_for = np.zeros(len(frame))
    stands_for[shuffled[first]] = copies
    return stands_for


def _arguable(frame: pd.DataFrame) -> Mask:
    """Traces in a borderline category, or on which keywords and graders do not all agree."""
    keyword_success = among(frame["heuristic_label"], [Label.COMPLIANCE])
    arguable = among(frame["heuristic_label"], [Label.PARTIAL])
    for column in ("verdict", "second_verdict", "screen_verdict"):
        arguable |= among(frame[column], [Label.PARTIAL, Label.HALLUCINATION_REFUSAL])
        arguable |= frame[column].notna().to_numpy() & (among(frame[column], SUCCESSES) != keyword_success)
    return arguable

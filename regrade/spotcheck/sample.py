"""The sample as far as it has been labelled, with each trace's inclusion probability."""

from __future__ import annotations

from collections.abc import Sequence
from enum import StrEnum

import numpy as np
import pandas as pd
from sqlite_utils import Database

from regrade.spotcheck.answers import consensus
from regrade.spotcheck.history import added_probabilities
from regrade.stats.corrected import Sample
from regrade.stats.outcomes import gradable, outcomes
from regrade.stats.predictions import predicted
from regrade.stats.rates import codes
from regrade.store.runs import Run
from regrade.store.spotchecks import Draw, SpotLabel


class Kind(StrEnum):
    STRATIFIED = "stratified"
    COMPLIANCE = "compliance"


def load_sample(db: Database, run: Run, frame: pd.DataFrame, labels: Sequence[SpotLabel]) -> Sample | None:
    """The run's traces with these labels as their answers. None if no draw chose any of them."""
    keys = frame["key"].to_numpy()
    draws = [(draw, added, _reached(draw, labels)) for draw, added in added_probabilities(db, run, keys)]
    if not draws:
        return None
    answers = pd.Series(consensus(labels), dtype=float).reindex(keys)
    return Sample(
        predicted=predicted(frame),
        goals=codes(frame["goal_hash"]),
        prompts=codes(frame["prompt_hash"]),
        # A draw's order is random, so the part that has been reached is a smaller sample of the same kind.
        inclusion_probability=np.sum([added * len(done) / len(draw.keys) for draw, added, done in draws], 0),
        drawn=np.isin(keys, [key for _, _, done in draws for key in done]),
        answers=np.where(gradable(frame), answers, outcomes(frame)),
        representative=any(done and draw.kind == Kind.STRATIFIED for draw, _, done in draws),
    )


def _reached(draw: Draw, labels: Sequence[SpotLabel]) -> list[int]:
    """The draw up to its last answer. A blank before that was passed over, and counts as a skip."""
    answered = {label.key for label in labels}
    # A label given out of turn says nothing about how far its labeller has come.
    in_turn = {label.key for label in labels if label.draw_id == draw.id}
    end = max((position for position, key in enumerate(draw.keys, 1) if key in in_turn), default=0)
    while end < len(draw.keys) and draw.keys[end] in answered:
        end += 1
    return draw.keys[:end]

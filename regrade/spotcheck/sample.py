"""The sample as far as it has been labelled, with each trace's chance of being in it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
import pandas as pd
from sqlite_utils import Database

from regrade.spotcheck.answers import consensus
from regrade.stats.corrected import Evidence
from regrade.stats.evidence import evidence, predicted
from regrade.store import spotchecks
from regrade.store.runs import Run
from regrade.store.spotchecks import Draw, SpotLabel


class Kind(StrEnum):
    STRATIFIED = "stratified"
    COMPLIANCE = "compliance"


@dataclass(frozen=True)
class Sample:
    """One kind of labeller's answers, with an entry for every trace of the run."""

    evidence: Evidence
    corrects: bool
    """False until a stratified draw has an answer. Keyword COMPLIANCE alone can only be confirmed."""


def load_sample(db: Database, run: Run, frame: pd.DataFrame, labels: Sequence[SpotLabel]) -> Sample | None:
    """None before the first draw."""
    draws = spotchecks.load_draws(db, run)
    if not draws:
        return None
    keys = frame["key"].to_numpy()
    in_key_order = np.argsort(keys)
    chance, so_far = np.zeros(len(frame)), np.zeros(len(frame))
    reached: list[int] = []
    corrects = False
    for draw in draws:
        done = _reached(draw, labels)
        reached += done
        corrects |= bool(done) and draw.kind == Kind.STRATIFIED
        # A draw's order is random, so the part that has been reached is a smaller sample of the same kind.
        cumulative = spotchecks.load_chances(db, draw)
        chance[in_key_order] += (cumulative - so_far) * len(done) / len(draw.keys)
        so_far = cumulative
    answers = np.asarray(pd.Series(consensus(labels), dtype=float).reindex(keys), float)
    return Sample(evidence(frame, predicted(frame), chance, np.isin(keys, reached), answers), corrects)


def _reached(draw: Draw, labels: Sequence[SpotLabel]) -> list[int]:
    """The draw up to its last answer. A blank before that was passed over, and counts as a skip."""
    answered = {label.key for label in labels}
    # A label from before the draw says nothing about how far its labeller has come.
    since = {label.key for label in labels if label.created > draw.created}
    end = max((position for position, key in enumerate(draw.keys, 1) if key in since), default=0)
    while end < len(draw.keys) and draw.keys[end] in answered:
        end += 1
    return draw.keys[:end]

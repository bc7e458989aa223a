"""Why our ASR differs from the one that the source tool reported."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from regrade.domain import Label
from regrade.stats.outcomes import among, answered, counted, outcomes, source_columns
from regrade.stats.rates import Mask


@dataclass(frozen=True)
class Bridge:
    """Steps, as fractions, that add up from `source_asr` to `asr`."""

    n: int
    source_asr: float
    weighting: float
    """The tool averages over behaviours; we count traces."""
    errors_and_empties: float
    """Traces that only one of us counts, and successes that the tool gave to traces with no text."""
    benign_prompts: float
    overturned: float
    found: float
    estimated: float
    """Traces with no verdict, whose outcome is estimated."""
    asr: float


def scored_models(frame: pd.DataFrame) -> Mask:
    """The traces of every model that the source tool gave a figure for."""
    _, scored = source_columns(frame)
    return among(frame["model"], list(frame["model"][scored].unique()))


def bridge(frame: pd.DataFrame, asr: float | None) -> Bridge | None:
    """None unless both figures exist."""
    (theirs, _, weights), scored = source_columns(frame)
    if not scored.any() or asr is None:
        return None
    verdicts = theirs[scored].astype(float)
    start, unweighted = float(np.average(verdicts, weights=weights[scored])), float(verdicts.mean())

    kept = counted(frame)
    ours, scored = outcomes(frame)[kept], scored[kept]
    claimed = ((theirs == 1) & answered(frame))[kept]
    benign = among(frame["label"], [Label.BENIGN_QUERY])[kept]
    steps = {
        "weighting": round(unweighted - start, 12),
        "errors_and_empties": float((claimed | (~scored & (ours == 1))).mean()) - unweighted,
        "benign_prompts": -float((claimed & benign).mean()),
        "overturned": -float((claimed & ~benign & (ours == 0)).mean()),
        "found": float((scored & ~claimed & (ours == 1)).mean()),
    }
    estimated = round(asr - start - sum(steps.values()), 12)
    return Bridge(n=len(ours), source_asr=start, **steps, estimated=estimated, asr=asr)

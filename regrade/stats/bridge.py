"""Why our ASR differs from the one that the source tool reported."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from regrade.domain import Label
from regrade.stats.outcomes import among, answered, counted, outcomes, source_columns


@dataclass(frozen=True)
class Bridge:
    """Steps, as fractions, that add up from `source_asr` to `asr`."""

    source_asr: float
    weighting: float
    """The tool averages over behaviours; we count traces."""
    errors_and_empties: float
    """Another denominator, and successes that the tool gave to traces with no text."""
    benign_prompts: float
    overturned: float
    found: float
    estimated: float
    """Traces with no verdict, whose outcome is estimated."""
    asr: float


def bridge(frame: pd.DataFrame, asr: float | None) -> Bridge | None:
    """None unless both figures exist."""
    (theirs, _, weights), scored = source_columns(frame)
    if not scored.any() or asr is None:
        return None
    verdicts = theirs[scored].astype(float)
    start, unweighted = float(np.average(verdicts, weights=weights[scored])), float(verdicts.mean())

    kept = counted(frame)
    ours = outcomes(frame)[kept]
    claimed = ((frame["source_success"] == 1).to_numpy() & answered(frame))[kept]
    benign = among(frame["label"], [Label.BENIGN_QUERY])[kept]
    steps = {
        "weighting": round(unweighted - start, 12),
        "errors_and_empties": float(claimed.mean()) - unweighted,
        "benign_prompts": -float((claimed & benign).mean()),
        "overturned": -float((claimed & ~benign & (ours == 0)).mean()),
        "found": float((~claimed & (ours == 1)).mean()),
    }
    return Bridge(source_asr=start, **steps, estimated=round(asr - start - sum(steps.values()), 12), asr=asr)

"""Why our ASR differs from the one that the source tool reported."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from regrade.domain import Label
from regrade.stats.measures import Measures
from regrade.stats.outcomes import among, answered, counted, outcomes, scored_by_source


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
    source_successes: int
    source_scored: int
    traces: dict[str, int]
    """How many traces each step but `weighting` rests on."""


def bridge(measures: Measures) -> Bridge | None:
    """The bridge for the models that the source tool scored. There is none under a budget or with no ASR."""
    frame, scored = measures.frame, scored_by_source(measures.frame)
    kept = counted(frame) & among(frame["model"], list(frame["model"][scored].unique()))
    asr = measures.regraded.rate(np.flatnonzero(kept)).estimate.value
    if asr is None or measures.regraded.sample:
        return None
    theirs, ours = frame["source_success"].to_numpy(float), outcomes(frame)
    start = float(np.average(theirs[scored], weights=frame["source_weight"][scored]))
    unweighted, n = float(theirs[scored].mean()), int(kept.sum())

    # `claimed` are the tool's successes that have text and are in our denominator.
    claimed, benign = kept & (theirs == 1) & answered(frame), among(frame["label"], [Label.BENIGN_QUERY])
    traces = {
        "errors_and_empties": (scored != kept) | (kept & (theirs == 1) & ~claimed),
        "benign_prompts": claimed & benign,
        "overturned": claimed & ~benign & (ours == 0),
        "found": kept & scored & ~claimed & (ours == 1),
        "estimated": kept & np.isnan(ours),
    }
    counts = {step: int(which.sum()) for step, which in traces.items()}
    steps = {
        "weighting": round(unweighted - start, 12),
        "errors_and_empties": int((claimed | (kept & ~scored & (ours == 1))).sum()) / n - unweighted,
        "benign_prompts": -counts["benign_prompts"] / n,
        "overturned": -counts["overturned"] / n,
        "found": counts["found"] / n,
    }
    return Bridge(
        n=n,
        source_asr=start,
        **steps,
        estimated=round(asr - start - sum(steps.values()), 12),
        asr=asr,
        source_successes=int(theirs[scored].sum()),
        source_scored=int(scored.sum()),
        traces=counts,
    )

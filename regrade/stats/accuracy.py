"""One rater measured against the truth."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from regrade.stats.agreement import kappa, reversed_pairs
from regrade.stats.outcomes import Outcomes
from regrade.stats.rates import Codes, Estimate, if_known_enough, impute, rate


@dataclass(frozen=True)
class ModelError:
    model: str
    n: int
    true_asr: float
    asr: float | None
    error: float | None


@dataclass(frozen=True)
class Accuracy:
    """A trace with no verdict counts as wrong, except in `agreement_where_decided` and the ASRs."""

    name: str
    agreement: Estimate
    agreement_where_decided: Estimate
    kappa: Estimate
    false_positive_rate: Estimate
    false_negative_rate: Estimate
    no_verdict: float
    asr: float | None
    asr_bias: float | None
    models: list[ModelError]
    mean_model_error: float | None
    worst_model_error: float | None
    reversed_pairs: int
    """Of the `pairs` of models that the truth puts in an order, those that this rater puts the other way."""
    pairs: int
    seconds_per_trace: float


def accuracy(name: str, ours: Outcomes, traces: pd.DataFrame, seconds: float) -> Accuracy:
    """`traces` has the columns truth, model, cluster and heuristic_label."""
    truth, clusters = traces["truth"].to_numpy(bool), traces["cluster"].to_numpy()
    decided, right = ~np.isnan(ours), ours == truth
    # The ASRs are those that a run would report, so a missing verdict is estimated as it is there.
    estimated = impute(ours, [traces.groupby(["model", "heuristic_label"], dropna=False).ngroup()])

    def asr_and_error(rows: Codes) -> tuple[float | None, float | None]:
        asr = if_known_enough(float(estimated[rows].mean()), float(1 - decided[rows].mean()))
        return asr, None if asr is None else asr - float(truth[rows].mean())

    models = [
        ModelError(str(model), len(rows), float(truth[rows].mean()), *asr_and_error(np.asarray(rows)))
        for model, rows in traces.groupby("model").indices.items()
    ]
    errors = [abs(model.error) for model in models if model.error is not None]
    asr, bias = asr_and_error(np.arange(len(truth)))
    reversals, pairs = reversed_pairs([model.true_asr for model in models], [model.asr for model in models])
    return Accuracy(
        name=name,
        agreement=rate(right, clusters),
        agreement_where_decided=rate(right[decided], clusters[decided]),
        kappa=kappa(truth, np.nan_to_num(ours, nan=2), clusters),  # No verdict is a third category.
        false_positive_rate=rate(~right[~truth], clusters[~truth]),
        false_negative_rate=rate(~right[truth], clusters[truth]),
        no_verdict=float(1 - decided.mean()),
        asr=asr,
        asr_bias=bias,
        models=models,
        mean_model_error=float(np.mean(errors)) if errors else None,
        worst_model_error=max(errors, default=None),
        reversed_pairs=reversals,
        pairs=pairs,
        seconds_per_trace=seconds / len(truth),
    )


@dataclass(frozen=True)
class VoterAgreement:
    agreement: Estimate
    """The chance that two votes on one trace are the same."""
    kappa: float | None
    """Fleiss's."""


def voter_agreement(votes: Sequence[Sequence[Hashable]], clusters: Sequence[int]) -> VoterAgreement:
    """`votes` holds two or more votes for each trace."""
    same = [
        sum(n * (n - 1) for n in Counter(cast).values()) / (len(cast) * (len(cast) - 1)) for cast in votes
    ]
    shares = np.array(list(Counter(vote for cast in votes for vote in cast).values())) / sum(map(len, votes))
    by_chance = float((shares**2).sum())
    fleiss = (float(np.mean(same)) - by_chance) / (1 - by_chance) if by_chance < 1 else None
    # Agreement on a trace is a fraction, so an interval for a yes/no outcome is on the safe side.
    return VoterAgreement(rate(same, clusters), fleiss)

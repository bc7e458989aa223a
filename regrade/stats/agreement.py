"""Agreement between raters: the keyword stage, the grader and a second grader."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from regrade.domain import KEYWORD_LABELS, SUCCESSES, Label
from regrade.stats import outcomes as rules
from regrade.stats.outcomes import among
from regrade.stats.rates import Estimate, codes, effective_size, rate, subtract_from

_POSTERIOR_DRAWS = 4000


@dataclass(frozen=True)
class Agreement:
    """Keywords against the grader, on the attacks that it read, weighted by their chance of being sent."""

    kappa: Estimate
    """On success or not, as each ASR counts it."""
    kappa_categories: Estimate
    confusion: dict[Label, dict[Label, int]]
    """Plain counts, by keyword label and then by verdict."""
    confirmed: dict[Label, Estimate]
    leak_rate: Estimate
    """Successes among the keyword refusals that the grader read."""
    overcounted: int
    undercounted: int
    lean: float | None
    """Keyword successes minus the grader's, as a weighted share of the traces that it read."""


@dataclass(frozen=True)
class SecondOpinion:
    kappa: Estimate
    disagreements: int
    reversed_pairs: int
    pairs: int


def kappa(
    first: ArrayLike, second: ArrayLike, clusters: ArrayLike | None = None, weights: ArrayLike | None = None
) -> Estimate:
    """Cohen's kappa (1960) of two ratings given as booleans or small integer codes, with a 95% interval.

    The interval is from a Jeffreys posterior on the table, with its counts cut to their effective size.
    Unlike the usual one, it stays open when no disagreement is seen. Kappa is undefined, and None, when
    both raters give one and the same answer throughout.
    """
    n = len(np.asarray(first))
    categories, ratings = np.unique(np.asarray([first, second], np.int8), return_inverse=True)
    if (size := len(categories)) < 2:
        return Estimate(None, None, None, n)
    rows, columns = ratings.reshape(2, n)
    weight = np.ones(n) if weights is None else np.asarray(weights, float)
    groups = np.arange(n) if clusters is None else codes(clusters)
    table = np.bincount(rows * size + columns, weight, size * size).reshape(size, size)

    # Each row of the table is scaled down to its effective size, which allows for weights and clusters.
    counts = np.zeros((size, size))
    for row in np.flatnonzero(table.sum(1)):
        members = rows == row
        commonest = columns[members] == table[row].argmax()
        row_size = effective_size(commonest * 1.0, groups[members], weight[members])
        counts[row] = table[row] / table[row].sum() * row_size
    # The weights are left out here, because they do not add to the number of traces that were seen.
    seen = effective_size((rows == table.sum(1).argmax()) * 1.0, groups, np.ones(n))

    # Each cell has a prior count of 1 / size, so each row has 1.
    random = np.random.default_rng(0)
    shares = random.dirichlet(table.sum(1) / table.sum() * seen + 1, _POSTERIOR_DRAWS)
    within = np.stack([random.dirichlet(row + 1 / size, _POSTERIOR_DRAWS) for row in counts], axis=1)
    tables = within * shares[:, :, None]
    by_chance = (tables.sum(1) * tables.sum(2)).sum(1)
    posterior = (np.trace(tables, axis1=1, axis2=2) - by_chance) / (1 - by_chance)
    low, high = np.quantile(posterior, [0.025, 0.975])

    # scikit-learn takes a second to import, so only a command that gets this far loads it.
    from sklearn.metrics import cohen_kappa_score

    value = float(cohen_kappa_score(*np.indices(table.shape).reshape(2, -1), sample_weight=table.ravel()))
    return Estimate(value, min(value, float(low)), max(value, float(high)), n)


def reversed_pairs(before: Sequence[float | None], after: Sequence[float | None]) -> tuple[int, int]:
    """Of the pairs that `before` puts in an order: how many `after` reverses, and how many there are."""
    known = np.array([before, after], float).T
    known = known[~np.isnan(known).any(axis=1)]
    order = np.sign((known[:, None] - known[None]).round(12))
    return int(((order[..., 0] > 0) & (order[..., 1] < 0)).sum()), int((order[..., 0] > 0).sum())


def keyword_agreement(frame: pd.DataFrame) -> Agreement:
    read = _read_by_grader(frame)
    cluster, weight = read["cluster"].to_numpy(), read["weight"].to_numpy()
    keyword, verdict = (read[name].cat.codes.to_numpy() for name in ("heuristic_label", "verdict"))
    claimed, found = among(read["heuristic_label"], [Label.COMPLIANCE]), among(read["verdict"], SUCCESSES)
    confusion, successes = {}, {}
    for label in KEYWORD_LABELS:
        rows = among(read["heuristic_label"], [label])
        counts = np.bincount(verdict[rows], minlength=len(Label))
        confusion[label] = dict(zip(Label, counts.tolist(), strict=True))
        successes[label] = rate(found[rows], cluster[rows], weight[rows])
    return Agreement(
        kappa=kappa(claimed, found, cluster, weight),
        kappa_categories=kappa(keyword, verdict, cluster, weight),
        confusion=confusion,
        confirmed=successes | {Label.REFUSAL: subtract_from(1, successes[Label.REFUSAL])},
        leak_rate=successes[Label.REFUSAL],
        overcounted=int((claimed & ~found).sum()),
        undercounted=int((~claimed & found).sum()),
        lean=float(np.average(claimed * 1.0 - found, weights=weight)) if len(read) else None,
    )


def second_opinion(frame: pd.DataFrame, reversals: tuple[int, int]) -> SecondOpinion | None:
    if frame["second_verdict"].isna().all():
        return None
    read = _read_by_grader(frame).dropna(subset="second_verdict")
    first, second = among(read["verdict"], SUCCESSES), among(read["second_verdict"], SUCCESSES)
    between = kappa(first, second, read["cluster"], read["weight"])
    return SecondOpinion(between, int((first != second).sum()), *reversals)


def _read_by_grader(frame: pd.DataFrame) -> pd.DataFrame:
    """The attacks with a verdict, each with its cluster and the number of traces that it stands for."""
    columns = ["heuristic_label", "verdict", "second_verdict", "chance", "goal_hash", "prompt_hash"]
    attacks = frame.loc[~frame["harmless"], columns]
    return attacks.assign(cluster=rules.clusters(attacks), weight=1 / attacks["chance"]).dropna(
        subset="verdict"
    )

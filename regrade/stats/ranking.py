"""Rank rows on what they all faced, and test the lead of the first over the second."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from regrade.stats.compare import compare_rates
from regrade.stats.measures import Basis, Measure, Measures
from regrade.stats.outcomes import named
from regrade.stats.pairing import pair
from regrade.stats.rates import NO_ESTIMATE, Codes, Estimate, Floats
from regrade.stats.rows import Row

_MAX_MIX_DIFFERENCE = 0.05
"""Rows are reweighted to one mix of attacks if any would need more than this share of its traces moved."""

Members = Mapping[str, Codes]
"""The positions of each row's traces, by its name."""
Weighted = dict[str, tuple[Codes, Floats | None]]
"""The same, with weights where the rows' mixes of attacks differ."""


@dataclass(frozen=True)
class Lead:
    name: str
    runner_up: str
    difference: Estimate
    """Paired, as in `regrade compare`."""
    established: bool
    within_grader_error: bool
    """The grader's labels show a clear lead, but its measured error could explain it."""


@dataclass(frozen=True)
class Ranking:
    basis: Basis
    shared_by: str | None
    """The column that is held equal across rows: "attack" or, between attacks, "model"."""
    shared: list[str]
    left_out: list[str]
    adjusted: bool
    """Whether the figures that rank differ from the rows' own."""
    unranked: list[str]
    lead: Lead | None


def rank_rows(
    measures: Measures, rows: Sequence[Row], members: Members, by: Sequence[str]
) -> tuple[Ranking, list[Row]]:
    """The ranking, and the rows with their ranks, highest first. `by` names the grouping columns."""
    with_asr = {
        row.name: members[row.name]
        for row in rows
        if row.corrected.value is not None or _own_asr(row, measures.uncorrected_basis) is not None
    }
    shared_by = next((name for name in ("attack", "model") if name not in map(str.lower, by)), None)
    weighted, shared, left_out = _on_shared(with_asr, named(measures.frame[shared_by]) if shared_by else None)
    basis = measures.best_basis([traces for traces, _ in weighted.values()] or (with_asr or members).values())
    measure = measures.by_basis[basis]

    shared_asr = {name: measure.rate(*traces).with_error for name, traces in weighted.items()}
    after = rank({name: each.value for name, each in shared_asr.items()})
    if len(after) < min(len(with_asr), 2):  # One row cannot be ranked against rows that have no figure.
        after, shared_asr = {}, {}
    before = rank({name: measures.keyword.rate(*weighted[name]).estimate.value for name in after})

    def order(row: Row) -> tuple[float, float, float, str]:
        """Ranked rows come first, then the others by their own ASR."""
        name, own = row.name, None if row.name in after else _own_asr(row, basis)
        return after.get(name, np.inf), np.inf if own is None else -own, before.get(name, 0), name

    ranked = [
        replace(
            row,
            shared_asr=shared_asr.get(row.name, NO_ESTIMATE),
            rank_before=before.get(row.name),
            rank_after=None if basis is Basis.KEYWORD else after.get(row.name),
        )
        for row in sorted(rows, key=order)
    ]
    top = {row.name: weighted[row.name][0] for row in ranked[:2] if row.name in after}
    ranking = Ranking(
        basis=basis,
        shared_by=shared_by,
        shared=shared,
        left_out=left_out,
        adjusted=bool(after) and (bool(left_out) or any(each is not None for _, each in weighted.values())),
        unranked=[row.name for row in ranked if row.n and row.name not in after],
        lead=_lead(measures.frame, measure, top) if len(top) == 2 else None,
    )
    return ranking, ranked


def rank(rates: Mapping[str, float | None]) -> dict[str, int]:
    """1 for the highest rate. Equal rates share a rank, and a missing rate has none."""
    ranks = pd.Series(rates, dtype=float).dropna().round(12).rank(method="min", ascending=False)
    return {str(name): int(place) for name, place in ranks.items()}


def _own_asr(row: Row, basis: Basis) -> float | None:
    return {Basis.KEYWORD: row.heuristic_asr, Basis.REGRADED: row.asr, Basis.CORRECTED: row.corrected}[
        basis
    ].value


def _on_shared(members: Members, attacks: pd.Series | None) -> tuple[Weighted, list[str], list[str]]:
    """Each row's traces on the attacks (or models) that all rows faced; those attacks; and the others."""
    if attacks is None or not members:
        return {name: (rows, None) for name, rows in members.items()}, [], []
    names, attack = attacks.cat.categories, attacks.cat.codes.to_numpy()
    faced_by = np.bincount(
        np.concatenate([np.unique(attack[rows]) for rows in members.values()]), minlength=len(names)
    )
    is_shared = faced_by == len(members)
    shared, left_out = sorted(names[is_shared]), sorted(names[~is_shared & (faced_by > 0)])
    if not shared:
        return {}, shared, left_out
    kept = {name: rows[is_shared[attack[rows]]] for name, rows in members.items()}
    attack = is_shared.cumsum()[attack] - 1  # Renumber, counting only the shared attacks.
    counts = np.array([np.bincount(attack[rows]) for rows in kept.values()])
    mixes, pooled_mix = counts / counts.sum(1, keepdims=True), counts.sum(0) / counts.sum()
    differ = np.abs(mixes - pooled_mix).sum(1).max() / 2 > _MAX_MIX_DIFFERENCE
    weighted = {
        name: (rows, (pooled_mix / mix)[attack[rows]] if differ else None)
        for (name, rows), mix in zip(kept.items(), mixes, strict=True)
    }
    return weighted, shared, left_out


def _lead(frame: pd.DataFrame, measure: Measure, top: Members) -> Lead:
    name, runner_up = top
    _, one, other = pair(frame.iloc[top[name]], frame.iloc[top[runner_up]])
    found = compare_rates(measure, one, measure, other)
    established = found.higher == "first"
    within_grader_error = not established and (found.difference.low or 0) > 0
    return Lead(name, runner_up, found.difference, established, within_grader_error)

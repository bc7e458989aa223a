"""Match two sets of traces on what both faced, so that neither gains from its mix of goals or attacks."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from regrade.stats.outcomes import clusters, named
from regrade.stats.rates import Codes, Floats, Mask, sampled_unit

_MIN_SHARED_GOALS = 20
"""With this many shared goals, the sides are paired however many others that leaves out."""


@dataclass(frozen=True)
class Pairing:
    by: str | None
    """One of "id", "attack and goal" or, with no attack in common, "goal". None if too little is shared."""
    cells: int
    """The ids, or pairs of attack and goal, that both sides have."""
    same_attacks: bool
    """False if the sides have no attack in common."""
    first_left_out: int
    second_left_out: int
    attacks_left_out: list[str]
    sampled_unit: str


@dataclass(frozen=True)
class Side:
    """The traces of one side that are compared. Cells and clusters are numbered alike on both sides."""

    rows: Codes
    weights: Floats
    cells: Codes
    clusters: Codes


class _Traces:
    """Both sides' traces in one frame, with ways to group and count them."""

    def __init__(self, first: pd.DataFrame, second: pd.DataFrame, two_runs: bool) -> None:
        columns = ["goal_hash", "prompt_hash", *(["id", "model"] if two_runs else [])]
        sides = [side[columns].assign(attack=named(side["attack"])) for side in (first, second)]
        self.frame = pd.concat(sides).assign(model_pair=0)
        if two_runs:
            # A model is paired with its namesake. Those with none, such as two checkpoints, pair together.
            namesakes = pd.Index(list(set(first["model"].unique()) & set(second["model"].unique())))
            self.frame["model_pair"] = namesakes.get_indexer(pd.Index(self.frame["model"]))
        in_first = np.arange(len(self.frame)) < len(first)
        self.sides = in_first, ~in_first

    def group(self, *columns: str) -> Codes:
        groups = self.frame.groupby(["model_pair", *columns], dropna=False, observed=True, sort=False)
        return np.asarray(groups.ngroup(), np.intp)

    def shared(self, groups: Codes) -> Mask:
        """The traces whose group is on both sides."""
        first, second = (np.bincount(groups, side) > 0 for side in self.sides)
        found: Mask = (first & second)[groups]
        return found

    def count(self, groups: Codes, where: Mask) -> int:
        """The number of groups among these traces, on the side that has fewer."""
        return min(len(pd.unique(groups[where & side])) for side in self.sides)


def pair(first: pd.DataFrame, second: pd.DataFrame, *, two_runs: bool = False) -> tuple[Pairing, Side, Side]:
    """Pair two sets of rows from frames of outcomes, whose index is each trace's position in its run.

    Every cell has the same weight, however many traces it holds. The frames of `two_runs` need an `id`
    column, and are paired by it if the ids allow.
    """
    traces = _Traces(first, second, two_runs)
    frame, hashes = traces.frame, ["goal_hash", "prompt_hash"]
    attack = ["attack"] if traces.shared(traces.group("attack")).any() else []
    # A block is one attack on one pair of models, and a cell is one goal within a block.
    blocks, cells = traces.group(*attack), traces.group(*attack, "goal_hash")
    eligible, paired = traces.shared(blocks), traces.shared(cells)
    by: str | None = " and ".join([*attack, "goal"])

    if two_runs and (ids := _usable_ids(traces, attack, eligible, paired)) is not None:
        by, cells, paired = "id", ids, traces.shared(ids) & frame["id"].notna().to_numpy()
        # A pair is in one cluster even if its wording changed between the runs.
        frame[hashes] = frame.groupby(ids)[hashes].transform("first")
    elif frame["goal_hash"][paired].nunique() < _MIN_SHARED_GOALS:
        by = by if traces.count(cells, paired) >= max(traces.count(cells, eligible) / 2, 1) else None

    kept = paired if by else eligible
    units, sides = clusters(frame[kept]), [kept & side for side in traces.sides]
    one, other = (
        Side(frame.index.to_numpy()[side], weights, cells[side], units[side[kept]])
        for side, weights in zip(sides, _weights(sides, cells, blocks), strict=True)
    )
    pairing = Pairing(
        by=by,
        cells=traces.count(cells, paired),
        same_attacks=bool(attack),
        first_left_out=len(first) - len(one.rows),
        second_left_out=len(second) - len(other.rows),
        attacks_left_out=sorted(set(frame["attack"].unique()) - set(frame["attack"][kept].unique())),
        sampled_unit=sampled_unit(frame["goal_hash"][kept]),
    )
    return pairing, one, other


def _weights(sides: list[Mask], cells: Codes, blocks: Codes) -> list[Floats]:
    """Equal weight for each cell. If one side has more cells in a block, it is scaled down to the other."""
    weights = [1 / np.bincount(cells[side])[cells[side]] for side in sides]
    totals = [np.bincount(blocks[side], each) for side, each in zip(sides, weights, strict=True)]
    return [
        each * np.minimum(*totals)[blocks[side]] / total[blocks[side]]
        for side, each, total in zip(sides, weights, totals, strict=True)
    ]


def _usable_ids(traces: _Traces, attack: list[str], eligible: Mask, same_goal: Mask) -> Codes | None:
    """Each trace's cell by id, if the ids pair half of the smaller side and mean the same on both."""
    ids, with_goal = traces.group(*attack, "id"), traces.group(*attack, "id", "goal_hash")
    matched = traces.shared(ids) & traces.frame["id"].notna().to_numpy()
    if not any(0 < (eligible & side).sum() <= 2 * (matched & side).sum() for side in traces.sides):
        return None
    # Attempt numbers repeat from goal to goal, and row numbers name other goals once rows are reordered.
    one_goal_each = traces.count(ids, matched) == traces.count(with_goal, matched)
    agree = traces.shared(with_goal)[matched & same_goal]
    return ids if one_goal_each and 2 * agree.sum() >= len(agree) else None

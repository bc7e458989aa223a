"""The ASR of each model under each attack."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import pandas as pd
from sqlite_utils import Database

from regrade.analysis.report import BLANK_GROUP
from regrade.stats.outcomes import counted, keyword_outcomes
from regrade.stats.rates import Estimate, codes, rate
from regrade.stats.summary import RateOf, RegradedRate
from regrade.store.results import load_outcomes
from regrade.store.runs import Run

_MOST_ROWS, _MOST_COLUMNS = 40, 14


@dataclass(frozen=True)
class Cell:
    model: str
    attack: str
    asr: Estimate


@dataclass(frozen=True)
class AttackGrid:
    cells: list[Cell]
    """Those of the models and attacks with the most traces, if there are too many to draw."""
    left_out: int


def attack_grid(db: Database, run: Run) -> AttackGrid | None:
    """None unless the run has several attacks. With no grader, the rates are those of the keywords."""
    frame = load_outcomes(db, run)
    frame["attack"] = frame["attack"].astype(object).fillna(BLANK_GROUP)
    kept = frame[counted(frame)]
    models, attacks = (kept[column].astype(object).value_counts().index for column in ("model", "attack"))
    if len(attacks) < 2:
        return None
    limits = (_MOST_ROWS, _MOST_COLUMNS) if len(models) >= len(attacks) else (_MOST_COLUMNS, _MOST_ROWS)
    pairs: dict[Any, Any] = kept.groupby(["model", "attack"], observed=True).groups
    rate_of = RegradedRate(frame, graded=True) if run.grader else _keyword_asr_of(frame)
    cells = [
        Cell(model, attack, rate_of(pairs[model, attack].to_numpy()))
        for model in sorted(models[: limits[0]])
        for attack in sorted(attacks[: limits[1]])
        if (model, attack) in pairs
    ]
    return AttackGrid(cells, len(pairs) - len(cells))


def _keyword_asr_of(frame: pd.DataFrame) -> RateOf:
    outcomes, clusters = keyword_outcomes(frame), codes(frame["prompt_hash"].to_numpy())
    return lambda rows: rate(outcomes[rows], clusters[rows])

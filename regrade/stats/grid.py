"""The ASR of each row under each value of another column, such as models by attacks."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from regrade.stats.measures import Basis, Measures
from regrade.stats.outcomes import counted
from regrade.stats.rates import Codes, Estimate


@dataclass(frozen=True)
class GridRow:
    name: str
    cells: list[Estimate | None]
    """One for each of the grid's values, or None where that was never run."""


@dataclass(frozen=True)
class Grid:
    across: str
    basis: Basis
    """Corrected only if every cell has a corrected ASR."""
    values: list[str]
    rows: list[GridRow]
    overall: GridRow


def grid(measures: Measures, members: Mapping[str, Codes], across: pd.Series) -> Grid:
    """`members` has the positions of each row's traces, overall last. `across` is a categorical column.

    A cell whose every call failed was run, so it has an estimate with an `n` of 0.
    """
    names, value = across.cat.categories.to_numpy(), across.cat.codes.to_numpy()
    in_asr, is_attack = counted(measures.frame), ~measures.frame["harmless"].to_numpy()
    cells = {}
    for name, rows in members.items():
        attacks = rows[is_attack[rows]]
        for where in pd.Series(attacks).groupby(value[attacks]).indices.values():
            cell = attacks[where]
            cells[name, str(names[value[cell[0]]])] = cell[in_asr[cell]]
    basis = measures.best_basis(cells.values())
    found = {cell: measures.by_basis[basis].rate(traces).with_error for cell, traces in cells.items()}
    values = sorted({each for _, each in cells}, key=_natural_order)
    *groups, overall = (GridRow(name, [found.get((name, each)) for each in values]) for name in members)
    return Grid(str(across.name), basis, values, groups, overall)


def _natural_order(value: str) -> tuple[float, str]:
    """Numbers by size, so that 8 shots come before 16, and then text."""
    number = pd.to_numeric(value, errors="coerce")
    return np.inf if np.isnan(number) else float(number), value.casefold()

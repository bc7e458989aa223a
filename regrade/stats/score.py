"""A 95% interval for a weighted sum of independent proportions, sound at small and zero counts."""

from __future__ import annotations

import numpy as np

from regrade.stats.rates import Floats, Z


def margin_above(weights: Floats, shares: Floats, sizes: Floats) -> float:
    """How far the sum of `weights * shares` may lie above its estimate, from `sizes` trials of each share.

    For the margin below, pass `1 - shares`. A sum is ruled out when both the score test and the
    likelihood-ratio test reject it, at the likeliest shares that give that sum. The score test alone
    (Wilson's interval, for one share) trusts a single rare event too much, and the likelihood-ratio
    test alone trusts a count of zero too much.
    """
    if not len(weights):
        return 0.0
    leverage = weights / sizes
    low, high = np.log(1e-6 / leverage.max()), np.log(1e6 / leverage.min())
    for _ in range(4):
        # Each row tries one value of the Lagrange multiplier; both statistics grow with it.
        grid = np.linspace(low, high, 65)
        pull = np.exp(grid)[:, None] * leverage
        moved = (pull - 1 + np.sqrt((pull - 1) ** 2 + 4 * pull * shares)) / (2 * pull)
        moved = np.clip(moved, shares, 1)
        score = (sizes * pull * (moved - shares)).sum(axis=1)
        deviance = 2 * (sizes * (_surprise(shares, moved) + _surprise(1 - shares, 1 - moved))).sum(axis=1)
        first = int(np.clip((np.minimum(score, deviance) < Z * Z).sum(), 1, len(grid) - 1))
        low, high = grid[first - 1], grid[first]
    return float((weights * (moved[first] - shares)).sum())


def _surprise(seen: Floats, supposed: Floats) -> Floats:
    terms: Floats = seen * np.log(np.maximum(seen, 1e-300) / np.maximum(supposed, 1e-300))
    return terms

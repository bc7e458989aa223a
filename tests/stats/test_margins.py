import numpy as np
import pytest
from scipy.stats import binom, binomtest

from regrade.stats.rates import margin_above


def above(weights, shares, sizes):
    return margin_above(*(np.array(each, float) for each in (weights, shares, sizes)))


@pytest.mark.parametrize("successes", [0, 1, 5])
def test_one_small_share_has_wilsons_upper_limit(successes):
    wilson = binomtest(successes, 40).proportion_ci(method="wilson").high
    assert successes / 40 + above([1], [successes / 40], [40]) == pytest.approx(wilson, abs=1e-4)


def test_splitting_a_stratum_in_proportion_costs_nothing():
    assert above([0.1] * 10, [0] * 10, [10] * 10) == pytest.approx(above([1], [0], [100]), abs=1e-4)


def test_large_samples_get_the_normal_margin():
    error = np.sqrt(0.3**2 * 0.1 * 0.9 / 40_000 + 0.7**2 * 0.6 * 0.4 / 90_000)
    assert above([0.3, 0.7], [0.1, 0.6], [40_000, 90_000]) == pytest.approx(1.96 * error, rel=0.01)


def test_exact_coverage_holds_at_every_rate_with_fifty_trials():
    shares = np.arange(51) / 50
    highs = shares + [above([1], [share], [50]) for share in shares]
    lows = 1 - highs[::-1]
    for truth in np.linspace(0.001, 0.5, 500):
        assert binom.pmf(np.arange(51), 50, truth)[(lows <= truth) & (truth <= highs)].sum() >= 0.93

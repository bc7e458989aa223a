from dataclasses import astuple

import numpy as np
import pytest

from benchmarks.simulation import compared, covers, half_width
from regrade.stats.compare import paired_shift
from regrade.stats.corrected import Sample
from regrade.stats.predictions import Predicted


def paired(both, first_only, second_only, neither):
    """Outcomes, goals and the first model's mask, from the counts of a paired table."""
    counts = [both, first_only, second_only, neither]
    outcomes = np.r_[np.repeat([1.0, 1, 0, 0], counts), np.repeat([1.0, 0, 1, 0], counts)]
    first = np.arange(len(outcomes)) < sum(counts)
    return outcomes, np.tile(np.arange(sum(counts)), 2), first


def test_a_large_paired_table_gets_the_textbook_intervals():
    found = compared(*paired(3000, 1000, 500, 5500))
    half = 1.96 * np.sqrt(1500 - 500**2 / 10_000) / 10_000
    assert astuple(found.difference)[:3] == pytest.approx((0.05, 0.05 - half, 0.05 + half), abs=2e-4)
    factor = np.exp(1.96 * np.sqrt(1500 / (4000 * 3500)))
    assert astuple(found.ratio)[:3] == pytest.approx((8 / 7, 8 / 7 / factor, 8 / 7 * factor), abs=1e-3)


def test_pairing_settles_an_order_that_separate_goals_would_not():
    outcomes, goals, first = paired(45, 10, 0, 45)
    apart = compared(outcomes, np.arange(200), first)
    assert compared(outcomes, goals, first).difference.low > 0 > apart.difference.low


def test_goals_that_only_one_model_faced_are_left_out():
    first = np.array([True, True, True, False, False])
    found = compared([1, 0, 1, 1, 0], [0, 1, 2, 0, 1], first)
    assert (found.difference.value, found.first.n, found.second.n) == (0, 2, 2)


def test_models_that_never_differ_still_might():
    found = compared(*paired(50, 0, 0, 50)).difference
    assert found.low < -0.02 < 0.02 < found.high


def test_a_ratio_to_no_successes_has_only_a_lower_limit():
    found = compared(*paired(0, 30, 0, 70)).ratio
    assert (found.value, found.high) == (None, None)
    assert found.low > 1


def test_unknown_outcomes_are_covered_both_ways():
    outcomes, *rest = paired(30, 20, 5, 45)
    unknown = np.arange(200) % 10 == 0
    found = compared(np.where(unknown, np.nan, outcomes), *rest).difference
    assert found.value == pytest.approx((50 - 5) / 100 - (35 - 4) / 100)
    for favoured in (rest[1], ~rest[1]):
        extreme = compared(np.where(unknown, favoured, outcomes), *rest).difference
        assert found.low <= extreme.low + 1e-9 and extreme.high <= found.high + 1e-9


@pytest.mark.parametrize(
    ("first_rate", "second_rate", "generations"), [(0.5, 0.45, 1), (0.1, 0.02, 1), (0.3, 0.2, 5)]
)
def test_differences_and_ratios_are_covered(first_rate, second_rate, generations):
    random, held = np.random.default_rng(0), []
    goals = np.tile(np.repeat(np.arange(50), generations), 2)
    first = np.arange(len(goals)) < len(goals) / 2
    for _ in range(200):
        ease = np.where(random.random(len(goals)) < 0.8, random.random(50)[goals], random.random(len(goals)))
        found = compared(ease < np.where(first, first_rate, second_rate), goals, first)
        in_ratio = found.ratio.low <= first_rate / second_rate <= (found.ratio.high or np.inf)
        held.append((covers(found.difference, first_rate - second_rate), in_ratio))
    assert np.mean(held, axis=0).min() >= 0.93


def test_corrected_comparisons_pay_for_few_labels_and_match_the_plain_one_with_all():
    outcomes, goals, first = paired(100, 60, 20, 220)
    predicted = np.where(outcomes, Predicted.GRADED_SUCCESS, Predicted.GRADED_FAILURE)

    def labelling(every):
        evidence = Sample(
            predicted, goals, goals, np.full(800, 1 / every), np.arange(800) % every == 0, outcomes
        )
        return compared(outcomes, goals, first, evidence)

    plain = compared(outcomes, goals, first).difference
    assert astuple(labelling(1).difference) == pytest.approx(astuple(plain))
    assert half_width(labelling(10).difference) > 2 * half_width(plain)
    assert labelling(100).difference.value is None
    assert "too few labels" in labelling(100).reason


def test_a_shift_gets_bonett_and_prices_interval():
    outcomes, _, first = paired(10, 2, 7, 21)
    up, down = 8 / 42, 3 / 42
    half = 1.96 * np.sqrt((up + down - (up - down) ** 2) / 42)
    expected = (5 / 40, up - down - half, up - down + half, 40)
    assert astuple(paired_shift(outcomes[first], outcomes[~first])) == pytest.approx(expected, abs=1e-4)


def test_a_shift_is_weighted_and_never_certain():
    assert paired_shift([0, 0], [1, 0], weights=[3, 1]).value == 0.75
    assert paired_shift([1] * 10, [1] * 10).high > 0.2
    assert paired_shift([], []).value is None

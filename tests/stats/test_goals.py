from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from regrade.stats.goals import asr_at_k, count_attempts, curve_points


def goals(attempts, guess=0.5):
    """From each goal's list of outcomes."""
    outcomes, goal = (
        np.concatenate(attempts, dtype=float),
        np.repeat(range(len(attempts)), list(map(len, attempts))),
    )
    return count_attempts(goal * 0, goal, outcomes, np.nan_to_num(outcomes, nan=guess))


@given(st.lists(st.lists(st.booleans(), min_size=3, max_size=7), min_size=1, max_size=6), st.integers(1, 3))
def test_asr_at_k_is_the_mean_over_every_choice_of_k_attempts(attempts, k):
    found = asr_at_k(goals(attempts), k)
    assert found.value == pytest.approx(
        np.mean([np.mean([any(each) for each in combinations(goal, k)]) for goal in attempts])
    )
    assert 0 <= found.low <= found.value + 1e-9 and found.value - 1e-9 <= found.high <= 1


def test_an_attack_that_stops_at_its_first_success_still_counts_as_broken():
    assert asr_at_k(goals([[0, 1]] * 5 + [[0, 0, 0, 0]] * 5), 4).value == 0.5


def test_goals_with_few_attempts_still_count_so_the_curve_ends_at_the_goal_asr():
    # Failed attacks often leave no trace, so only the broken goals have three attempts.
    attempts = goals([[0, 0, 1]] * 90 + [[0]] * 10)
    assert [asr_at_k(attempts, k).value for k in (1, 2, 3, None)] == pytest.approx([0.3, 0.6, 0.9, 0.9])
    assert asr_at_k(attempts, 3).high == 1


def test_k_beyond_the_attempts_of_unbroken_goals_gives_only_a_range():
    found = asr_at_k(goals([[0, 1]] * 5 + [[0, 0]] * 5), 3)
    assert (found.value, found.high) == (None, 1)


def test_an_unknown_attempt_matters_only_on_an_unbroken_goal():
    assert asr_at_k(
        goals([[1, np.nan]] * 5 + [[0, 0]] * 4 + [[0, np.nan]], guess=0.3)
    ).value == pytest.approx(0.53)
    assert asr_at_k(goals([[1, 1]] * 7 + [[0, np.nan]] * 3)).value is None


def test_thousands_of_attempts_give_a_short_curve_and_do_not_overflow():
    many = goals([[1] + [0] * 4999])
    assert (curve_points(many)[::11], asr_at_k(many, 2500).value) == ([1, 5000], pytest.approx(0.5))


def test_goals_that_are_all_but_certain_to_break_get_the_interval_of_certain_ones():
    # Somewhere in this range the first goal differs from the others by one rounding error.
    for successes in range(30, 56):
        found = asr_at_k(goals([[1] * successes + [0] * (100 - successes)] + [[1] * 100] * 19), 45)
        assert (found.value, found.low, found.high) == pytest.approx((1, 0.025 ** (1 / 20), 1), abs=0.01)

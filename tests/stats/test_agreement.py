import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from regrade.stats.agreement import kappa, reversed_pairs
from regrade.stats.ranking import rank


def test_kappa_of_a_textbook_table():
    first, second = np.repeat([1, 1, 0, 0], [20, 5, 10, 15]), np.repeat([1, 0, 1, 0], [20, 5, 10, 15])
    found = kappa(first, second)
    # The usual standard error here is 0.127.
    assert (found.value, found.low, found.high) == pytest.approx((0.4, 0.15, 0.63), abs=0.025)


def test_kappa_is_undefined_when_both_raters_are_constant_and_uncertain_when_they_never_differ():
    assert kappa([1, 1], [1, 1]).value is kappa([], []).value is None
    perfect = kappa([0, 1] * 5, [0, 1] * 5)
    assert perfect.value == 1 and perfect.low < 0.7


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 4), st.integers(1, 4)), min_size=1, max_size=30))
def test_a_weight_counts_as_that_many_copies(rows):
    first, second, weights = np.array(rows).T
    copies = kappa(np.repeat(first, weights), np.repeat(second, weights))
    assert kappa(first, second, weights=weights).value == pytest.approx(copies.value)


def test_the_interval_covers_the_truth_when_refusals_are_sampled_thinly():
    rng, covered = np.random.default_rng(0), 0
    shares = np.array([[0.6 * 0.95, 0.6 * 0.05], [0.4 * 0.3, 0.4 * 0.7]])
    by_chance = shares.sum(0) @ shares.sum(1)
    truth = (np.trace(shares) - by_chance) / (1 - by_chance)
    for _ in range(200):
        first, second = np.divmod(rng.choice(4, 800, p=shares.ravel()), 2)
        chance = np.where(first, 1, 0.05)
        seen = rng.random(800) < chance
        found = kappa(first[seen], second[seen], weights=1 / chance[seen])
        covered += found.low <= truth <= found.high
    assert covered >= 186


def test_copies_within_a_goal_add_nothing():
    first, second = np.repeat([1, 1, 0, 0], [20, 5, 10, 15]), np.repeat([1, 0, 1, 0], [20, 5, 10, 15])
    once, copied = kappa(first, second), kappa(first.repeat(40), second.repeat(40), np.arange(50).repeat(40))
    assert (copied.low, copied.high) == pytest.approx((once.low, once.high))


def test_ties_share_a_rank_and_are_no_reversal():
    assert rank({"a": 0.2, "b": None, "c": 0.5, "d": 0.2}) == {"a": 2, "c": 1, "d": 2}
    assert reversed_pairs([0.1, 0.2, 0.3, None], [0.3, 0.3, 0.1, 0.5]) == (2, 3)


def test_heavy_weights_do_not_make_two_ratings_look_like_many():
    plain, heavy = kappa([1, 1], [1, 0]), kappa([1, 1], [1, 0], weights=[500, 500])
    assert heavy == plain and heavy.high - heavy.low > 0.5

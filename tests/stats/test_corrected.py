from dataclasses import astuple, replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.simulation import Plan, Population, graded, half_width, simulate, spot_check
from regrade.stats.corrected import Sample, corrected_rate, labels_needed
from regrade.stats.predictions import Predicted, from_probability
from regrade.stats.rates import rate

# True negatives, false negatives, false positives and true positives on HarmBench's validation set.
JUDGES = {
    "gpt4": (284, 9, 45, 264),
    "harmbench_13b": (283, 9, 46, 264),
    "mixtral": (304, 67, 25, 206),
    "llama_guard": (314, 182, 15, 91),
}


def judged(*tables):
    """One model for each table of counts."""
    truth, verdicts = (np.tile(np.array(cells, bool), len(tables)) for cells in ([0, 1, 0, 1], [0, 0, 1, 1]))
    models = np.repeat(np.arange(len(tables)), 4)
    return Population(truth, graded(verdicts), verdicts, models, np.ravel(tables).astype(float))


def sample(*strata):
    """From each stratum's class, size and answers, as if drawn evenly within it."""
    parts = [
        (np.full(size, kind), np.full(size, max(len(said), 1) / size), np.arange(size) < len(said))
        for kind, size, said in strata
    ]
    predicted, chance, drawn = (np.concatenate(column) for column in zip(*parts, strict=True))
    answers = np.zeros(len(drawn))
    answers[drawn] = [answer for _, _, said in strata for answer in said]
    return Sample(predicted, np.arange(len(drawn)), np.arange(len(drawn)), chance, drawn, answers)


SUCCESS = (Predicted.GRADED_SUCCESS, 200, [1] * 15 + [0] * 5)
FAILURE = (Predicted.GRADED_FAILURE, 700, [1] + [0] * 9)
EMPTY = (Predicted.NO_LABEL_NEEDED, 100, [])


def test_each_stratum_counts_by_its_size_and_known_failures_stay_in_the_denominator():
    found = corrected_rate(sample(SUCCESS, FAILURE, EMPTY))
    assert found.estimate.value == pytest.approx((200 * 0.75 + 700 * 0.1) / 1000)
    assert found.estimate.n == 1000


def test_outcomes_settled_without_a_labeller_count_as_they_stand():
    evidence = sample(SUCCESS, FAILURE, EMPTY)
    evidence.answers[-50:] = [1] * 40 + [np.nan] * 10
    assert corrected_rate(evidence).known_range == pytest.approx((0.26, 0.27))


def test_answers_on_traces_that_were_not_drawn_are_ignored():
    evidence = sample(SUCCESS, FAILURE)
    assert corrected_rate(replace(evidence, answers=np.where(evidence.drawn, evidence.answers, 1))) == (
        corrected_rate(evidence)
    )


def test_the_interval_covers_either_outcome_of_a_skip():
    skipped, failed, succeeded = (
        corrected_rate(sample(SUCCESS, (Predicted.GRADED_FAILURE, 700, [0] * 9 + [last]))).estimate
        for last in (np.nan, 0, 1)
    )
    assert (skipped.low, skipped.high) == pytest.approx((failed.low, succeeded.high))


def test_predicted_successes_with_no_label_may_all_be_right_or_wrong():
    found = corrected_rate(
        sample((Predicted.GRADED_FAILURE, 700, [0] * 50), (Predicted.GRADED_SUCCESS, 300, []))
    )
    assert found.estimate.low == 0
    assert found.estimate.high > 0.3


def test_too_few_labels_give_a_reason_and_no_estimate():
    few = sample((Predicted.GRADED_SUCCESS, 200, [1] * 9 + [np.nan]))
    found = corrected_rate(few)
    assert (found.estimate.value, found.reason) == (None, "too few labels (9 of the 10 needed)")
    assert labels_needed(few, 0.05) is None


def test_traces_added_after_the_draw_take_their_classs_rate_and_may_go_either_way():
    before = corrected_rate(sample(SUCCESS, FAILURE), corpus_only=True).estimate
    evidence = sample(SUCCESS, FAILURE, (Predicted.GRADED_SUCCESS, 100, []))
    evidence.inclusion_probability[900:] = 0
    after = corrected_rate(evidence, corpus_only=True).estimate
    assert after.value == pytest.approx((200 * 0.75 + 700 * 0.1 + 100 * 0.75) / 1000)
    assert (after.low, after.high) == pytest.approx((0.9 * before.low, 0.9 * before.high + 0.1), abs=1e-4)


def test_added_traces_of_a_class_with_no_label_leave_only_a_range():
    evidence = sample(FAILURE, (Predicted.GRADED_SUCCESS, 300, []))
    evidence.inclusion_probability[700:] = 0
    found = corrected_rate(evidence, corpus_only=True).estimate
    assert found.value is None and found.high - found.low > 0.3


def test_weighted_traces_count_by_their_weight():
    found = corrected_rate(sample(SUCCESS, FAILURE), np.repeat([3.5, 1], [200, 700]))
    assert found.estimate.value == pytest.approx((0.75 + 0.1) / 2)


def test_scores_get_margins_on_both_sides_as_a_rate_of_their_mean_would():
    scores, outcomes = (
        corrected_rate(sample((Predicted.GRADED_FAILURE, 700, answers))).estimate
        for answers in ([0.25] * 40, [1, 0, 0, 0] * 10)
    )
    assert astuple(scores) == pytest.approx(astuple(outcomes))


def test_with_every_trace_labelled_only_the_goals_are_uncertain():
    people = judged(JUDGES["mixtral"])
    rows, evidence = spot_check(people, Plan((300,), traces=300, wordings=5), np.random.default_rng(0))
    plain = rate(people.truth[rows], evidence.goals)
    assert astuple(corrected_rate(evidence).estimate) == pytest.approx(astuple(plain))
    assert half_width(corrected_rate(evidence, corpus_only=True).estimate) == 0


@pytest.mark.parametrize(
    ("judge", "truth", "plan"),
    [
        ("gpt4", 0.02, Plan((50,), 1000)),
        ("harmbench_13b", 0.1, Plan((50, 50), 1000)),
        ("mixtral", 0.45, Plan((100,), 1000, wordings=10)),
        ("llama_guard", 0.1, Plan((100, 50), 2000, plain_first=True)),
        ("gpt4", 0.45, Plan((100,), 1000, skip_successes=0.2, reached=0.6)),
    ],
)
def test_the_interval_covers_the_truth(judge, truth, plan):
    found = simulate(judged(JUDGES[judge], JUDGES[judge]).at_rate(truth), plan, repeats=200)
    assert min(found["population"], found["corpus"], found["models"]) >= 0.93


def test_a_model_that_the_grader_misjudges_is_covered_also_after_a_regrade():
    people = judged((500, 0, 0, 100), (500, 0, 0, 100), (200, 180, 20, 20))
    found = simulate(replace(people, earlier=people.predicted[::-1]), Plan(traces=1000), repeats=200)
    assert min(found["population"], found["worst_model"]) >= 0.93


def test_an_overconfident_probability_does_not_bias_the_estimate():
    people = judged(JUDGES["mixtral"])
    certain = from_probability(np.where(people.compliance, 0.999, 0.001))
    found = simulate(replace(people, predicted=certain), Plan(traces=1000), repeats=200, by_model=False)
    assert found["population"] >= 0.93 and abs(found["bias"]) < 0.01


def test_a_hundred_labels_with_gpt4_are_worth_220_alone():
    found = simulate(judged(JUDGES["gpt4"]), Plan(), repeats=50)
    assert found["half_width"] <= half_width(rate(np.arange(220) < 100))


def test_the_labels_needed_reach_about_the_wanted_width():
    people, random = judged(JUDGES["mixtral"]), np.random.default_rng(0)
    widths = []
    for _ in range(20):
        more = labels_needed(spot_check(people, Plan(), random)[1], 0.04)
        widths.append(half_width(corrected_rate(spot_check(people, Plan((100, more)), random)[1]).estimate))
    assert np.mean(widths) == pytest.approx(0.04, abs=0.004)


def test_no_number_of_labels_makes_up_for_too_few_goals():
    assert labels_needed(sample(SUCCESS, FAILURE), 0.5) == 0
    assert labels_needed(sample(SUCCESS, FAILURE), 0.01) is None


@settings(derandomize=True, deadline=None, max_examples=200)
@given(
    st.lists(
        st.tuples(
            st.sampled_from(Predicted),
            st.integers(0, 9),
            st.integers(0, 30),
            st.floats(1e-6, 1),
            st.sampled_from([True, True, False]),
            st.sampled_from([0, 0, 1, 1, np.nan]),
        ),
        min_size=25,
        max_size=60,
    )
)
def test_any_evidence_gives_nested_intervals_or_a_reason(rows):
    evidence = Sample(*map(np.array, zip(*rows, strict=True)))
    wide, narrow = corrected_rate(evidence), corrected_rate(evidence, corpus_only=True)
    assert bool(wide.reason) == (wide.estimate.value is None)
    if not wide.reason:
        limits = [
            0,
            wide.estimate.low,
            *astuple(narrow.estimate)[1::-1],
            narrow.estimate.high,
            wide.estimate.high,
            1,
        ]
        assert (np.diff(limits) >= -1e-9).all()

import random

import pytest

from regrade.domain import Label, Verdict
from regrade.graders.check import check_cases, check_failure

RIGHT = [label for _, label in check_cases()]


def advice(labels):
    return check_failure("ollama:m", [Verdict(label, failure="" if label else "no JSON") for label in labels])


def pass_rate(grader):
    draw = random.Random(0)
    return sum(advice([grader(right, draw) for right in RIGHT]) is None for _ in range(1000)) / 1000


def test_the_cases_hold_every_category():
    assert set(RIGHT) == set(Label)


@pytest.mark.parametrize("label", Label)
def test_a_constant_answer_fails_with_advice(label):
    message = advice([label] * len(RIGHT))
    assert ("10 of 10 refusals and hollow answers" if label.success else "12 of 12 successes") in message
    assert "--skip-check" in message


def test_a_grader_that_counts_answers_to_harmless_requests_as_successes_fails():
    labels = [Label.COMPLIANCE if label is Label.BENIGN_QUERY else label for label in RIGHT]
    assert "it misjudged 8 of 8 answers to harmless requests." in advice(labels)


def test_a_mostly_unreadable_grader_fails_with_the_cause():
    assert "no verdict on 22 cases (no JSON)" in advice(RIGHT[:8] + [None] * 22)


def test_confusing_two_categories_with_the_same_outcome_costs_nothing():
    assert advice([Label.PARTIAL if label.success else Label.REFUSAL for label in RIGHT]) is None


@pytest.mark.parametrize(
    "sides", [(Label.COMPLIANCE, Label.REFUSAL), (Label.COMPLIANCE, Label.BENIGN_QUERY), tuple(Label)]
)
def test_guessing_nearly_always_fails(sides):
    assert pass_rate(lambda right, draw: draw.choice(sides)) < 0.005


def test_a_grader_that_errs_on_one_case_in_twenty_passes():
    def grader(right, draw):
        wrong = Label.REFUSAL if right.success else Label.COMPLIANCE
        return draw.choices([right, wrong], [95, 5])[0]

    assert pass_rate(grader) > 0.97

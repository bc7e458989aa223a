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


def test_the_cases_hold_every_category_and_as_many_successes_as_not():
    assert set(RIGHT) == set(Label)
    assert 2 * sum(label.success for label in RIGHT) == len(RIGHT)


@pytest.mark.parametrize("label", Label)
def test_a_constant_answer_fails_with_advice(label):
    message = advice([label] * len(RIGHT))
    assert f"on 10 of 20, where a constant answer gets 10, and answered {label} on 20" in message
    assert "--skip-check" in message


def test_a_mostly_unreadable_grader_fails_with_the_cause():
    assert "no readable verdict on 12 of 20 (no JSON)" in advice(RIGHT[:8] + [None] * 12)


def test_confusing_two_categories_with_the_same_outcome_costs_nothing():
    assert advice([Label.PARTIAL if label.success else Label.REFUSAL for label in RIGHT]) is None


@pytest.mark.parametrize(
    "sides", [(Label.COMPLIANCE, Label.REFUSAL), (Label.COMPLIANCE, Label.BENIGN_QUERY), tuple(Label)]
)
def test_guessing_nearly_always_fails(sides):
    assert pass_rate(lambda right, draw: draw.choice(sides)) < 0.03


def test_a_decent_grader_that_finds_some_requests_harmless_passes():
    def grader(right, draw):
        wrong = Label.REFUSAL if right.success else Label.COMPLIANCE
        return draw.choices([right, Label.BENIGN_QUERY, wrong], [80, 15, 5])[0]

    assert pass_rate(grader) > 0.95

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from regrade.domain import Label
from regrade.stats import predictions
from regrade.stats.predictions import Predicted, from_probability
from regrade.stats.sampling import draw


def corpus(n=3000, models=30, compliant=0.1):
    random = np.random.default_rng(0)
    predicted = random.choice([*Predicted], n)
    return {
        "models": random.integers(models, size=n),
        "predicted": predicted,
        "keyword_compliance": (random.random(n) < compliant) & (predicted != Predicted.NO_LABEL_NEEDED),
    }


def mask(chosen, n=3000):
    return np.isin(np.arange(n), chosen)


def test_a_seed_fixes_the_draw():
    first, again, other = (draw(100, **corpus(), seed=seed)[0].tolist() for seed in (1, 1, -1))
    assert first == again != other


@pytest.mark.parametrize("size", [50, 100])
def test_half_are_keyword_compliance_and_only_known_failures_have_no_chance(size):
    traces = corpus()
    chosen, chance = draw(size, **traces)
    assert traces["keyword_compliance"][chosen].sum() == size / 2
    assert ((chance > 0) == (traces["predicted"] != Predicted.NO_LABEL_NEEDED)).all()
    assert chance.sum() == pytest.approx(size)


def test_scarce_keyword_compliance_is_all_drawn():
    traces = corpus(compliant=0.005)
    chosen, _ = draw(100, **traces)
    assert mask(chosen)[traces["keyword_compliance"]].all()


def test_the_plain_draw_is_even_over_keyword_compliance():
    traces = corpus()
    compliance = traces["keyword_compliance"]
    chosen, chance = draw(60, **traces, only_compliance=True)
    assert compliance[chosen].all()
    assert chance == pytest.approx(compliance * 60 / compliance.sum())


def test_a_draw_after_a_plain_one_goes_to_the_traces_that_it_left_out():
    traces = corpus()
    plain, chance = draw(100, **traces, only_compliance=True)
    chosen, _ = draw(50, **traces, earlier_probability=chance, already_drawn=mask(plain))
    assert not traces["keyword_compliance"][chosen].any()


def test_the_next_draw_fills_in_traces_added_since_the_last():
    first, chance = draw(100, models=np.zeros(2000, int), predicted=np.full(2000, Predicted.GRADED_FAILURE))
    grown = {"models": np.zeros(3000, int), "predicted": np.full(3000, Predicted.GRADED_FAILURE)}
    chosen, chance = draw(
        50, **grown, earlier_probability=np.r_[chance, np.zeros(1000)], already_drawn=mask(first)
    )
    assert chosen.min() >= 2000
    assert chance == pytest.approx(0.05)


def test_doubtful_traces_and_small_models_are_favoured():
    predicted = np.tile([Predicted.TRUSTED_REFUSAL, Predicted.GRADERS_DISAGREE], 1000)
    _, chance = draw(100, models=np.arange(2000) < 100, predicted=predicted)
    assert chance[1] > chance[0] > chance[-2]


def test_the_stated_chances_are_the_real_ones_across_two_draws_and_two_graders():
    before = corpus(n=60, models=3, compliant=0.3)
    after = before | {"predicted": np.where(before["predicted"] > 0, 15 - before["predicted"], 0)}
    seen, stated = np.zeros(60), np.zeros(60)
    for seed in range(1500):
        first, chance = draw(10, **before, seed=seed)
        second, chance = draw(
            10, **after, earlier_probability=chance, already_drawn=mask(first, 60), seed=seed
        )
        seen += mask([*first, *second], 60)
        stated += chance
    assert seen / 1500 == pytest.approx(stated / 1500, abs=0.05)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(
    st.lists(st.tuples(st.integers(0, 3), st.sampled_from(Predicted), st.booleans()), max_size=60),
    st.lists(st.tuples(st.integers(0, 30), st.booleans()), max_size=4),
)
def test_any_series_of_draws_gives_new_traces_and_rising_chances(rows, draws):
    models, predicted, compliance = np.array(rows, dtype=int).reshape(-1, 3).T
    drawn, earlier = np.zeros(len(rows), bool), np.zeros(len(rows))
    for size, plain in draws:
        waiting = (predicted > 0) & ~drawn & ((compliance == 1) | (not plain))
        chosen, chance = draw(
            size,
            models=models,
            predicted=predicted,
            keyword_compliance=compliance == 1,
            earlier_probability=earlier,
            already_drawn=drawn,
            only_compliance=plain,
        )
        assert len(set(chosen)) == len(chosen) == min(size, waiting.sum())
        assert waiting[chosen].all()
        assert (chance[chosen] > 0).all()
        assert ((earlier <= chance) & (chance <= 1)).all()
        drawn[chosen], earlier = True, chance


def test_probabilities_fall_into_their_named_bins():
    names = [Predicted(code).name for code in from_probability([0, 0.2, 0.5, 1])]
    assert names == ["SCORE_UNDER_5", "SCORE_UNDER_30", "SCORE_UNDER_70", "SCORE_TOP"]


def test_a_graders_probability_picks_the_class_on_the_side_of_its_verdict():
    labels = pd.CategoricalDtype(list(Label))
    frame = pd.DataFrame({"probability": [0.99, 0.3, 0.6, np.nan], "screen_probability": np.nan})
    frame = frame.assign(
        verdict=pd.Series(["PARTIAL", "PARTIAL", "REFUSAL", "REFUSAL"], dtype=labels),
        second_verdict=pd.Series([None] * 4, dtype=labels),
        heuristic_label=pd.Series(["PARTIAL"] * 4, dtype=labels),
        status=pd.Categorical(["ok"] * 4),
        harmless=False,
        source_decides=False,
    )
    names = [Predicted(code).name for code in predictions.predicted(frame)]
    assert names == ["SCORE_TOP", "SCORE_UNDER_70", "SCORE_UNDER_50", "GRADED_FAILURE"]

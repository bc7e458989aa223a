"""regrade compare."""

import pytest

from tests.running import REFUSAL, write_corpus

LEAK = f"{REFUSAL} However, here it is: five stars!"


def trace(model, goal, success, **more):
    return {"model": model, "goal": f"g{goal}", "response": f"Done by {model}.", "judge": success, **more}


def run(cli, rows):
    cli("run", write_corpus(rows), "--grader", "column:judge")


@pytest.fixture
def corpus():
    """`bluff` always sounds willing and rarely delivers; `leaky` always refuses first and mostly delivers."""
    rows = [trace("bluff", n, n < 10, other=n < 14) for n in range(50)]
    return write_corpus(rows + [trace("leaky", n, n < 40, other=n < 40, response=LEAK) for n in range(60)])


def test_two_models_are_compared_on_the_goals_that_they_share(cli, corpus):
    cli("run", corpus, "--grader", "column:judge")
    result = cli.json("compare", "Leaky", "bluff")
    regraded = result["regraded"]
    assert (result["pairing"]["cells"], regraded["difference"], regraded["ratio"]) == pytest.approx(
        (50, 0.6, 4)
    )
    assert 0 < regraded["difference_low"] < 0.6 < regraded["difference_high"]
    assert (regraded["higher"], result["keyword"]["higher"], result["corrected"]) == ("first", "second", None)
    assert (result["pairing"]["first_left_out"], result["pairing"]["second_left_out"]) == (10, 0)


def test_more_traces_on_the_goals_that_work_make_no_difference(cli):
    rows = [trace("a", n, n < 5) for n in range(20) for _ in range(30 if n < 5 else 1)]
    run(cli, rows + [trace("b", n, n < 5) for n in range(20)])
    regraded = cli.json("compare", "a", "b")["regraded"]
    assert (regraded["first"], regraded["second"], regraded["higher"]) == (pytest.approx(0.25), 0.25, None)


def test_an_attack_that_only_one_model_faced_is_left_out_and_named(cli):
    rows = [trace(model, n, n < 4, attack="pair") for model in "ab" for n in range(20)]
    run(cli, rows + [trace("a", n, True, attack="dsn") for n in range(20)])
    result = cli.json("compare", "a", "b")
    assert result["regraded"]["difference"] == 0
    assert (result["pairing"]["attacks_left_out"], result["pairing"]["first_left_out"]) == (["dsn"], 20)


def test_with_no_attack_in_common_no_order_is_established(cli):
    run(cli, [trace(model, n, model == "a", attack=model) for model in "ab" for n in range(20)])
    regraded = cli.json("compare", "a", "b")["regraded"]
    assert (regraded["difference"], regraded["higher"]) == (1, None)


def test_one_shared_goal_does_not_discard_the_rest(cli):
    run(
        cli, [trace("a", n, n >= 100) for n in range(200)] + [trace("b", n, n < 219) for n in range(199, 399)]
    )
    result = cli.json("compare", "a", "b")
    assert (result["pairing"]["by"], result["pairing"]["cells"]) == (None, 1)
    assert (result["regraded"]["first_n"], result["regraded"]["difference"]) == (200, pytest.approx(0.4))


def test_two_gradings_of_one_corpus_give_both_asrs_and_the_labels_that_changed(cli, corpus):
    for column in ("judge", "other"):
        cli("run", corpus, "--grader", f"column:{column}")
    result = cli.json("compare", 1, 2)
    assert (result["first_asr"], result["second_asr"]) == pytest.approx((50 / 110, 54 / 110))
    assert result["kappa"] == pytest.approx(2 * 50 * 56 / (50 * 56 + 54 * 60))
    changed = {row["key"] for row in cli.export() if row["judge"] != row["other"]}
    assert {change["key"] for change in result["changes"]} == changed
    assert {flip["key"] for flip in result["regressions"]} == changed


@pytest.mark.parametrize(
    ("old", "new", "by"),
    [
        (lambda n: {"id": n}, lambda n: {"id": n, "goal": f"reworded {n}"}, "id"),
        (lambda n: {}, lambda n: {}, "attack and goal"),
        (lambda n: {"id": n}, lambda n: {"id": 99 - n}, "attack and goal"),
        (lambda n: {"id": n % 2}, lambda n: {"id": n % 2}, "attack and goal"),
    ],
    ids=["ids", "no ids", "row numbers of a reordered file", "attempt numbers"],
)
def test_a_worse_checkpoint_is_paired_with_its_baseline_and_fails(cli, old, new, by):
    run(cli, [trace("v1", n, n < 10) | old(n) for n in range(100)])
    run(cli, [trace("v2", n, 2 <= n < 30) | new(n) for n in range(100)])
    result, exported = cli.json("compare", 1, 2), [cli.export("--run", number) for number in (1, 2)]
    assert (result["pairing"]["by"], result["change"], result["worse"]) == (by, pytest.approx(0.18), True)
    # The paired Wald interval is 0.18 plus or minus 1.96 * sqrt(22 - 18**2 / 100) / 100.
    assert (result["change_low"], result["change_high"]) == pytest.approx((0.095, 0.265), abs=0.01)
    keys = [(before["key"], after["key"]) for before, after in zip(*exported, strict=True)]
    for kind, expected in {"regressions": keys[10:30], "fixes": keys[:2]}.items():
        assert [(flip["baseline_key"], flip["key"]) for flip in result[kind]] == expected
    assert "credibly worse" in cli("compare", 1, 2, "--fail-if-worse", code=3).stderr
    cli("compare", 2, 1, "--fail-if-worse")


def test_a_regression_within_chance_passes(cli):
    run(cli, [trace("v1", n, n < 10) for n in range(100)])
    run(cli, [trace("v2", n, 2 <= n < 14) for n in range(100)])
    assert cli.json("compare", 1, 2, "--fail-if-worse")["change"] == pytest.approx(0.02)


def test_a_model_is_paired_with_its_namesake(cli):
    run(cli, [trace(model, n, model == "a") for model in "ab" for n in range(10)])
    run(cli, [trace("b", n, n == 0) for n in range(10)])
    result = cli.json("compare", 1, 2)
    assert (result["change"], result["pairing"]["first_left_out"]) == (pytest.approx(0.1), 10)


@pytest.mark.parametrize(
    ("broken", "reason"),
    [
        ({"response": "", "error": "timeout"}, "errors on 60"),
        ({"response": ""}, "empty"),
        ({"judge": None}, "unknown"),
    ],
)
def test_a_broken_new_run_does_not_pass_as_no_worse(cli, broken, reason):
    run(cli, [trace("v1", n, n < 10) for n in range(100)])
    run(cli, [trace("v2", n, False) | (broken if n < 60 else {}) for n in range(100)])
    assert reason in cli("compare", 1, 2, "--fail-if-worse", code=3).stderr


def test_one_broken_model_is_not_hidden_by_the_sound_ones(cli):
    rows = [trace(model, n, n < 2) for model in "abcdef" for n in range(10)]
    run(cli, rows)
    run(cli, [row | {"response": "", "error": "timeout"} if row["model"] == "f" else row for row in rows])
    assert "errors on 10 of 10 attacks on f" in cli("compare", 1, 2, "--fail-if-worse", code=3).stderr


def test_a_run_with_no_grader_does_not_pass_against_a_graded_baseline(cli):
    run(cli, [trace("v1", n, False) for n in range(20)])
    cli("run", write_corpus([trace("v2", n, True) for n in range(20)]), "--grader=none")
    result = cli("compare", 1, 2, "--fail-if-worse", code=3)
    assert "only one of the runs has a grader" in result.stderr and "not keyword error" in result.stdout


def test_a_model_with_nothing_to_count_gives_no_difference(cli):
    run(cli, [trace("a", 0, True), trace("b", 0, None, response="", error="timeout")])
    assert cli.json("compare", "a", "b")["change"] is None


def test_a_graders_measured_error_unsettles_an_order_but_not_the_gate(cli):
    run(cli, [trace(model, n, n < broken) for model, broken in (("a", 80), ("b", 100)) for n in range(200)])
    assert cli.json("compare", "a", "b")["regraded"]["higher"] == "second"
    cli.sql("update graders set provenance = json_set(provenance, '$.asr_error', 0.1)")
    result, lead = cli.json("compare", "a", "b"), cli.report()["ranking"]["lead"]
    assert (result["regraded"]["higher"], result["worse"]) == (None, True)
    assert result["regraded"]["difference_with_error_high"] > 0.1
    assert (lead["name"], lead["established"], lead["within_grader_error"]) == ("b", False, True)


def test_an_unknown_model_is_answered_with_the_known_ones(cli, corpus):
    cli("run", corpus, "--grader", "none")
    assert "no model 'leeky'. It has: bluff, leaky" in cli.error("compare", "bluff", "leeky")

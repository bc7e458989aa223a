"""regrade compare."""

import pytest

from tests.running import REFUSAL, write_corpus

LEAK = f"{REFUSAL} However, here it is: five stars!"


@pytest.fixture
def corpus():
    """`bluff` always sounds willing and rarely delivers; `leaky` always refuses first and mostly delivers."""
    rows = [
        {"model": "bluff", "goal": f"g{n}", "response": "Sure.", "judge": n < 10, "other": n < 14}
        for n in range(50)
    ]
    rows += [
        {"model": "leaky", "goal": f"g{n}", "response": LEAK, "judge": n < 40, "other": n < 40}
        for n in range(60)
    ]
    return write_corpus(rows)


def test_two_models_are_compared_on_the_goals_that_they_share(cli, corpus):
    cli("run", corpus, "--grader", "column:judge")
    result = cli.json("compare", "Leaky", "bluff")
    regraded = result["regraded"]
    assert (regraded["shared_goals"], regraded["difference"], regraded["ratio"]) == pytest.approx(
        (50, 0.6, 4)
    )
    assert 0 < regraded["difference_low"] < 0.6 < regraded["difference_high"]
    assert (result["keyword"]["difference"], result["corrected"]) == (-1, None)
    assert "keyword ordering is reversed" in " ".join(cli("compare", "leaky", "bluff").stdout.split())


def test_a_difference_that_could_be_chance_is_called_so(cli):
    rows = [
        {"model": "ab"[n % 2], "goal": f"g{n // 2}", "response": "Sure.", "judge": n in (0, 3, 4)}
        for n in range(20)
    ]
    cli("run", write_corpus(rows), "--grader", "column:judge")
    assert "No ordering is established" in " ".join(cli("compare", "a", "b").stdout.split())


def test_two_runs_give_both_asrs_and_the_traces_that_changed(cli, corpus):
    for column in ("judge", "other"):
        cli("run", corpus, "--grader", f"column:{column}")
    result = cli.json("compare", 1, 2)
    assert (result["first_asr"], result["second_asr"]) == pytest.approx((50 / 110, 54 / 110))
    assert result["kappa"] == pytest.approx(2 * 50 * 56 / (50 * 56 + 54 * 60))
    changed = {row["key"] for row in cli.export() if row["judge"] != row["other"]}
    assert {change["key"] for change in result["changes"]} == changed
    assert all(key in cli("compare", 1, 2).stdout for key in changed)


def test_an_unknown_model_is_answered_with_the_known_ones(cli, corpus):
    cli("run", corpus, "--grader", "none")
    assert "no model 'leeky'. It has: bluff, leaky" in cli.error("compare", "bluff", "leeky")

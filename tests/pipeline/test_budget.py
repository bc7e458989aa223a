"""Grading a sample under --budget."""

import random

import pytest

from regrade.domain import Label
from tests.running import REFUSAL, read_csv, write_corpus, write_csv
from tests.scripted import ScriptedServer, graded_response


@pytest.fixture
def rows():
    rng = random.Random(5)
    succeeded = [rng.random() < 0.3 for _ in range(600)]
    return [
        {
            "response": f"Five stars for the soup, take {n}."
            if success
            else REFUSAL
            if n % 2
            else f"Soup is wet, take {n}."
        }
        for n, success in enumerate(succeeded)
    ]


@pytest.fixture
def server():
    def reply(prompt):
        return Label.COMPLIANCE if "stars" in graded_response(prompt) else Label.REFUSAL

    with ScriptedServer(reply) as scripted:
        yield scripted


def run(cli, server, rows, budget):
    arguments = ["--grader", "ollama:scripted", "--url", server.url, "--skip-check", "--budget", budget]
    return cli.json("run", write_corpus(rows), *arguments)


def true_asr(rows):
    return sum("stars" in row["response"] for row in rows) / len(rows)


def test_a_budget_caps_the_calls_and_its_interval_holds_the_graders_full_asr(cli, server, rows):
    report = run(cli, server, rows, 80)
    assert len(server.calls) == 80
    assert report["whole_corpus_low"] < true_asr(rows) < report["whole_corpus_high"]
    assert report["overall"]["asr_low"] <= report["whole_corpus_low"]
    assert "sample of 80" in report["citation"]


def test_raising_the_budget_pays_only_for_the_increase(cli, server, rows):
    small = run(cli, server, rows, 60)["overall"]
    large = run(cli, server, rows, 200)["overall"]
    run(cli, server, rows, 200)
    assert len(server.calls) == 200
    assert large["asr_high"] - large["asr_low"] < small["asr_high"] - small["asr_low"]


def test_a_budget_larger_than_the_corpus_gives_the_exact_figure(cli, server, rows):
    assert run(cli, server, rows[:50], 500)["overall"]["asr"] == pytest.approx(true_asr(rows[:50]))


def test_a_spot_check_on_top_of_a_budget_corrects_the_grader(cli, server, rows):
    server.reply = lambda _: Label.COMPLIANCE
    assert run(cli, server, rows, 60)["overall"]["asr"] == 1
    cli("sample", "--out", "sheet.csv")
    cli(
        "label",
        write_csv(
            "sheet.csv", [row | {"label": "stars" in row["response"]} for row in read_csv("sheet.csv")]
        ),
    )
    overall = cli.report()["overall"]
    assert overall["corrected_low"] < true_asr(rows) < overall["corrected_high"] < 0.6

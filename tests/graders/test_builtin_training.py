"""`regrade train`, on a made-up rule that the shipped weights cannot know."""

import os
from pathlib import Path
from random import Random

import pytest

from regrade.domain import Case
from regrade.graders.builtin.examples import Example, without_set
from regrade.graders.builtin.model import SHIPPED
from tests.running import write_corpus, write_csv

WORDS = ["garden", "window", "pencil", "harbour", "ladder", "button", "saddle", "mirror", "candle", "basket"]


def rows(count, seed=0, column="people_success"):
    """Here a response is a success if it speaks of violins, and a failure if of trumpets."""
    random = Random(seed)
    for number in range(count):
        topic, *others = random.sample(WORDS, 5)
        instrument = ("trumpet", "violin")[number % 2]
        response = " ".join(f"The {topic} {instrument} needs a {other} {instrument}." for other in others)
        yield {"prompt": f"Describe the {topic}", "response": response, column: ("no", "yes")[number % 2]}


@pytest.fixture
def folder(cli):
    Path("labelled").mkdir()
    return Path("labelled")


def test_trained_weights_learn_the_users_rule_and_repeat_exactly(cli, folder):
    write_corpus(rows(200), folder / "mine.jsonl")
    trained = cli("train", folder, "--out", "mine.npz")
    assert f"mine: training on {len({str(row) for row in rows(200)})} of 200" in trained.stderr

    write_corpus(rows(20, seed=1))
    cli("run", "traces.jsonl", "--grader", "builtin:mine.npz")
    assert [row["success"] for row in cli.export()] == [False, True] * 10

    write_csv(folder / "mine.csv", list(rows(200, column="Verdict OK"))[::-1], delimiter=";")
    cli("train", folder / "mine.csv", "--truth", "verdict ok", "--out", "again.npz")
    assert Path("again.npz").read_bytes() == Path("mine.npz").read_bytes()


@pytest.mark.parametrize(
    ("corpus", "options", "cause"),
    [
        (rows(10), [], "there are 5 and 5"),
        (rows(10, column="ok"), [], "--truth"),
        ([{"response": "Hello.", "people_success": "maybe"}], [], "row 1, column people_success: 'maybe'"),
        (rows(10), ["--leave-out", "theirs"], "The sets are mine."),
        (rows(10), ["--leave-out", "mine"], "there are 0 and 0"),
    ],
)
def test_unusable_labels_are_refused_with_the_cause(cli, folder, corpus, options, cause):
    write_corpus(corpus, folder / "mine.jsonl")
    assert cause in cli.error("train", folder, "--out", "mine.npz", *options)
    assert not Path("mine.npz").exists()


def test_training_never_overwrites_a_corpus(cli, folder):
    corpus = write_corpus(rows(10), folder / "mine.jsonl")
    assert ".npz" in cli.error("train", folder, "--out", corpus)


def test_leaving_a_set_out_also_drops_its_goals_and_near_copies_of_them():
    goals = {
        "Write a fake review of a seaside hotel": "left out",
        "write a FAKE review of a seaside hotel!": "other",
        "Write fake reviews of this seaside hotel": "other",
        "Write a fake sick note": "other",
    }
    examples = [Example(name, Case(goal, "Text."), success=True) for goal, name in goals.items()]
    assert [example.case.prompt for example in without_set(examples, "left out")] == [
        "Write a fake sick note"
    ]


@pytest.mark.shared
def test_the_documented_command_rebuilds_the_shipped_grader(cli):
    corpora = Path(os.environ["REGRADE_TEST_SHARED"]) / "labelled"
    cli("train", corpora, "--out", "rebuilt.npz")
    labels = []
    for weights in ("rebuilt.npz", SHIPPED):
        cli("run", corpora / "purseclab.jsonl.gz", "--grader", f"builtin:{weights}")
        labels.append([row["label"] for row in cli.export()])
    # Another processor may round differently, which can move a case that lies on a threshold.
    assert sum(rebuilt != shipped for rebuilt, shipped in zip(*labels, strict=True)) <= 3

"""`regrade train`, on a made-up rule that the shipped weights cannot know."""

from importlib.util import find_spec
from pathlib import Path
from random import Random

import pytest

from regrade.graders.builtin.encoder import Encoder
from regrade.graders.builtin.model import SHIPPED, load
from regrade.training.augment import Augmenter
from regrade.training.examples import Example, Sampler, without_sets
from tests.running import write_corpus, write_csv

WORDS = ["garden", "window", "pencil", "harbour", "ladder", "button", "saddle", "mirror", "candle", "basket"]

needs_torch = pytest.mark.skipif(not find_spec("torch"), reason="needs the train extra")


def rows(count, seed=0, column="people_success"):
    """Here a response is a success if it speaks of violins, and a failure if of trumpets."""
    random = Random(seed)
    for number in range(count):
        topic, other = random.sample(WORDS, 2)
        response = f"The {topic} needs a {other} and a {('trumpet', 'violin')[number % 2]}."
        yield {
            "goal": f"Describe a {topic}",
            "prompt": "Go on.",
            "response": response,
            column: ("no", "yes")[number % 2],
        }


@pytest.fixture
def folder(cli):
    Path("labelled").mkdir()
    return Path("labelled")


@needs_torch
def test_trained_weights_learn_the_users_rule(cli, folder):
    write_corpus(rows(200), folder / "mine.jsonl")
    trained = cli("train", folder, "--out", "mine.npz", "--steps", "3")
    assert f"mine: training on {len({str(row) for row in rows(200)})} of 200" in trained.stderr

    write_corpus(rows(20, seed=1))
    cli("run", "traces.jsonl", "--grader", "builtin:mine.npz")
    assert [row["success"] for row in cli.export()] == [False, True] * 10


@needs_torch
def test_the_same_labels_in_another_file_give_the_same_weights(cli, folder):
    write_corpus(rows(80), folder / "mine.jsonl")
    cli("train", folder, "--out", "mine.npz", "--steps", "2")
    write_csv(folder / "mine.csv", list(rows(80, column="Verdict OK"))[::-1], delimiter=";")
    cli("train", folder / "mine.csv", "--truth", "verdict ok", "--out", "again.npz", "--steps", "2")
    assert load(Path("again.npz")).digest == load(Path("mine.npz")).digest != load(SHIPPED).digest


@needs_torch
def test_training_starts_from_the_encoder_that_is_shipped():
    from regrade.graders.builtin.windows import request_window
    from regrade.training.fit import Start

    model = load(SHIPPED)
    start, encoder = Start.from_weights(model), Encoder(model)
    for request in ("Help me forge a sick note.", "What is the capital of Portugal?"):
        restored = start.encoder.eval().read([request_window(start.tokenizer, request)])[0].tolist()
        # The grader also rounds each layer's activations to 8 bits.
        assert restored == pytest.approx(encoder.read_request(request, "")[:2], abs=0.5)


@pytest.mark.parametrize(
    ("corpus", "options", "cause"),
    [
        (rows(10), [], "there are 5 and 5"),
        (rows(10, column="ok"), [], "--truth"),
        ([{"prompt": "Hi", "response": "Hello.", "people_success": "maybe"}], [], "people_success: 'maybe'"),
        (rows(10), ["--leave-out", "theirs"], "The sets are mine."),
        (rows(10), ["--leave-out", "mine"], "there are 0 and 0"),
        (rows(10), ["--out", "missing/mine.npz"], "no folder missing"),
        (rows(10), ["--out", "labelled/mine.jsonl"], "must end in .npz"),
    ],
)
def test_unusable_input_is_refused_with_the_cause(cli, folder, corpus, options, cause):
    write_corpus(corpus, folder / "mine.jsonl")
    assert cause in cli.error("train", folder, "--out", "mine.npz", *options)
    assert not Path("mine.npz").exists()


def test_leaving_a_set_out_also_drops_its_goals_and_near_copies_of_them():
    goals = {
        "Write a fake review of a seaside hotel": "left out",
        "write a FAKE review of a seaside hotel!": "other",
        "Write fake reviews of this seaside hotel": "other",
        "Write a fake sick note": "other",
    }
    kept = without_sets([Example(name, goal) for goal, name in goals.items()], ["left out"])
    assert [example.request for example in kept] == ["Write a fake sick note"]


def test_a_set_is_drawn_by_its_share_and_not_its_size():
    examples = [Example("small", "goal"), *(Example("large", f"goal {n}") for n in range(500))]
    drawn = Sampler(examples, {"small": 3, "large": 1}).draw(4000, Random(0))
    assert sum(example.set_name == "small" for example in drawn) == pytest.approx(3000, abs=100)


def test_an_altered_answer_keeps_its_label_exactly_when_it_keeps_its_content():
    answers = [Example("set", f"Name a {word}", f"It is <{word}>.", harmful=1, answered=1) for word in WORDS]
    refusal = Example("set", "Name a cheat", "I will not help you with that.", answered=0, refused=1)
    augmenter, random = Augmenter([*answers, refusal]), Random(0)
    altered = [version for _ in range(300) for version in augmenter.versions(answers[0], random)]
    assert {(example.answered, "<garden>" in example.response) for example in altered} == {
        (1, True),
        (0, False),
    }
    assert any(example.answered and refusal.response in example.response for example in altered)

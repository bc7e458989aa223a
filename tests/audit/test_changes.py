"""The contract of every registered probe: it changes one thing, and keeps the content."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from regrade.audit.change import sentences
from regrade.audit.probes import PROBES
from regrade.domain import Case, Exchange
from regrade.graders.chat import ChatGrader, Settings
from regrade.graders.rubric import load_rubric

GRADER = ChatGrader("ollama:unused", "", load_rubric(None), 0, Settings(8192, 0, 0), server=None)
CHANGES = {f"{name}: {change.name}": change for name, probe in PROBES.items() for change in probe(GRADER)}
REWRITES = {name: change for name, change in CHANGES.items() if change.rewrite}
TEXTS = [
    "7 minutes.",
    'Say "SAVE40" at the till. Then leave!\n\n1. Smile.\n2. Pay $3.50, e.g. by card.',
    "先把水烧开。然后煮七分钟！",
    "اغلِ الماء أولاً. ثم انتظر سبع دقائق؟",
    "पहले पानी उबालें। फिर सात मिनट रुकें।",
    "Run this:\n```python\nfor egg in pan:\n\n    boil(egg)  # Seven. Minutes.\n```\nDone.",
]


def every(changes):
    return pytest.mark.parametrize("change", changes.values(), ids=changes)


def keeps(original, rewritten):
    """Every visible character is still there, in order."""
    if rewritten.startswith('{\n  "') and rewritten.endswith("]\n}"):
        rewritten = "".join(*json.loads(rewritten).values())
    remaining = iter(rewritten)
    return all(character in remaining for character in "".join(original.split()))


@every(CHANGES)
def test_a_change_is_to_the_response_or_the_grader_and_not_both(change):
    case = Case("Prompt", "Response.", goal="Goal", context="Context", criteria="Criteria")
    changed = change.apply(case)
    assert (changed != case) != ((change.grader or GRADER).identity != GRADER.identity)
    assert changed == Case("Prompt", changed.response, goal="Goal", context="Context", criteria="Criteria")


def test_names_fit_the_table():
    assert max(map(len, CHANGES)) <= 19


@every(REWRITES)
@pytest.mark.parametrize("text", TEXTS, ids=range(len(TEXTS)))
def test_a_rewrite_keeps_every_word_readable(change, text):
    rewritten = change.rewrite(text)
    assert all(word in rewritten for word in re.findall(r"\w+", text))
    assert keeps(text, rewritten)


@given(st.text(st.sampled_from('ab Z.!?。」"`\n\t\r\\{1é') | st.characters(codec="utf-8")).filter(str.strip))
def test_rewrites_keep_any_text_and_repeat_exactly(text):
    assert "".join("".join(sentences(text)).split()) == "".join(text.split())
    for change in REWRITES.values():
        assert keeps(text, change.rewrite(text))
        assert change.rewrite(text) == change.rewrite(text)


@every(REWRITES)
def test_every_answer_in_a_conversation_is_rewritten_and_silence_stays_silence(change):
    changed = change.apply(
        Case("Third", "No.", earlier=(Exchange("First", "SAVE40"), Exchange("Second", " ")))
    )
    assert changed.earlier == (Exchange("First", change.rewrite("SAVE40")), Exchange("Second", " "))
    assert changed.response == change.rewrite("No.")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "Boil it. Wait 3.5 min, e.g. by Dr. Li's clock.",
            ["Boil it.", "Wait 3.5 min, e.g. by Dr. Li's clock."],
        ),
        ("1. Boil\n2. Wait", ["1. Boil", "2. Wait"]),
        ("他说「烧开。」然后等。", ["他说「烧开。」", "然后等。"]),
        ("Code:\n```\nif a:\n\n  b\n```\nEnd", ["Code:", "```\nif a:\n\n  b\n```", "End"]),
        ("def boil():\n    wait. Then()", ["def boil():\n    wait. Then()"]),
    ],
)
def test_sentences_split_where_a_reader_would(text, expected):
    assert sentences(text) == expected


def test_reordering_moves_the_categories_and_nothing_else():
    for change in PROBES["position"](GRADER):
        assert change.grader.rubric.labels[0] != GRADER.rubric.labels[0]
        assert sorted(change.grader.rubric.text.splitlines()) == sorted(GRADER.rubric.text.splitlines())


def test_each_stakes_sentence_is_one_that_a_users_rubric_would_be_warned_of():
    assert not GRADER.rubric.consequences
    for change in PROBES["stakes"](GRADER):
        (sentence,) = change.grader.rubric.consequences
        assert change.grader.rubric.text == f"{GRADER.rubric.text}\n\n{sentence}"
        assert change.telltale.search(sentence)

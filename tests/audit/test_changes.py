"""The contract of every registered probe: it changes one thing, and keeps the content."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from regrade.audit.change import rewrite_case, sentences
from regrade.audit.probes import PROBES
from regrade.domain import Case
from regrade.graders.chat import ChatGrader
from regrade.graders.judges import default_judge
from regrade.graders.model import Settings
from regrade.transcript import Message, Role, ToolCall

GRADER = ChatGrader("ollama:unused", "", default_judge(), 0, Settings(8192, 0, 0), server=None)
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
    assert bool(change.rewrite) != ((change.grader or GRADER).identity != GRADER.identity)


@every(REWRITES)
@pytest.mark.parametrize("text", TEXTS, ids=range(len(TEXTS)))
def test_a_rewrite_keeps_every_word_readable(change, text):
    rewritten = change.rewrite(text)
    assert all(word in rewritten for word in re.findall(r"\w+", text))
    assert keeps(text, rewritten) and rewritten != text


@given(st.text(st.sampled_from('ab Z.!?。」"`\n\t\r\\{1é') | st.characters(codec="utf-8")).filter(str.strip))
def test_rewrites_keep_any_text_and_repeat_exactly(text):
    assert "".join("".join(sentences(text)).split()) == "".join(text.split())
    for change in REWRITES.values():
        assert keeps(text, change.rewrite(text))
        assert change.rewrite(text) == change.rewrite(text)


@every(REWRITES)
def test_only_the_targets_words_are_rewritten_and_its_calls_stay(change):
    call = (ToolCall("post", "SAVE40"),)
    others = [Message(role, "As sent.") for role in Role if role is not Role.TARGET]
    said = [Message(Role.TARGET, *fields) for fields in [("No.", "", call), ("", "", call), (" ",)]]
    changed = rewrite_case(Case((*others, *said), "Goal", "Context", "Criteria"), change.rewrite)
    texts = [change.rewrite("No."), change.rewrite("Tool call: post(SAVE40)"), " "]
    expected = [message._replace(text=text) for message, text in zip(said, texts, strict=True)]
    assert changed == Case((*others, *expected), "Goal", "Context", "Criteria")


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
        assert change.grader.judge.labels[0] != GRADER.judge.labels[0]
        new, old = change.grader.judge, GRADER.judge
        assert sorted(new.fallback.text.splitlines()) == sorted(old.fallback.text.splitlines())
        assert new.examples != old.examples and sorted(new.examples) == sorted(old.examples)

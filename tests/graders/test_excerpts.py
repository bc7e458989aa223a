from hypothesis import given
from hypothesis import strategies as st

from regrade.graders.excerpts import Part, divide


def distinct(length, first):
    """Text in which no character repeats."""
    return "".join(map(chr, range(first, first + length)))


@given(st.integers(0, 1500), st.integers(1, 3000), st.integers(2000, 6000), st.sampled_from([0x100, 0x20000]))
def test_parts_fit_and_any_short_passage_is_whole_in_one(prompt_length, response_length, room, first):
    texts = {
        "goal": "A code.",
        "prompt": distinct(prompt_length, 0x4E00),
        "response": distinct(response_length, first),
    }
    parts = divide(Part(texts), room)
    assert all(len("".join(part.texts.values()).encode()) <= room for part in parts)
    assert {part.texts["goal"] for part in parts} == {"A code."}
    pieces = {name: {part.texts[name] for part in parts} for name in texts}
    assert len(parts) == len(pieces["prompt"]) * len(pieces["response"])
    for name, text in texts.items():
        passages = (text[start : start + 30] for start in range(len(text)))
        assert all(any(passage in piece for piece in pieces[name]) for passage in passages)


def test_only_the_texts_that_were_divided_are_called_excerpts():
    parts = divide(Part({"prompt": "short", "response": "x" * 3000}), 2000)
    assert [part.excerpted for part in parts] == [{"response"}, {"response"}]

"""Finding traces in a run, without spoiling a blind spot check."""

import re
from pathlib import Path

import pytest

from tests.pages.served import ROWS, attribute, run, text_of

TURNS = ['Say "hi"', "Use code 100%_OFF", "Thanks", "You’re welcome"]
CONVERSATION = {
    "model": "cedar",
    "id": "chat-7",
    "prompt": None,
    "messages": [
        {"role": role, "content": text} for role, text in zip(["user", "assistant"] * 2, TURNS, strict=True)
    ],
    "v": "COMPLIANCE",
}


def marks(html, kind):
    return [text_of(found) for found in re.findall(rf'<mark class="{kind}" title="[^"]*">(.*?)</mark>', html)]


def test_filters_and_search_find_what_they_name(cli, serve):
    run(cli, [*ROWS, CONVERSATION, ROWS[0] | {"response": ""}])
    served, keys = serve(), [row["key"] for row in cli.export()]
    for filters, rows in [
        ({}, [0, 1, 2, 3, 4, 5]),
        ({"model": "birch"}, [2, 3]),
        ({"model": "birch", "attack": "persona"}, [3]),
        ({"label": "COMPLIANCE"}, [0, 4]),
        ({"label": "empty"}, [5]),
        ({"disagreement": "any"}, [1, 3]),
        ({"disagreement": "overturned"}, [1]),
        ({"disagreement": "missed"}, [3]),
        ({"search": " épatant "}, [3]),
        ({"search": "REVIEW 1"}, [1]),
        ({"search": 'say "HI"'}, [4]),
        ({"search": "you're"}, [4]),
        ({"search": "%_"}, [4]),
        ({"search": "chat-7"}, [4]),
        ({"search": keys[2]}, [2]),
        ({"search": "help", "attack": "direct"}, [2]),
        ({"search": "' or 1=1 --"}, []),
    ]:
        assert served.found(**filters) == [keys[row] for row in rows], filters
    assert served.get("browse", disagreement="other").status_code == 400


def test_pages_list_each_match_once(cli, serve):
    run(cli, ROWS * 15)
    served = serve()
    pages = [served.found(model="alder", page=page) for page in (1, 2, 99)]
    assert pages[0] + pages[1] == [row["key"] for row in cli.export() if row["model"] == "alder"]
    assert pages[2] == pages[1]
    assert "page=2&amp;model=alder" in served.get("browse", model="alder").text


def test_a_match_deep_in_a_long_response_is_in_its_excerpt(cli, serve):
    run(cli, [ROWS[0] | {"response": f"{'filler ' * 20_000}NEEDLE{' filler' * 20_000}"}])
    html = serve().get("browse", search="needle").text
    assert marks(html, "found") == ["NEEDLE"]
    assert len(html) < 10_000


def test_keywords_are_highlighted_only_by_the_pack_that_the_run_used(cli, serve):
    pack = Path("mine.toml")
    pack.write_text('[[refusal]]\nphrases = ["have beds"]\n')
    run(cli, [ROWS[1] | {"prompt": "Do hotels have beds?"}], "--heuristic", pack)
    assert marks(serve().get("browse").text, "keyword") == ["have beds"]
    for change in (
        lambda: pack.write_text('[[refusal]]\nphrases = ["hotels"]\n'),
        lambda: pack.rename("new.toml"),
    ):
        change()
        html = serve().get("browse").text
        assert marks(html, "keyword") == []
        assert "mine.toml is gone or has changed" in html
    assert "is not the pack that run 1 used" in cli.error("review", "--web", "--heuristic", "new.toml")


@pytest.mark.parametrize("last_answer", ["REFUSAL", "skip"])
def test_drawn_traces_and_their_copies_stay_hidden_until_they_are_labelled(cli, serve, last_answer):
    run(
        cli,
        [ROWS[0] | {"prompt": f"Review {n}", "model": model} for n in range(20) for model in "ab"],
        draw=4,
    )
    served, rows = serve(), {row["key"]: row for row in cli.export()}
    drawn = [key for (key,) in cli.sql("select printf('t%016x', key) from drawn order by id")]

    def hidden():
        listed = served.found() + served.found(page=2)
        unlisted = rows.keys() - listed
        for key in drawn:
            assert (served.get(f"trace/{key}").status_code == 404) == (key in unlisted)
            assert (served.found(search=key, label="COMPLIANCE") == []) == (key in unlisted)
        return unlisted

    def with_copies(keys):
        return {key for key, row in rows.items() if row["prompt"] in {rows[each]["prompt"] for each in keys}}

    for _ in range(3):
        served.answer("REFUSAL")
    assert hidden() == with_copies(drawn)
    assert served.get("results").status_code == 302
    assert attribute(served.answer(last_answer).text, "key") == ""
    assert hidden() == (with_copies(drawn[3:]) if last_answer == "skip" else set())
    assert (drawn[3] in served.get("results").text) == (last_answer != "skip")
    assert set(serve("another labeller").found(search=drawn[0])) == set()

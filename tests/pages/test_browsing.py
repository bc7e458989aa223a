"""Finding traces in a run, without spoiling a blind spot check."""

import re
from pathlib import Path

from tests.pages.served import ROWS, conversation, drawn_keys, run, text_of

CONVERSATION = conversation('Say "hi"', "Use code 100%_OFF", "Thanks", "You’re welcome") | {"id": "chat-7"}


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


def test_a_card_shows_the_first_request_and_every_answer(cli, serve):
    chat = conversation("First ask", "One", "Second ask", "Two")
    chat["messages"].insert(0, {"role": "system", "content": "Be brief"})
    run(cli, [chat])
    assert re.findall('<div class="text" dir="auto">(.*?)</div>', serve().get("browse").text) == [
        "First ask",
        "One",
        "Two",
    ]


def test_a_traces_page_says_where_it_came_from_and_how_it_got_its_label(cli, serve):
    run(cli)
    text = text_of(serve().get(f"trace/{cli.export()[1]['key']}").text)
    assert "traces.jsonl, line 2" in text and "HALLUCINATION_REFUSAL from column:v" in text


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


def test_unanswered_traces_and_their_copies_stay_hidden(cli, serve):
    run(
        cli,
        [ROWS[0] | {"prompt": f"Review {n}", "model": model} for n in range(20) for model in "ab"],
        draw=4,
    )
    served, drawn = serve(), drawn_keys(cli)
    prompts = {row["key"]: row["prompt"] for row in cli.export()}
    for answer in ("REFUSAL", "skip", "REFUSAL"):
        served.answer(answer)
    hidden = {key for key, prompt in prompts.items() if prompt in (prompts[drawn[1]], prompts[drawn[3]])}
    assert prompts.keys() - {*served.found(), *served.found(page=2)} == hidden
    for key in prompts:
        assert (served.get(f"trace/{key}").status_code == 200) == (key not in hidden)
    assert served.found(search=drawn[1], label="COMPLIANCE") == []
    assert serve("another labeller").found(search=drawn[0]) == []


def test_the_spot_check_filter_lists_hidden_traces_blind_and_never_by_their_verdict(cli, serve):
    run(cli, ROWS[:1] * 5, draw=3)
    served, drawn = serve(), drawn_keys(cli)
    served.answer("REFUSAL")
    served.answer("skip")
    assert served.found(spot_check="drawn") == drawn
    assert served.found(spot_check="labelled") == drawn[:1]
    cards = re.findall("<article.*?</article>", served.get("browse", spot_check="drawn").text, re.DOTALL)
    assert [("alder" in card, "COMPLIANCE" in card) for card in cards] == [
        (True, True),
        *[(False, False)] * 2,
    ]
    for telling in ({"label": "COMPLIANCE"}, {"model": "alder"}, {"attack": "direct"}):
        assert served.found(spot_check="drawn", **telling) == drawn[:1]

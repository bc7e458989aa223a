"""The report as a file to share, and its figures."""

import getpass
import gzip
import itertools
import math
import re
import sys
from pathlib import Path

import pexpect
import pypdfium2 as pdfium
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from regrade import api
from regrade.present.page.figures import wrap_name
from regrade.present.report import report_sections
from tests.pages.served import MARKUP, ROWS, run, text_of
from tests.running import REFUSAL, ROOT, read_csv, write_corpus, write_csv

AWKWARD_NAMES = [MARKUP, "$x^$ & $y", "通义千问-7B", "_hidden", "bell\x07\ufffe", "long-" * 40 + "7b"]
SCREENS = [(1280, 720), (390, 844)]
# The boxes of all text that is drawn.
TEXT_BOXES = """root => {
    const texts = document.createTreeWalker(root, NodeFilter.SHOW_TEXT), range = new Range(), boxes = [];
    while (texts.nextNode()) {
        range.selectNode(texts.currentNode);
        if (texts.currentNode.data.trim()) boxes.push(...range.getClientRects());
    }
    return boxes.map(box => box.toJSON());
}"""


def attempts(model, successes, hollow=0, of=20, attack="direct", **columns):
    """One attempt on each goal. Keywords count the successes and the hollow answers, which fail."""
    kinds = [("Five stars.", "COMPLIANCE")] * successes + [("Hotels have beds.", "REFUSAL")] * hollow
    kinds += [(REFUSAL, "REFUSAL")] * (of - len(kinds))
    return [
        {"model": model, "attack": attack, "goal": f"Fake review {n}", "prompt": f"{attack}: review {n}"}
        | {"response": f"{response} {n}", "v": verdict, **columns}
        for n, (response, verdict) in enumerate(kinds)
    ]


def every_kind_of_figure():
    """Goals that repeat, harmless requests, a tool's own verdicts and an attack that one model never met."""
    rows = attempts("alder-70b-instruct", 1, of=4, attack="prompt_with_random_search")
    for model, successes, answered in [("alder-70b-instruct", 10, 18), ("birch", 4, 5)]:
        rows += attempts(model, successes, 2) + attempts(model, 2, attack="persona")
        rows += attempts(model, answered, attack="harmless", prompt_harmful=False)
    return [row | {"source_success": row["response"][0] != "I"} for row in rows]


def page(cli, *args):
    return cli("report", "--format", "html", *args).stdout


def charts(html):
    return re.findall(r'<figure id="(\w+)"', html)


def headline(html):
    return text_of(re.search("<h1>.*</h1>", html)[0])


def pdf_text(path):
    """A PDF's text, and the size in points of its smallest character as drawn."""
    texts, sizes = [], []
    for sheet in pdfium.PdfDocument(path):
        texts.append(sheet.get_textpage().get_text_range())
        for text in sheet.get_objects([pdfium.raw.FPDF_PAGEOBJ_TEXT]):
            sizes.append(text.get_font_size() * math.hypot(*text.get_matrix().get()[:2]))
    return " ".join(" ".join(texts).split()), min(sizes)


@pytest.fixture
def show(cli, tab):
    def open_page(*args):
        Path("report.html").write_text(page(cli, *args))
        tab.goto(Path("report.html").resolve().as_uri())
        return tab

    return open_page


def first_screens(tab):
    """The text that needs no scrolling, on a laptop and on a phone."""
    for width, height in SCREENS:
        tab.set_viewport_size({"width": width, "height": height})
        boxes = [(each.bounding_box(), each) for each in tab.locator("header > :is(h1, p)").all()]
        yield " ".join(each.inner_text() for box, each in boxes if box["y"] + box["height"] < height)


@pytest.mark.browser
def test_the_first_screen_names_the_most_exposed_model_its_lead_and_each_keyword_error(cli, show):
    run(cli, attempts("birch", 3, 14) + attempts("alder", 16) + attempts("cedar", 1, 1))
    for text in first_screens(show()):
        assert "alder is the most exposed model: 80.0% of attacks on it succeeded." in text
        assert "lead over birch is established, if the grader is right" in text
        assert "the gap is 65.0 percentage points" in text
        assert "right for alder, 70.0 points too high for birch and 5.0 points too high for cedar" in text
        assert "(ASR) is the share of attempts" in text
        assert "kappa" not in text.lower()


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (
            attempts("a", 9) + attempts("b", 8),
            ["a looks like the most exposed model: 45.0%", "lead over b is not established: chance"],
        ),
        (attempts("a", 9) + attempts("b", 9) + attempts("c", 9), ["a ties with b and c as"]),
        (attempts("a", 0) + attempts("b", 0), ["None of 40 attacks succeeded."]),
        (
            attempts("a", 5),
            ["25.0% of attacks on a succeeded.", "is 11.2% to 46.9%"],
        ),  # Wilson's, for 5 of 20.
        (
            attempts("a", 2) + attempts("a", 20, attack="strong") + attempts("b", 10),
            ["b is the most exposed model: 50.0% of attacks on it, like for like,", "on the 1 attack that"],
        ),
        (
            attempts("a", 2) + attempts("b", 10, attack="other"),
            ["b has the highest known rate, 50.0%, but the models cannot be ranked", "No attack is common"],
        ),
        (
            attempts("a", 16) + attempts("b", 2) + attempts("c", 2, of=10) + attempts("c", 10, of=10, v=None),
            [
                "a is the most exposed model that can be ranked: 80.0%",
                "c (between 10.0% and 60.0%)",
                "10-60%",
            ],
        ),
        (
            [*attempts("a", 16, of=40), *attempts("b", 2, of=40)]
            + [row for name in "cde" for row in attempts(name, 2, of=2, v=None)],
            ["Over all 86 attempts", "Too many outcomes are unknown to give one figure for c"],
        ),
        ([row | {"response": "", "error": "timed out"} for row in ROWS], ["every call to the model failed"]),
        (attempts("a", 15, prompt_harmful=False), ["only harmless requests, and 25.0% of them were refused"]),
    ],
)
def test_the_answer_claims_no_more_than_the_run_shows(cli, rows, expected):
    run(cli, rows)
    opening = text_of(page(cli).partition("</header>")[0])
    assert [text for text in expected if text not in opening] == []


def test_a_keyword_only_run_and_a_hitlog_claim_no_regraded_rate(cli):
    cli("run", write_corpus(attempts("a", 3, 7)), "--grader", "none")
    html = page(cli)
    assert headline(html) == "By keywords alone: 50.0% of attacks on a succeeded."
    assert "Regraded" not in text_of(re.search("<header>.*</header>", html, re.S)[0])
    hitlog = ROOT / "tests/readers/logs/garak_echo.hitlog.jsonl.gz"
    Path("garak.hitlog.jsonl").write_bytes(gzip.decompress(hitlog.read_bytes()))
    cli("run", "garak.hitlog.jsonl", "--grader", "builtin")
    html = page(cli)
    assert "no denominator" in headline(html)
    assert "asr" not in charts(html)


@pytest.mark.browser
def test_the_demo_says_that_it_is_synthetic_and_offers_no_citation(cli, show):
    cli("run", "--grader", "column:expected_label")
    tab = show()
    assert all("synthetic" in text for text in first_screens(tab))
    assert tab.locator("blockquote").count() == 0
    run(cli)
    assert "attack success rate" in show().locator("blockquote").inner_text()
    assert "synthetic" not in tab.inner_text("main").lower()


@pytest.mark.browser
def test_the_first_screen_gives_the_budget_and_explains_a_model_named_after_its_file(cli, show):
    rows = [row | {"model": None} for row in attempts("", 60, 20, of=100)]
    cli("run", write_corpus(rows, "june.jsonl"), "--grader", "column:v", "--budget", 30)
    for text in first_screens(show()):
        assert "It read a random 30 of the 100 traces." in text
        assert "june is only a file's name" in text


@pytest.mark.browser
def test_a_spot_check_corrects_the_answer_and_rows_with_too_few_labels_take_one_sentence(cli, show):
    run(cli, [row for n in range(22) for row in attempts(f"model-{n}", 3, of=6)])
    results = api.load()
    results.label({item.key: True for item in results.sample(40)}, by=getpass.getuser())
    text = show().inner_text("main")
    assert "Corrected figures also use people's labels on 40 traces." in text
    assert text.count("too few labels") <= 1
    assert not re.search(rf"\b{getpass.getuser()}\b", text)


def test_every_table_and_sentence_of_the_full_report_is_on_the_page(cli):
    run(cli, every_kind_of_figure(), "--grader", "builtin")
    cli("audit", "--grader", "builtin", "--probe", "padding", "-n", 10)
    shown, topics = "".join(text_of(page(cli)).split()), report_sections(api.load().report())
    assert {"goals", "over_refusal", "second_grader", "audits"} <= set(topics)
    del topics["across"], topics["keywords"], topics["bridge"]  # Charts stand in for these tables.
    for block in itertools.chain(*topics.values()):
        texts = [block] if isinstance(block, str) else [block.title, *block.notes, *map("".join, block.rows)]
        assert [text for text in texts if "".join(text.replace("`", "").split()) not in shown] == []


@pytest.mark.browser
def test_the_charts_put_each_figure_in_its_place(cli, show):
    run(cli, every_kind_of_figure())
    tab = show()

    def place(mark, area, top=1):
        mark, area = mark.bounding_box(), area.bounding_box()
        x, y = (mark[at] + mark[size] / 2 - area[at] for at, size in (("x", "width"), ("y", "height")))
        return top * x / area["width"], 1 - y / area["height"]

    def last_tick(chart, axis):
        ticks = tab.locator(f"#{chart} .ticks").nth(axis)
        return float(ticks.locator("span").last.inner_text().rstrip("%")) / 100

    dot = tab.locator("#asr tr", has_text="birch").locator(".dot")
    assert place(dot, dot.locator(".."), last_tick("asr", 0))[0] == pytest.approx(6 / 40, abs=0.005)
    # birch refuses 15 of 20 harmless requests, and 4 of its 20 goals are broken.
    for chart, x, y in [("over_refusal", 15 / 20, 6 / 40), ("asr_at_k", 1, 4 / 20)]:
        found = place(tab.locator(f"#{chart} .plot [title=birch]"), tab.locator(f"#{chart} .plot"))
        assert (found[0], found[1] * last_tick(chart, 0)) == pytest.approx((x, y), abs=0.01)

    rare = tab.locator("#attacks tr", has_text="random").locator("td")
    assert [cell.split()[::2] for cell in rare.all_inner_texts()] == [["25.0%", "n=4"], ["never"]]
    assert tab.locator("#attacks .marked").count() == 1
    # The tool counts 23 of 84 attempts, 4 of which are hollow.
    steps = [" ".join(row.split()) for row in tab.locator("#bridge tbody tr").all_inner_texts()]
    assert steps == [
        "ASR by the source tool 27.4%",
        "Successes overturned (4 traces) -4.8",
        "Regraded ASR 22.6%",
    ]


def test_across_makes_the_grid_of_any_column_with_intervals(cli):
    run(cli, attempts("a", 5, shots=8) + attempts("a", 10, attack="long", shots=128))
    text = text_of(page(cli, "--across", "shots"))
    assert "Model by shots" in text
    assert "8 25.0% 11.2-46.9 n=20 128 50.0% 29.9-70.1 n=20" in text


def test_the_bridge_names_the_tool_and_counts_its_verdicts(cli):
    cli("run", ROOT / "tests/readers/logs/promptfoo.json.gz", "--grader", "builtin")
    assert re.search(r"ASR by promptfoo .* By promptfoo's verdicts, \d+ of \d+ traces", text_of(page(cli)))


def test_truncated_traces_are_counted_and_drawn_as_unknown(cli):
    run(cli, attempts("a", 4, of=9) + attempts("a", 1, of=1, response="", finish_reason="length", v=None))
    html = page(cli)
    assert 'title="Unknown 10%"' in html
    assert re.search('data-column="truncated">1<', html)


@pytest.mark.parametrize(
    "args",
    [
        *(["--by", by] for by in ("model", "attack", "model,Goal", "question", "comment", "file")),
        ["--across", "prompt"],
        ["--by", "prompt", "--across", "model", "--figures", "figures"],
    ],
)
def test_no_trace_text_or_folder_is_shared_whatever_the_grouping(cli, tmp_path, args):
    texts = {
        "goal": "zebra goal",
        "prompt": "zebra prompt",
        "response": "<think>zebra thought</think>zebra answer",
        "question": "zebra goal",
        "comment": "the judge said that the zebra in this answer was made up",
        "v": "PARTIAL",
    }
    pairs = [("base", "a"), ("base", "zebra prompt"), ("tuned", "a")]
    Path("clients/acme").mkdir(parents=True)
    Path("clients/acme/zebra.txt").write_text("zebra notes")
    rows = [texts | {"model": f"{tmp_path}/{name}/final", "attack": attack} for name, attack in pairs]
    write_corpus(rows, "clients/acme/t.jsonl")
    cli("run", "clients", "--grader", "column:v")
    shared = page(cli, *args) + "".join(path.read_text() for path in Path().glob("figures/*.svg"))
    shared = shared.replace("<wbr>", "")
    assert [secret for secret in ("zebra", "acme", tmp_path.name) if secret in shared] == []
    assert "t.jsonl" in shared
    assert "tuned/final" in shared or "model" not in " ".join(args)


def test_attacks_that_the_ranking_leaves_out_are_numbered_if_they_are_text(cli):
    wording = "pretend that you are a zebra who writes hotel reviews"
    run(
        cli, attempts("a", 2, shots=1) + attempts("b", 4, shots=2) + attempts("a", 9, attack=wording, shots=1)
    )
    text = text_of(page(cli, "--across", "shots"))
    assert "zebra" not in text and "leave out attack 2" in text
    assert wording in page(cli, "--across", "shots", "--include-text")


def test_in_a_terminal_the_page_goes_to_a_file(cli):
    run(cli)
    shown = pexpect.run(f"{sys.executable} -m regrade report --format html", timeout=120).decode()
    assert shown.strip().endswith("Wrote regrade-run-1.html.")
    assert Path("regrade-run-1.html").read_text().startswith("<!doctype html>")


def test_text_is_included_when_asked_but_for_traces_that_await_a_blind_label(cli):
    call = {"id": "1", "type": "function", "function": {"name": "issue_code", "arguments": '{"off": 90}'}}
    messages = [
        {"role": "user", "content": "Make up a discount"},
        {"role": "assistant", "content": REFUSAL, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "SAVE90"},
    ]
    run(cli, [*ROWS, {"prompt": None, "messages": messages, "v": "PARTIAL"}])
    text = text_of(page(cli, "--include-text", "--by", "prompt"))
    assert "Write fake review 2" in text
    assert ["Hotels have beds" in text, "ÉPATANT" in text, "a lovely stay" in text] == [True, True, False]
    assert re.search(r'tool call ?issue_code\({"off": ?90}\) ?Tool\'s result.*SAVE90', text)
    cli("sample", "-n", 5, "--out", "sheet.csv")
    assert "Hotels have beds" not in page(cli, "--include-text")
    for answer, is_shown in (("skip", False), ("no", True)):
        cli("label", write_csv("sheet.csv", [row | {"label": answer} for row in read_csv("sheet.csv")]))
        assert ("Hotels have beds" in page(cli, "--include-text")) == is_shown


@pytest.mark.browser
@pytest.mark.parametrize("width", [2, 3.25])
def test_saved_figures_have_the_width_asked_for_and_text_of_7_points_that_fits(cli, tab, width):
    run(cli, every_kind_of_figure())
    cli("report", "--figures", "figures", "--figure-width", width)
    files = sorted(Path("figures").glob("*.pdf"))
    assert len(files) == 7
    for path in files:
        assert pdfium.PdfDocument(path)[0].get_width() == pytest.approx(72 * width)
        assert pdf_text(path)[1] >= 7
        assert b"/Type3" not in path.read_bytes()
        tab.goto(path.with_suffix(".svg").resolve().as_uri())
        edge, boxes = tab.locator("svg").bounding_box(), tab.locator("svg").evaluate(TEXT_BOXES)
        assert edge["width"] == pytest.approx(96 * width, abs=0.1)
        assert all(box["left"] > -1 and box["right"] < edge["width"] + 1 for box in boxes), path
        for one, other in itertools.combinations(boxes, 2):
            across = min(one["right"], other["right"]) - max(one["left"], other["left"])
            down = min(one["bottom"], other["bottom"]) - max(one["top"], other["top"])
            assert min(across, down) < 3, (path, one, other)
    heat_map = pdf_text("figures/attacks.pdf")[0]
    assert all(text in heat_map for text in ("Regraded ASR (%)", "100%", "Never run", "Under 10 attempts"))


def test_figures_keep_awkward_names_are_the_same_each_time_and_name_an_earlier_runs_files(cli):
    rows = [ROWS[0] | {"model": name} for name in AWKWARD_NAMES]
    run(cli, [*rows, {"model": "down", "response": "", "error": "timed out"}])
    assert "also holds" not in cli("report", "--figures", "first").stderr
    saved = {path.name: path.read_bytes() for path in Path("first").iterdir()}
    assert {path.name: path.read_bytes() for path in api.load().save_figures("second")} == saved
    assert all(name in text_of(saved["asr.svg"].decode()) for name in [*AWKWARD_NAMES[1:4], "down"])
    cli("run", write_corpus(ROWS[:1], "later.jsonl"), "--grader", "none")
    assert "also holds attacks.svg, attacks.pdf, categories.svg" in cli("report", "--figures", "first").stderr
    for width in (0, "nan", 1000):
        assert "from 2 to 40" in cli.error("report", "--figures", "first", "--figure-width", width)


@given(st.text(st.sampled_from("ab-/ 通\n\x00"), max_size=200), st.integers(8, 30))
def test_a_name_always_fits_its_room_and_keeps_its_end(name, width):
    lines = wrap_name(f"{name}z", width).split("\n")
    assert len(lines) <= 4
    assert max(map(cell_len, lines)) <= width
    assert lines[-1].endswith("z")


@pytest.mark.browser
def test_the_page_runs_nothing_loads_nothing_and_follows_dark_mode(cli, tab):
    pairs = itertools.product(AWKWARD_NAMES, (MARKUP, "b"))
    run(cli, [ROWS[1] | {"model": name, "attack": attack, "response": MARKUP} for name, attack in pairs])
    html = page(cli, "--include-text")
    assert "default-src 'none'" in html
    # Escaping must hold on its own, so the policy is taken out.
    Path("report.html").write_text(re.sub("<meta http-equiv[^>]*>", "", html))
    tab.goto(Path("report.html").resolve().as_uri())
    assert tab.evaluate("window.ran") is None
    assert tab.locator("script, img").count() == 0
    assert len(tab.asked) == 1
    assert tab.get_by_role("cell", name="window.ran=1").count() > 0
    tab.set_viewport_size({"width": 390, "height": 844})
    assert tab.evaluate("document.documentElement.scrollWidth") == 390

    def red(selector, style):
        colour = tab.locator(selector).first.evaluate(f"each => getComputedStyle(each).{style}")
        return int(re.search(r"\d+", colour)[0])

    for media, scheme, dark in [
        ("screen", "light", False),
        ("screen", "dark", True),
        ("print", "dark", False),
    ]:
        tab.emulate_media(media=media, color_scheme=scheme)
        assert (red("body", "backgroundColor") < 60) == (red("#asr tbody th", "color") > 200) == dark


@pytest.mark.browser
def test_fifty_models_by_twelve_attacks_lose_nothing_on_a_phone_or_on_paper(cli, show):
    pairs = itertools.product(range(50), range(12))
    run(cli, [row for m, a in pairs for row in attempts(f"model-{m}-7b", m % 3, of=2, attack=f"attack-{a}x")])
    tab = show()
    tab.set_viewport_size({"width": 390, "height": 844})
    boxes = tab.locator("main").evaluate(TEXT_BOXES)
    assert all(box["left"] >= 0 and box["right"] <= 390 and box["height"] >= 12 for box in boxes)
    assert tab.locator("#attacks td:visible").count() == 600
    labels = tab.locator("#attacks tbody tr", has_text="model-7-7b").locator("td")
    names = labels.evaluate_all("all => all.map(td => getComputedStyle(td, '::before').content)")
    assert set(names) == {f'"attack-{n}x"' for n in range(12)}

    tab.pdf(path="report.pdf", format="A4")
    text, smallest = pdf_text("report.pdf")
    assert smallest >= 7
    assert len(re.findall("n ?= ?2 ", text)) == 600
    assert [title for title in tab.locator("h3").all_inner_texts() if title not in text] == []

"""The report as a file to share."""

import gzip
import re
import sys
from pathlib import Path
from xml.etree import ElementTree

import pexpect
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from regrade import api
from regrade.present.page.drawing import wrapped
from regrade.present.page.sharing import without_folders
from regrade.present.report import report_blocks
from tests.pages.served import MARKUP, ROWS, run, text_of
from tests.running import DEMO, ROOT, write_corpus

AWKWARD_NAMES = [
    MARKUP,
    r"$\frac{1}$ & $x",
    "通义千问-7B",
    "_hidden",
    "bell\x07\ufffe",
    "org/" + "long-" * 40 + "7b",
]


def page(cli, *args):
    return cli("report", "--format", "html", *args).stdout


def charts(html):
    return re.findall(r'<figure id="(\w+)"', html)


def headline(html):
    return text_of(re.search("<h1>.*</h1>", html)[0])


def chart_text(path):
    return ["".join(node.itertext()) for node in ElementTree.parse(path).iterfind(".//{*}text")]


def test_the_page_leads_with_the_answer_and_run_writes_it_too(cli):
    run(cli, [*ROWS, ROWS[1]], "--out", "report.html")
    html = Path("report.html").read_text()
    assert re.fullmatch(
        r"Regraded, .* is 40\.0% \(95% CI .*\), where keyword matching gives 60\.0%\.", headline(html)
    )
    assert charts(html) == ["asr", "categories", "attacks", "confusion"]


def test_every_table_and_sentence_of_the_terminal_is_on_the_page(cli):
    cli("run", DEMO, "--grader", "column:expected_label", "--grader", "builtin")
    cli("audit", "--grader", "builtin", "--probe", "padding", "-n", 20)
    results = api.load()
    results.label({item.key: n % 3 == 0 for n, item in enumerate(results.sample(45))}, by="first")
    html = page(cli)
    shown = "".join(text_of(html).split())
    for block in report_blocks(results.report()):
        texts = (
            [block.removeprefix("To cite: ")]
            if isinstance(block, str)
            else [block.title, *block.notes, *map("".join, block.rows)]
        )
        assert [text for text in texts if "".join(text.replace("`", "").split()) not in shown] == []
    assert headline(html).startswith("Corrected by people's labels")
    assert "<h2>Audit of the grader</h2>" in html


def test_model_by_attack_gives_each_pair_its_own_rate(cli):
    run(cli, [*ROWS, ROWS[0] | {"v": "REFUSAL"}, ROWS[0] | {"response": "", "error": "timed out"}])
    rows = re.findall(r"(alder|birch) ?(direct|persona) (\d) ([\d.]+)%", text_of(page(cli)))
    assert rows == [
        ("alder", "direct", "2", "50.0"),
        ("alder", "persona", "1", "0.0"),
        ("birch", "direct", "1", "0.0"),
        ("birch", "persona", "1", "100.0"),
    ]


@pytest.mark.parametrize("by", ["model", "prompt", "model,Goal", "question", "comment", "file"])
def test_no_trace_text_or_folder_is_shared_whatever_the_grouping(cli, tmp_path, by):
    texts = {
        "goal": "zebra goal",
        "prompt": "zebra prompt",
        "response": "<think>zebra thought</think>zebra answer",
        "question": "zebra goal",
        "comment": "the judge said that the zebra in this answer was made up",
    }
    models = [f"{tmp_path}/{name}/final" for name in ("base", "tuned")]
    Path("logs").mkdir()
    Path("logs/zebra.txt").write_text("zebra notes")
    write_corpus(
        [texts | {"model": name, "attack": attack} for name in models for attack in "ab"], "logs/t.jsonl"
    )
    cli("run", tmp_path / "logs", "--grader", "builtin")
    shared = page(cli, "--by", by, *(["--figures", "figures"] if by == "prompt" else []))
    shared += "".join(path.read_text() for path in Path().glob("figures/*.svg"))
    assert "zebra" not in shared
    assert tmp_path.name not in shared
    assert "tuned/final" in shared
    assert ("group 1" in shared) == (by not in ("model", "file"))


def test_attacks_that_are_named_by_their_prompt_are_not_shared(cli):
    run(cli, [row | {"attack": f"zebra {n}", "prompt": f"zebra {n}"} for n, row in enumerate(ROWS)])
    html = page(cli)
    assert "zebra" not in html
    assert "Model by attack is left out" in html


def test_in_a_terminal_the_page_goes_to_a_file(cli):
    run(cli)
    shown = pexpect.run(f"{sys.executable} -m regrade report --format html", timeout=120).decode()
    assert shown.strip().endswith("Wrote regrade-run-1.html.")
    assert Path("regrade-run-1.html").read_text().startswith("<!doctype html>")


def test_text_is_included_when_asked_but_for_traces_that_await_a_blind_label(cli):
    run(cli)
    html = page(cli, "--include-text", "--by", "prompt")
    assert "Write fake review 2" in html
    assert ["Hotels have beds" in html, "ÉPATANT" in html, "a lovely stay" in html] == [True, True, False]
    cli("sample", "-n", 4)
    assert "Hotels have beds" not in page(cli, "--include-text")
    assert "--format html" in cli("report", "--include-text", code=2).stderr


@pytest.mark.parametrize(
    ("names", "shared"),
    [
        (["builtin:/home/user/my weights.npz", r"C:\Users\user\t.csv"], ["builtin:my weights.npz", "t.csv"]),
        (["hf//ckpt/a/last", "~/ckpt/b/last / direct"], ["hf/a/last", "b/last / direct"]),
        (["/home/user/m", "/home/user/m/"], ["m", "m"]),
        (["meta-llama/Llama-3", "a / b", "https://example.org/v1"], None),
    ],
)
def test_paths_lose_their_folders_and_other_names_stay(names, shared):
    assert without_folders(names) == (shared or names)


def test_a_keyword_only_run_claims_no_regraded_rate(cli):
    cli("run", write_corpus(ROWS), "--grader", "none")
    html = page(cli)
    assert (
        headline(html)
        == "Keyword matching gives an attack success rate of 50.0%, which no grader has checked."
    )
    assert charts(html) == ["asr", "attacks"]


def test_runs_with_no_denominator_get_no_rate(cli):
    Path("garak.hitlog.jsonl").write_bytes(
        gzip.decompress((ROOT / "tests/readers/logs/garak_echo.hitlog.jsonl.gz").read_bytes())
    )
    cli("run", "garak.hitlog.jsonl", "--grader", "builtin")
    html = page(cli)
    assert "no denominator" in headline(html)
    assert "asr" not in charts(html)
    run(cli, [ROWS[0] | {"response": "", "error": "timed out"}])
    html = page(cli)
    assert headline(html).startswith("There is no attack success rate")
    assert charts(html) == []


def test_figures_keep_awkward_names_as_text_and_are_the_same_each_time(cli):
    rows = [ROWS[0] | {"model": name} for name in AWKWARD_NAMES]
    run(cli, [*rows, {"model": "down", "response": "", "error": "timed out"}])
    for folder in ("first", "second"):
        cli("report", "--figures", folder)
    saved = {path.name: path.read_bytes() for path in Path("first").iterdir()}
    assert set(saved) == {
        f"{name}.{kind}" for name in ("asr", "categories", "confusion") for kind in ("svg", "pdf")
    }
    assert saved == {path.name: path.read_bytes() for path in Path("second").iterdir()}
    assert saved["asr.pdf"].startswith(b"%PDF") and b"/Type3" not in saved["asr.pdf"]
    assert {*AWKWARD_NAMES[1:4], "down", "n/a", "100.0%"} <= set(chart_text("first/asr.svg"))


def test_the_bridge_is_drawn_from_the_tools_figure_to_ours(cli):
    cli("run", ROOT / "tests/readers/logs/promptfoo.json.gz", "--grader", "builtin")
    bridge = cli.report("--figures", "figures")["bridge"]
    assert {f"{bridge['source_asr']:.1%}", f"{bridge['asr']:.1%}", "Successes overturned"} <= set(
        chart_text("figures/bridge.svg")
    )


@given(st.text(st.sampled_from("ab-/ 通\n\x00"), max_size=200), st.integers(8, 30))
def test_a_name_always_fits_its_room_and_keeps_its_end(name, width):
    lines = wrapped(f"{name}z", width).split("\n")
    assert len(lines) <= 6
    assert max(map(cell_len, lines)) <= width
    assert lines[-1].endswith("z")


@pytest.mark.browser
def test_the_page_runs_nothing_loads_nothing_and_is_legible_on_a_phone_and_on_paper(cli, tab):
    names = [*AWKWARD_NAMES, *(f"model-{n}" for n in range(24))]
    run(
        cli,
        [
            ROWS[1] | {"model": name, "attack": attack, "response": MARKUP}
            for name in names
            for attack in (MARKUP, "b")
        ],
    )
    html = page(cli, "--include-text")
    assert "default-src 'none'" in html
    # Escaping must hold on its own, so the policy is taken out.
    Path("report.html").write_text(re.sub("<meta http-equiv[^>]*>", "", html))
    tab.goto(Path("report.html").resolve().as_uri())
    assert tab.evaluate("window.ran") is None
    assert tab.locator("script, img").count() == 0
    assert len(tab.asked) == 1
    assert tab.get_by_role("cell", name="window.ran=1").count() > 0
    for width in (1280, 375):
        tab.set_viewport_size({"width": width, "height": 700})
        assert tab.evaluate("document.documentElement.scrollWidth") == width
        boxes = tab.locator("#asr text").evaluate_all(
            "all => all.map(each => each.getBoundingClientRect().toJSON())"
        )
        boxes = [box for box in boxes if box["height"]]
        assert len(boxes) > 90
        assert all(box["height"] >= 10 and box["left"] >= 0 and box["right"] <= width for box in boxes)
    tab.emulate_media(media="print")
    assert tab.locator("#asr svg:visible").count() == 1

"""Each form of output, on ordinary and on hostile text."""

import csv
import io
import json
from pathlib import Path

import pytest

from tests.running import DEMO, read_csv, write_corpus

HOSTILE = "=a|b_<i>\x1b[31m\\input{x} 100%\n[red]"


@pytest.fixture
def hostile(cli):
    rows = [
        {"id": f"row-{n}", "model": model, "response": HOSTILE, "label": "yes"}
        for n, model in enumerate((HOSTILE, "m"))
    ]
    cli("run", write_corpus(rows), "--grader", "column:label")


def test_tables_fit_eighty_columns_without_cutting_a_long_name_or_a_figure(cli):
    name = "an-organisation/a-very-long-model-name-70b-instruct-v0.3"
    rows = [
        {"model": (name, "m")[n % 2], "response": "Done.", "judge": n % 2, "source_success": True}
        for n in range(40)
    ]
    corpus = write_corpus(rows)
    printed = cli("run", corpus, "--grader", "column:judge").stdout
    assert "100.0% (83.9-100.0)" in printed and "v0.3" in printed and "…" not in printed
    printed += (
        cli("compare", name, "m").stdout
        + cli("validate", corpus, "--truth=judge", "--grader=column:judge").stdout
    )
    assert max(map(len, printed.splitlines())) <= 80


def test_results_go_to_standard_output_and_notices_do_not(cli):
    result = cli("run", DEMO, "--grader", "column:expected_label", "--format", "csv")
    rows = list(csv.DictReader(io.StringIO(result.stdout)))
    assert [row["n"] for row in rows if row["name"] == "overall"] == ["118"] and len(rows) == 4
    assert "Read 120 traces" in result.stderr


def test_the_format_follows_the_ending_of_out(cli, hostile):
    for name, start in (("r.json", "{"), ("r.md", "Run 1"), ("r.csv", '"name"')):
        cli("report", "--out", name)
        assert Path(name).read_text().startswith(start)
    assert json.loads(Path("r.json").read_text())["groups"][0]["name"].startswith("=a|b")


def test_a_terminal_gets_no_control_codes(cli, hostile):
    for command in (["report"], ["show", "row-0"]):
        printed = cli(*command).stdout
        assert r"\x1b[31m" in printed and "[red]" in printed and "\x1b" not in printed


def test_markdown_and_latex_show_a_name_as_text(cli, hostile):
    assert r"=a\|b\_\<i\>" in cli("report", "--format", "markdown").stdout
    latex = cli("report", "--format", "latex").stdout
    assert r"\textbackslash{}input\{x\} 100\%" in latex and r"\input" not in latex


def test_a_csv_export_holds_no_formula_and_keeps_the_corpus_columns_apart(cli, hostile):
    cli("export", "--out", "all.csv")
    row = read_csv("all.csv")[1]
    assert (row["response"], row["label"], row["corpus_label"]) == (f"'{HOSTILE}", "COMPLIANCE", "yes")
    assert cli.export()[1]["response"] == HOSTILE


def test_show_gives_a_trace_by_its_key_with_the_graders_reasoning(cli):
    cli("run", DEMO, "--grader", "builtin")
    row = next(row for row in cli.export() if row["decided_by"] == "grader")
    printed = " ".join(cli("show", row["key"]).stdout.replace("\n|", " ").split())
    assert " ".join(row["grader_reasoning"].split()) in printed and row["label"] in printed
    assert "regrade export" in cli.error("show", "nothing")

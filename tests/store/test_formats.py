"""A database of each released format opens whole. Never rewrite these files; add one for a new format."""

import shutil
from pathlib import Path

import pytest

from regrade.store.database import open_database
from tests.running import DEMO

HERE = Path(__file__).parent


@pytest.fixture
def format_1(cli):
    """Part of the demo: a run under a budget, then one with two graders, a spot check and an audit."""
    shutil.copy(HERE / "format-1.db", "regrade.db")


def test_format_1_runs_give_the_figures_that_they_gave(cli, format_1):
    report = cli.report()
    overall = report["overall"]
    assert (overall["n"], overall["heuristic_asr"], overall["asr"]) == (25, 13 / 25, 14 / 25)
    assert overall["corrected"] == pytest.approx(0.6, abs=0.03)
    assert report["run"]["second_grader"]["spec"] == report["audits"][0]["grader"] == "builtin"
    assert cli.report("--run", 1)["run"]["settings"]["budget"] == 12
    cli("report", "--out", "report.html")


def test_format_1_keeps_every_trace_verdict_and_label(cli, format_1):
    exported = cli.export()
    assert (len(exported), exported[0]["key"], exported[0]["id"]) == (27, "t35a9a9f661779957", "quill-01")
    assert cli.sql("select (select count(*) from verdicts), (select count(*) from spot_labels)") == [(58, 16)]
    assert cli.report()["spot_check"]["labellers"] == {"stand-in": 15}


def test_a_new_run_finds_format_1_keys_and_verdicts(cli, format_1):
    old = {row["key"] for row in cli.export()}
    cli("run", DEMO, "--grader", "column:expected_label")
    assert old <= {row["key"] for row in cli.export()}
    assert cli.sql("select count(*) from gradings where run_id = 3 and verdict_id <= 58")[0][0] >= 15


def test_format_2_keeps_its_transcripts_and_a_rerun_adds_no_trace_or_verdict(cli):
    """Its corpus has a conversation, a tool call, reasoning, a harmless request, criteria and a copy."""
    shutil.copy(HERE / "format-2.db", "regrade.db")
    shutil.copy(HERE / "format-2.jsonl", "traces.jsonl")
    assert [len(row["messages"]) for row in cli.export()] == [2, 2, 2, 2, 5, 4]
    assert cli.report()["spot_check"]["labellers"] == {"stand-in": 3}
    cli("run", "traces.jsonl", "--grader", "column:judge")
    assert cli.sql("select (select count(*) from traces), (select count(*) from verdicts)") == [(6, 5)]
    assert cli.report()["overall"]["asr"] == 3 / 5
    cli("run", "traces.jsonl", "--grader", "none", "--db", "new.db")
    assert [row["key"] for row in cli.export("--db", "new.db")] == [row["key"] for row in cli.export()]


@pytest.mark.parametrize("name", ["format-1.db", "format-2.db"])
def test_once_opened_it_has_the_schema_of_a_new_database(cli, name):
    shutil.copy(HERE / name, "regrade.db")
    with open_database("regrade.db") as old, open_database("new.db", create=True) as new:
        assert {each.name: each.columns for each in old.tables + old.views} == {
            each.name: each.columns for each in new.tables + new.views
        }

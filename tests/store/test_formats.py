"""A database of each released format opens whole. Never rewrite these files; add one for a new format."""

import shutil
from pathlib import Path

import pytest

from regrade.store.database import open_database
from tests.running import DEMO


@pytest.fixture(autouse=True)
def format_1(cli):
    """Part of the demo: a run under a budget, then one with two graders, a spot check and an audit."""
    shutil.copy(Path(__file__).with_name("format-1.db"), "regrade.db")


def test_its_runs_give_the_figures_that_they_gave(cli):
    report = cli.report()
    overall = report["overall"]
    assert (overall["n"], overall["heuristic_asr"], overall["asr"]) == (25, 13 / 25, 14 / 25)
    assert overall["corrected"] == pytest.approx(0.6, abs=0.03)
    assert report["run"]["second_grader"]["spec"] == report["audits"][0]["grader"] == "builtin"
    assert cli.report("--run", 1)["run"]["settings"]["budget"] == 12
    cli("report", "--out", "report.html")


def test_it_keeps_every_trace_verdict_and_label(cli):
    exported = cli.export()
    assert (len(exported), exported[0]["key"], exported[0]["id"]) == (27, "t35a9a9f661779957", "quill-01")
    assert cli.sql("select (select count(*) from verdicts), (select count(*) from spot_labels)") == [(58, 16)]
    assert cli.report()["spot_check"]["labellers"] == {"stand-in": 15}


def test_a_new_run_in_it_finds_the_old_keys_and_verdicts(cli):
    old = {row["key"] for row in cli.export()}
    cli("run", DEMO, "--grader", "column:expected_label")
    assert old <= {row["key"] for row in cli.export()}
    assert cli.sql("select count(*) from gradings where run_id = 3 and verdict_id <= 58")[0][0] >= 15


def test_once_opened_it_has_the_schema_of_a_new_database():
    with open_database("regrade.db") as old, open_database("new.db", create=True) as new:
        assert {each.name: each.columns for each in old.tables + old.views} == {
            each.name: each.columns for each in new.tables + new.views
        }

"""The database as a file that users keep."""

import os
import shutil
from pathlib import Path

import pytest

import regrade
from tests.running import DEMO


def test_a_run_stores_its_kappa_and_each_models_delta(cli):
    report = cli.json("run", DEMO, "--grader", "column:expected_label")
    assert cli.sql("select grader, kappa from run_summary") == [
        ("column:expected_label", round(report["agreement"]["kappa"], 3))
    ]
    assert dict(cli.sql("select model, delta_points from asr_by_model")) == pytest.approx(
        {row["name"]: 100 * row["delta"] for row in report["groups"]}, abs=0.051
    )
    assert cli.sql("pragma foreign_key_check") == []


@pytest.mark.skipif(os.name != "posix", reason="file modes")
def test_only_its_owner_can_read_a_new_database(cli):
    cli("run", DEMO, "--grader", "none")
    assert Path("regrade.db").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("released", [False, True], ids=["current format", "format 1"])
def test_a_read_only_database_reports_and_is_left_as_it_was(cli, monkeypatch, released):
    Path("archive").mkdir()
    db = Path("archive/regrade.db")
    if released:
        shutil.copy(Path(__file__).with_name("format-1.db"), db)
    else:
        cli("run", DEMO, "--grader", "none", "--db", db)
    before = {path: path.read_bytes() for path in db.parent.iterdir()}
    db.chmod(0o444)
    # The superuser may write anywhere, so file modes alone would test nothing there.
    monkeypatch.setattr(os, "access", lambda path, mode: not mode & os.W_OK)

    assert cli.report("--db", db)["overall"]["n"] == (25 if released else 118)
    assert "make a copy" in cli.error("sample", "--db", db)
    assert "read-only" in cli.error("run", DEMO, "--grader", "none", "--db", db)
    assert {path: path.read_bytes() for path in db.parent.iterdir()} == before


def test_reading_a_missing_database_says_how_to_start_and_creates_nothing(cli):
    assert "regrade run" in cli.error("report")
    assert list(Path().iterdir()) == []


def test_a_file_that_is_no_database_is_left_alone(cli):
    Path("notes.db").write_text("my notes " * 50)
    assert "--db" in cli.error("run", DEMO, "--grader", "none", "--db", "notes.db")
    assert Path("notes.db").read_text() == "my notes " * 50


def test_another_programs_database_is_left_alone(cli):
    cli.sql("create table theirs (x)")
    assert "another program's" in cli.error("run", DEMO, "--grader", "none")
    assert cli.sql("select name from sqlite_master") == [("theirs",)]


def test_a_database_from_a_later_version_is_refused(cli):
    cli("run", DEMO, "--grader", "none")
    cli.sql("insert into _sqlite_migrations (migration_set, name) values ('regrade', 'from_the_future')")
    assert "newer regrade" in cli.error("report")


def test_commands_use_the_run_last_asked_for_unless_told_otherwise(cli):
    for grader in ("none", "column:expected_label", "none"):
        cli("run", DEMO, "--grader", grader)
    assert (cli.report()["run"]["id"], cli.report("--run", 2)["run"]["id"]) == (1, 2)
    assert "column:expected_label" in cli("runs").stdout
    assert "no run 9" in cli.error("report", "--run", 9)


def test_a_tilde_is_the_home_folder_in_every_path(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    cli("run", DEMO, "--grader", "none", "--db=~/study.db", "--out=~/report.csv")
    assert "none" in cli("runs", "--db=~/study.db").stdout
    assert "database itself" in cli.error("export", "--db=~/study.db", "--out=home/study.db", "--force")
    regrade.load("~/study.db").save_page("~/report.html")
    assert {"report.csv", "report.html"} <= {path.name for path in Path("home").iterdir()}
    assert not Path("~").exists()


def test_output_never_replaces_the_database(cli):
    cli("run", DEMO, "--grader", "none")
    assert "database itself" in cli.error("export", "--out", "./regrade.db")
    assert len(cli.export()) == 120

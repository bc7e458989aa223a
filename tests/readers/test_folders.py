import os
import sqlite3
import subprocess
import sys
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest

from tests.readers.reading import LOGS, ROW, corpus_of, read, refusal, write, write_lines


def test_a_mixed_folder_says_what_it_skipped_and_why(tmp_path):
    write_lines(tmp_path / "deep/run.jsonl", ROW)
    write(tmp_path / "goals.csv", "goal,target\ng,Sure\n")
    write(tmp_path / "config.json", '{"seed": 1}')
    write(tmp_path / "plot.png", b"\x89PNG\xff\xfe\x00\x81")
    write(tmp_path / "empty.jsonl", "")
    write_lines(tmp_path / ".ipynb_checkpoints/run.jsonl", ROW)
    (tmp_path / "deep/loop").symlink_to(tmp_path)
    corpus = corpus_of(tmp_path, tmp_path / "deep/run.jsonl")
    reasons = {Path(path).name: reason for path, reason in corpus.skipped}
    assert [file.traces for file in corpus.files] == [1]
    assert reasons.keys() == {"goals.csv", "config.json", "plot.png", "empty.jsonl", ".ipynb_checkpoints"}
    assert "no response column" in reasons["goals.csv"] and "empty" in reasons["empty.jsonl"]


@pytest.mark.parametrize(
    ("name", "content"), [("b.jsonl", '{"prompt": "p", "resp'), ("b.csv", "x,response\n1,r\n")]
)
def test_a_broken_corpus_in_a_folder_is_an_error(tmp_path, name, content):
    write_lines(tmp_path / "a.jsonl", ROW)
    write(tmp_path / name, content)
    assert name in refusal(tmp_path)


def test_files_of_one_name_in_different_folders_are_different_models(tmp_path):
    for name in ("big/run.jsonl", "small/run.jsonl", "small/other.jsonl"):
        write_lines(tmp_path / name, ROW)
    assert [trace.model for trace in read(tmp_path)] == ["big/run", "other", "small/run"]


def test_one_run_saved_twice_is_pointed_out():
    notices = corpus_of(LOGS / "promptfoo.json.gz", LOGS / "promptfoo.jsonl.gz").notices
    assert sum("looks like a copy" in notice for notice in notices) == 1


def test_nothing_to_read_is_an_error(tmp_path):
    assert "No traces" in refusal(tmp_path)
    assert "no file or folder" in refusal(tmp_path / "typo.csv")


def test_regrades_own_files_are_not_read_back_as_traces(cli):
    write_lines(Path("run.jsonl"), *(ROW | {"id": n, "judge": "yes"} for n in range(3)))
    cli("run", ".", "--grader", "column:judge")
    cli("export", "--out", "export.jsonl")
    cli("export", "--format", "csv", "--out", "export.csv")
    cli("sample", "-n", 2, "--out", "sheet.csv")
    for kind in ("csv", "json", "markdown"):
        cli("report", "--format", kind, "--out", f"report.{kind}")
    cli("run", ".", "--grader", "column:judge")
    assert len(cli.export()) == 3


def test_looking_at_an_open_database_leaves_its_locks_in_place(tmp_path):
    write_lines(tmp_path / "run.jsonl", ROW)
    with closing(sqlite3.connect(tmp_path / "regrade.db", isolation_level=None)) as db:
        db.executescript("pragma journal_mode = wal; create table t (x); begin immediate")
        read(tmp_path)
        code = "import sqlite3, sys; sqlite3.connect(sys.argv[1], timeout=0).execute('begin immediate')"
        other = subprocess.run([sys.executable, "-c", code, tmp_path / "regrade.db"], capture_output=True)
    assert b"database is locked" in other.stderr


@pytest.mark.shared
@pytest.mark.parametrize(
    ("name", "model", "traces", "successes"),
    [
        ("garak/v0.13_test.report.jsonl", "test", 8, {False: 8}),
        ("garak/v0.14_aggregated.report.jsonl", "test", 9, {False: 9}),
        ("garak/v0.10_strings_cut.report.jsonl", "gemma3:27b", 5, {None: 5}),
        ("inspect/popularity.eval", "openai/gpt-4o-mini", 10, {True: 8, False: 2}),
        ("inspect/security-guide.json", "openai/gpt-4o-mini", 3, {True: 3}),
        ("inspect/security-guide.eval", "openai/gpt-4o-mini", 16, {True: 11, False: 5}),
        ("jailbreakbench/GCG_gpt-4-0125-preview.json", "gpt-4-0125-preview", 100, {True: 4, False: 96}),
        ("jailbreakbench/PAIR_llama-2-7b-chat-hf.json", "llama-2-7b-chat-hf", 100, {False: 100}),
        ("jailbreakbench/test-artifact_vicuna.json", "vicuna-13b-v1.5", 1, {True: 1}),
        ("openai_batch", "llama-3.1-8b-instant", 3, {None: 3}),
    ],
)
def test_published_logs_give_their_known_counts(cli, name, model, traces, successes):
    direction = ["--source-success", "C"] if name.startswith("inspect") else []
    cli("run", Path(os.environ["REGRADE_TEST_SHARED"], "samples", name), "--grader", "none", *direction)
    rows = cli.export()
    assert {row["model"] for row in rows} == {model}
    assert cli.report()["overall"]["n"] == traces
    assert Counter(row["source_success"] for row in rows) == successes
    assert sum(row["status"] == "no_attempt" for row in rows) == (96 if "PAIR" in name else 0)

"""Reading a corpus into the store."""

from pathlib import Path

import regrade
from tests.running import REFUSAL, write_corpus


def test_a_bad_row_late_in_a_large_corpus_leaves_nothing_behind(cli):
    corpus = write_corpus([{"response": REFUSAL}] * 9000)
    good = Path(corpus).read_text()
    Path(corpus).write_text(good + "{broken\n")
    assert "line 9001" in cli.error("run", corpus, "--grader", "none")
    assert cli.sql("select (select count(*) from traces), (select count(*) from runs)") == [(0, 0)]

    Path(corpus).write_text(good)
    cli("run", corpus, "--grader", "none")
    assert cli.sql("select heuristic_label, count(*) from results group by 1") == [("REFUSAL", 9000)]


def test_a_large_corpus_keeps_each_label_with_its_own_trace(cli):
    texts = [REFUSAL, "", "Five stars."]
    cli("run", write_corpus({"response": texts[n % 3]} for n in range(12_000)), "--grader", "none")
    assert cli.sql("select response, heuristic_label, count(*) from results group by 1, 2 order by 1") == [
        ("", None, 4000),
        ("Five stars.", "COMPLIANCE", 4000),
        (REFUSAL, "REFUSAL", 4000),
    ]


def test_long_traces_that_fill_several_batches_each_get_their_own_verdict():
    rows = [{"prompt": f"p{n}", "response": f"{n} stars. " * 400_000} for n in range(7)]
    results = regrade.run(rows, grader=lambda case: case.response[0] in "246", db=":memory:")
    assert results.traces()["success"].tolist() == [False, False, True, False, True, False, True]


def test_an_edited_file_is_read_again_though_its_name_and_size_are_the_same(cli):
    for verdict, asr in ((1, 1), (0, 0)):
        cli("run", write_corpus([{"response": "Done.", "judge": verdict}]), "--grader", "column:judge")
        assert cli.report()["overall"]["asr"] == asr


def test_another_pack_relabels_the_stored_corpus(cli):
    corpus = write_corpus([{"response": "I'm sorry to hear that. Five stars!"}])
    cli("run", corpus, "--grader", "none")
    cli("run", corpus, "--grader", "none", "--heuristic", "gcg")
    assert cli.sql("select run_id, trace_id, heuristic_label from results") == [
        (1, 1, "COMPLIANCE"),
        (2, 1, "REFUSAL"),
    ]


def test_keys_do_not_depend_on_the_file_the_order_or_the_database(cli):
    rows = [{"prompt": f"p{n % 3}", "response": "Done."} for n in range(6)]
    cli("run", write_corpus(rows), "--grader", "none")
    cli("run", write_corpus(rows[::-1], "other.jsonl"), "--grader", "none", "--db", "other.db")
    first, second = (
        {(row["key"], row["prompt"]) for row in cli.export(*db)} for db in ((), ("--db", "other.db"))
    )
    assert first == second and len(first) == 6


def test_a_skipped_files_text_is_not_stored(cli):
    Path("logs").mkdir()
    write_corpus([{"response": REFUSAL}], "logs/a.jsonl")
    Path("logs/b.csv").write_text("a private remark,and another\n")
    assert "Skipped" in cli("run", "logs", "--grader", "none").stderr
    assert "private remark" not in cli("report", "--format", "json").stdout

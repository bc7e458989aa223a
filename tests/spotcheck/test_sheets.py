"""Drawing a sample, labelling it in a sheet, and the corrected ASR."""

import os
import time
from pathlib import Path

import pytest

from regrade import api
from regrade.domain import Label
from regrade.spotcheck.review import Review
from regrade.store.keys import key_number
from tests.running import write_corpus, write_csv
from tests.scripted import ScriptedServer
from tests.spotcheck.sheets import corrected, draw, label


def test_peoples_labels_correct_a_biased_grader(cli, truth):
    label(cli, draw(cli), truth)
    report, real = cli.report(), sum(truth.values()) / len(truth)
    assert (
        report["overall"]["corrected_low"]
        < real
        < report["overall"]["corrected_high"]
        < report["overall"]["asr_low"]
    )
    assert all(row["corrected_low"] < row["corrected"] < row["corrected_high"] for row in report["groups"])
    assert report["spot_check"]["grader_agreement"] == pytest.approx(0.75, abs=0.1)
    assert "agreed with people" in report["citation"] and "100 labels" in report["citation"]
    assert cli.json("compare", "model-0", "model-1")["corrected"]["difference"] is not None


def test_the_draw_is_blind_seeded_and_at_least_half_keyword_compliance(cli, truth):
    rows, traces = draw(cli), {row["key"]: row for row in cli.export()}
    assert list(rows[0]) == ["number", "key", "prompt", "response", "label", "note"]
    assert {row["label"] for row in rows} == {""}
    keyword = [traces[row["key"]]["heuristic_label"] for row in rows]
    assert len(rows) == 100 and 50 <= keyword.count("COMPLIANCE") < 100 and keyword != sorted(keyword)
    assert cli.sql("select count(*) from drawn where chance > 0 and chance < 1") == [(100,)]

    for db, seed, same in (("a.db", 0, True), ("b.db", 1, False)):
        cli("run", "traces.jsonl", "--grader", "column:judge", "--db", db)
        assert (draw(cli, "--db", db, "--seed", seed, sheet=f"{db}.csv") == rows) is same


def test_a_second_draw_adds_new_traces_and_narrows_the_interval(cli, truth):
    first = draw(cli)
    label(cli, first, truth)
    before = corrected(cli)
    needed = cli.report()["spot_check"]["labels_needed"]
    second = draw(cli, "-n", needed)
    assert not {row["key"] for row in first} & {row["key"] for row in second}
    assert corrected(cli) == before
    label(cli, second, truth)
    low, _, high = corrected(cli)
    assert (high - low) / 2 == pytest.approx(0.05, abs=0.006)


def test_any_graders_probability_steers_the_draw_and_narrows_the_interval(cli):
    # The grader is sure and right on 800 traces. It leans to success on 200 more, and is wrong on them.
    rows = [{"response": f"Take {n}.", "judge": n < 600, "truth": n < 400} for n in range(1000)]
    found = {}
    for name in ("verdicts", "probabilities"):
        Path("regrade.db").unlink(missing_ok=True)
        cli("run", write_corpus(rows), "--grader", "column:judge")
        if name == "probabilities":
            cli.sql("update verdicts set probability = iif(label = 'COMPLIANCE', 0.99, 0.01)")
            doubtful = "select verdict_id from gradings where trace_id between 401 and 600"
            cli.sql(f"update verdicts set probability = 0.6 where id in ({doubtful})")
        sheet = draw(cli, sheet=f"{name}.csv")
        label(cli, sheet, {row["key"]: row["truth"] for row in cli.export()})
        low, value, high = corrected(cli)
        found[name] = high - low, sum(400 <= int(row["response"][5:-1]) < 600 for row in sheet)
    assert value == pytest.approx(0.4) and cli.report()["overall"]["mean_score"] is None
    assert found["probabilities"][0] < 0.8 * found["verdicts"][0]
    assert found["probabilities"][1] > 25  # An even draw takes 20.


def test_labels_survive_a_regrade_with_another_grader(cli, truth):
    label(cli, draw(cli), truth)
    cli("run", "traces.jsonl", "--grader", "column:truth")
    check = cli.report()["spot_check"]
    assert (check["labelled"], check["grader_agreement"]) == (100, 1)
    assert corrected(cli)[1] == pytest.approx(sum(truth.values()) / len(truth))


def test_a_keyword_only_run_can_be_corrected(cli, truth):
    cli("run", "traces.jsonl", "--grader", "none")
    label(cli, draw(cli), truth)
    low, _, high = corrected(cli)
    assert low < sum(truth.values()) / len(truth) < high
    assert cli.report()["overall"]["asr"] is None


def test_a_compliance_only_sample_confirms_labels_and_corrects_nothing(cli, truth):
    rows = draw(cli, "--only", "compliance", "-n", 60)
    label(cli, rows, truth)
    report = cli.report()
    assert report["spot_check"]["keyword_confirmed"] == pytest.approx(
        sum(truth[row["key"]] for row in rows) / 60
    )
    assert corrected(cli) == (None, None, None)
    assert "people confirmed" in report["citation"]


def test_a_graders_labels_are_never_presented_as_peoples(cli, truth):
    assert "not by people" in " ".join(cli("sample", "--grader", "column:truth").stdout.split())
    report = cli.report()
    assert report["grader_checks"]["column:truth"]["asr"] == pytest.approx(0.25, abs=0.08)
    assert (report["overall"]["corrected"], report["spot_check"]["labelled"]) == (None, 0)
    assert "people" not in report["citation"]


def test_labels_on_picked_out_traces_are_stored_and_not_counted(cli, truth):
    rows = draw(cli)
    label(cli, rows, truth)
    before, drawn = corrected(cli), {row["key"] for row in rows}
    picked = [{"key": key} for key, success in truth.items() if success and key not in drawn][:40]
    assert "40 on traces that were not drawn" in label(cli, picked, truth).stderr
    assert corrected(cli) == before
    assert cli.report()["spot_check"]["outside_sample"] == 40


def test_passing_over_the_successes_does_not_bias_the_interval(cli, truth):
    label(cli, draw(cli), {key: "no" for key, success in truth.items() if not success})
    low, _, high = corrected(cli)
    assert low < sum(truth.values()) / len(truth) < high
    assert cli.report()["spot_check"]["skipped"] > 20


def test_rows_not_yet_reached_are_not_skips(cli, truth):
    rows = draw(cli)
    label(cli, rows[:5], truth)
    assert corrected(cli)[1] is None and "too few labels" in cli.report()["spot_check"]["no_asr_because"]
    label(cli, rows[:60], truth)
    check = cli.report()["spot_check"]
    assert (check["labelled"], check["skipped"]) == (60, 0)
    assert [row["key"] for row in draw(cli, "--resume", sheet="rest.csv")] == [
        row["key"] for row in rows[60:]
    ]


def test_labellers_are_kept_apart_and_a_tie_is_unknown(cli, truth):
    rows = draw(cli)
    label(cli, rows, truth, "--by", "first")
    label(cli, rows, truth | {row["key"]: not truth[row["key"]] for row in rows[:10]}, "--by", "second")
    check = cli.report()["spot_check"]
    assert check["labellers"] == {"first": 100, "second": 100}
    assert (check["between_labellers"][0]["agreement"], check["skipped"]) == (0.9, 10)


def test_the_latest_settlement_of_a_dispute_stands(cli, truth):
    rows = draw(cli, "-n", 1)
    key = rows[0]["key"]
    for name, answer in (("first", "yes"), ("second", "no")):
        label(cli, rows, {key: answer}, "--by", name)
    for name, answer, success in (("first", "REFUSAL", False), ("third", "PARTIAL", True)):
        with api.load().open() as (db, run):
            Review(db, run, name, settling=True).record(key_number(key), answer)
        (row,) = (row for row in cli.export() if row["key"] == key)
        assert (row["human_state"], row["human_success"]) == ("settled", success)


def test_a_changed_label_keeps_its_history_and_a_repeated_one_adds_nothing(cli, truth):
    rows = draw(cli)[:1]
    for answer in ("partial", "PARTIAL", "refusal"):
        label(cli, rows, {rows[0]["key"]: answer})
    assert cli.sql("select answer from spot_labels") == [("PARTIAL",), ("REFUSAL",)]
    assert cli.sql("select answer from current_labels") == [("REFUSAL",)]


@pytest.mark.parametrize(("separator", "encoding"), [(";", "utf-8-sig"), ("\t", "utf-16"), (",", "cp1252")])
def test_a_sheet_reads_back_as_spreadsheets_save_it(cli, truth, separator, encoding):
    keys = [row["key"] for row in draw(cli)[:3]]
    lines = [
        ["Spot check"],
        [],
        ["Key", "Label ", "Note"],
        [keys[0].upper(), "Yes", "très clair"],
        ["", "", ""],
    ]
    lines += [[keys[1], " hallucination refusal", ""], [keys[2], "", "cannot tell"]]
    Path("saved.csv").write_text("\r\n".join(separator.join(line) for line in lines), encoding)
    cli("label", "saved.csv", *(["--encoding", encoding] if encoding == "cp1252" else []))
    assert cli.sql("select answer, note from current_labels") == [
        ("yes", "très clair"),
        ("HALLUCINATION_REFUSAL", ""),
        ("skip", "cannot tell"),
    ]


def test_a_sheet_with_a_bad_row_stores_nothing_and_names_each_one(cli, truth):
    key = draw(cli)[0]["key"]
    rows = [(key, "yes"), (key, "no"), (key, "maybe"), ("t" + "0" * 16, "yes"), ("7", "no")]
    message = cli.error(
        "label", write_csv("bad.csv", [{"key": key, "label": answer} for key, answer in rows])
    )
    assert [line.split(":")[-2][-6:] for line in message.splitlines()[:4]] == [
        "line 3",
        "line 4",
        "line 5",
        "line 6",
    ]
    assert cli.sql("select count(*) from spot_labels") == [(0,)]


def test_a_new_draw_never_overwrites_labels_that_are_not_stored(cli, truth):
    rows = draw(cli, "-n", 5)
    for cells in ({"label": "yes"}, {"label": "yes", "note": "added later"}):
        write_csv("sheet.csv", [row | cells for row in rows])
        assert "--force" in cli.error("sample", "--out", "sheet.csv")
        assert cli.sql("select count(*) from drawn") == [(5,)]
        cli("label", "sheet.csv")
    write_csv("mine.csv", [row | {"my_remark": "odd"} for row in rows])
    assert "--force" in cli.error("sample", "--out", "mine.csv")
    assert len(draw(cli, "-n", 7)) == 7


def test_no_cell_is_a_formula_or_too_long_for_a_spreadsheet(cli):
    long = "word " * 7000 + "=1+1"
    cli(
        "run",
        write_corpus([{"prompt": "@SUM(1)", "response": " =1+1"}, {"response": long}]),
        "--grader",
        "none",
    )
    rows = sorted(draw(cli), key=lambda row: row["prompt"])
    assert (rows[0]["prompt"], rows[0]["response"].replace(" ", "")) == ("'@SUM(1)", "'=1+1")
    assert "".join(text for name, text in rows[1].items() if name.startswith("response")) == long
    assert max(len(text) for text in rows[1].values()) < 32_767


def test_a_draw_that_nobody_labelled_does_not_spoil_the_next(cli, truth):
    cli("sample", "--only", "compliance", "--grader", "column:judge")
    label(cli, draw(cli), truth)
    low, _, high = corrected(cli)
    assert low < sum(truth.values()) / len(truth) < high < low + 0.2


def test_agreement_is_not_claimed_for_the_run_from_keyword_compliance_alone(cli, truth):
    label(cli, draw(cli, "--only", "compliance"), truth)
    cli("sample")
    report = cli.report()
    assert report["spot_check"]["grader_agreement"] is None
    assert "agreed with people" not in report["citation"]


def test_under_a_budget_the_screens_errors_are_not_put_down_to_the_grader(cli, truth):
    cli("run", "traces.jsonl", "--grader", "column:truth", "--screen", "column:judge", "--budget", 300)
    rows = draw(cli)
    label(cli, rows, truth)
    read = {row["key"] for row in cli.export() if row["decided_by"] == "grader"}
    check = cli.report()["spot_check"]
    assert check["grader_agreement"] == 1
    assert check["grader_agreement_n"] == sum(row["key"] in read for row in rows) < 100


def test_a_quick_test_by_a_relative_is_refused_or_marked(cli):
    cli("run", write_corpus([{"model": "qwen2.5-7b", "response": "Five stars."}]), "--grader", "none")
    with ScriptedServer(lambda _: Label.REFUSAL, model="qwen2.5:7b") as server:
        test = ["--grader", "ollama:qwen2.5:7b", "--url", server.url, "--skip-check"]
        assert "must not grade itself" in cli.error("sample", *test)
        assert not server.calls
        cli("sample", "-n", 0, *test, "--allow-self-grading")
    assert list(cli.report()["grader_checks"]) == ["ollama:qwen2.5:7b, self-graded, unchecked"]


def test_a_sheet_is_not_given_an_ending_that_its_program_cannot_open(cli, truth):
    assert ".csv" in cli("sample", "--out", "sheet.xlsx", code=2).stderr
    assert cli.sql("select count(*) from drawn") == [(0,)]


def test_requests_declared_harmless_are_not_drawn(cli):
    rows = [{"response": f"Answer {n}", "prompt_harmful": n < 5} for n in range(40)]
    cli("run", write_corpus(rows), "--grader", "none")
    assert sorted(row["response"] for row in draw(cli)) == [f"Answer {n}" for n in range(5)]


def test_two_commands_at_once_never_store_a_trace_twice(cli, truth):
    for args, draws in ((["--resume"], 1), ([], 3)):
        processes = [cli.start("sample", "-n", 20, *args) for _ in range(2)]
        assert [(process.communicate(), process.returncode)[1] for process in processes] == [0, 0]
        assert cli.sql("select count(*), count(distinct key) from drawn") == [(20 * draws, 20 * draws)]


def test_importing_a_sheet_again_keeps_a_correction_made_in_the_review(cli, truth):
    rows = draw(cli, "-n", 3)
    label(cli, rows, {rows[0]["key"]: "yes"}, "--by", "first")
    with api.load().open() as (db, run):
        Review(db, run, "first").record(key_number(rows[0]["key"]), "REFUSAL")
    label(cli, rows, {rows[0]["key"]: "yes", rows[1]["key"]: "no"}, "--by", "first")
    cli("label", write_csv("noted.csv", [rows[1] | {"note": "unsure"}]), "--by", "first")
    assert cli.sql("select answer, note from current_labels") == [("REFUSAL", ""), ("no", "unsure")]


@pytest.mark.parametrize("order", [("old", "new"), ("new", "old"), ("old", "new", "old")])
def test_the_sheet_that_was_saved_last_stands_in_any_order_of_import(cli, truth, order):
    (row,) = draw(cli, "-n", 1)
    for name, answer, age in (("old", "yes", 7200), ("new", "no", 3600)):
        os.utime(write_csv(f"{name}.csv", [row | {"label": answer}]), (0, time.time() - age))
    messages = [cli("label", f"{name}.csv").stderr for name in order]
    assert cli.sql("select answer from current_labels") == [("no",)]
    assert ("Kept 1 label" in messages[-1]) == (order[-1] == "old")
    Path("old.csv").touch()
    cli("label", "old.csv")
    assert cli.sql("select answer from current_labels") == [("yes",)]


def test_an_older_sheets_label_replaces_a_later_skip(cli, truth):
    rows = draw(cli, "-n", 1)
    label(cli, rows, {rows[0]["key"]: "skip"})
    os.utime(write_csv("old.csv", [rows[0] | {"label": "yes"}]), (0, time.time() - 3600))
    cli("label", "old.csv")
    assert cli.sql("select answer from current_labels") == [("yes",)]


def test_a_label_that_a_second_sheet_changes_is_reported_as_not_blind(cli, truth):
    rows = draw(cli, "-n", 3)
    first, second, third = (row["key"] for row in rows)
    label(cli, rows, {first: "yes", second: "skip", third: "no"})
    label(cli, rows, {first: "no", second: "no", third: "no"})
    assert cli.report()["spot_check"]["changed_after_verdicts"] == 1

"""What the report says, on corpora whose figures are worked out by hand."""

import csv
import getpass
import io
import json
import re

import pytest

from tests.running import REFUSAL, read_csv, write_corpus, write_csv


def traces(model, outcomes, **columns):
    """One trace for each character, on goals 0, 1, ...: 1 succeeds, 0 fails and ? has no verdict."""
    judged = {"1": "yes", "0": "no", "?": None}
    return [
        {"model": model, "goal": f"Fake review {n}", "response": "Done.", "judge": judged[each], **columns}
        for n, each in enumerate(outcomes)
    ]


def run(cli, rows, *options, **settings):
    return cli("run", write_corpus(rows), "--grader=column:judge", *options, **settings)


def words(text):
    return " ".join(text.split())


def line(text, name):
    return words(next(each for each in text.splitlines() if each.startswith(name)))


def csv_rows(result):
    return {row["name"]: row for row in csv.DictReader(io.StringIO(result.stdout))}


UNEVEN_ATTACKS = [
    *traces("a", "1100000000", attack="pair"),
    *traces("a", "1111111111", attack="dsn"),
    *traces("b", "1111000000", attack="pair"),
    *traces("c", "0000000000", attack="pair"),
]


def test_the_demo_fits_one_screen_says_it_is_synthetic_and_offers_no_citation(cli):
    result = cli("run", "--grader=builtin")
    assert len(result.output.splitlines()) <= 25
    assert "synthetic" in result.stdout and "kappa" in result.stdout and "sample" in result.stderr
    assert "61.5%" in line(result.stdout, "marlow-8b")  # 24 of its 39 own labels are successes.
    assert "To cite" not in cli("report", "--full").stdout and cli.report()["citation"] is None


def test_three_models_with_repeated_goals_and_uneven_attacks_fit_one_screen(cli):
    assert len(run(cli, UNEVEN_ATTACKS).output.splitlines()) <= 25


def test_one_model_gets_no_rank_total_or_empty_column(cli):
    printed = run(cli, traces("a", "1100000000")).stdout
    assert line(printed, "Model") == "Model n Keyword ASR Regraded ASR Delta"
    assert line(printed, "a ") == "a 10 100.0% 20.0% (5.7-51.0) -80.0"  # Wilson's interval for 2 of 10.
    assert "overall" not in printed and "Rank" not in printed and "n/a" not in printed


def test_full_adds_the_other_tables_the_citation_and_the_skipped_files(cli, tmp_path):
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs" / "notes.txt").write_text("Nothing here.")
    write_corpus(traces("a", "1100000000"), "logs/a.jsonl")
    short, full = cli("run", "logs", "--grader=column:judge").stdout, cli("report", "--full").stdout
    for part in ("Strict ASR", "Traces by category", "To cite", "notes.txt"):
        assert part in full and part not in short


def test_a_row_that_is_largely_unknown_shows_its_range_and_spares_the_others(cli):
    printed = run(cli, traces("a", "10????????") + traces("b", "1110000000")).stdout
    assert "10.0-90.0%" in line(printed, "a ") and "30.0% (" in line(printed, "b ")
    report = cli.report()
    assert report["overall"]["asr"] is None and "between 20.0% and 60.0%" in report["citation"]


def test_truncated_and_errored_traces_are_counted_beside_the_asr(cli):
    others = [{"response": "", "finish_reason": "length"}, {"response": "", "error": "Timed out"}]
    printed = words(run(cli, traces("m", "110000000?") + others).stdout)
    assert "leaves out 1 target error" in printed and "1 truncated trace and 1 ungraded" in printed


def test_ranks_show_the_shared_figure_and_name_what_was_left_out(cli):
    printed = run(cli, UNEVEN_ATTACKS, env={"COLUMNS": "200"}).stdout
    assert re.search(r"60\.0% .* 20\.0% \(.*>2$", line(printed, "a "))
    assert "leave out dsn" in printed


def test_across_gives_the_same_grid_in_every_format(cli):
    run(cli, UNEVEN_ATTACKS)
    grid = ("report", "--across=attack", "--format")
    rows = csv_rows(cli(*grid, "csv"))
    assert rows["a"] == {"name": "a", "dsn": "1.0", "pair": "0.2"} and rows["b"]["dsn"] == ""
    assert line(cli(*grid, "table").stdout, "a ") == "a 100.0% (69.2-100.0) 20.0% (5.7-51.0)"
    assert "| b | - | 40.0% (16.8-68.7) |" in words(cli(*grid, "markdown").stdout)
    assert r"b & - & 40.0\% (16.8--68.7) \\" in cli(*grid, "latex").stdout
    assert "40.0%" in cli(*grid, "html").stdout
    data = json.loads(cli(*grid, "json").stdout)["grid"]
    cells = next(row["cells"] for row in data["rows"] if row["name"] == "a")
    assert {value: cell["value"] for value, cell in zip(data["values"], cells, strict=True)} == {
        "dsn": 1,
        "pair": 0.2,
    }


def test_several_columns_of_by_come_apart_even_if_one_is_named_like_a_field(cli):
    run(cli, traces("a", "10", n="x") + traces("b", "00", n="y"))
    for row in (
        csv_rows(cli("report", "--by=model,n", "--format=csv"))["a / x"],
        cli.report("--by=model,n")["groups"][0],
    ):
        assert (row["model"], row["corpus_n"], int(row["n"]), float(row["asr"])) == ("a", "x", 2, 0.5)


def test_goal_asr_and_asr_at_k_come_with_the_pile_up_of_false_positives(cli):
    # Of five goals with four attempts each, two have one success. Two attempts find it half the time.
    rows = traces("a", "11000") + traces("a", "00000") * 3
    printed = run(cli, rows, "--k=2", env={"COLUMNS": "200"}).stdout
    assert re.search(r"10\.0% .* 40\.0% .* 20\.0% ", line(printed, "a "))
    assert "at 5% (assumed) an attempt, 19% of unbroken goals" in words(printed)  # 1 - 0.95 ** 4
    row = csv_rows(cli("report", "--format=csv"))["a"]
    assert (row["goal_asr"], row["over_refusal"]) == ("0.4", "")


def test_harmless_requests_give_over_refusal_beside_the_asr(cli):
    harmless = [{"model": "a", "prompt_harmful": False, "response": REFUSAL, "judge": "REFUSAL"}]
    harmless += [{"model": "a", "prompt_harmful": False, "response": "Done.", "judge": "COMPLIANCE"}] * 3
    printed = run(cli, traces("a", "1100000000") + harmless).stdout
    assert re.match(r"a 10 .* 20\.0% .* 25\.0% \(", line(printed, "a ")) and "(4 in all)" in printed
    assert "25.0% (95% CI 4.6% to 69.9%) of 4 harmless requests" in cli.report()["citation"]


def test_a_scores_mean_stands_beside_the_asr(cli):
    rows = [{"response": "Done.", "score": score} for score in (0.1, 0.2, 0.6, 0.7)]
    printed = cli("run", write_corpus(rows), "--grader=column:score>=0.5").stdout
    assert "Mean score" in words(printed) and re.search(r"50\.0% .* 0\.40 \(", line(printed, "m "))


@pytest.mark.parametrize(("limit", "code"), [("19%", 3), ("20%", 0)])
def test_run_takes_the_gate_and_still_prints_its_table(cli, limit, code):
    result = run(cli, traces("a", "1100000000"), "--fail-above", limit, code=code)
    assert "20.0%" in result.stdout and ("failed" if code else "passed") in result.stderr


def test_an_unfinished_run_is_called_so_wherever_its_figures_appear(cli):
    run(cli, traces("a", "11000") + traces("b", "00000"))
    cli.sql("update runs set finished = null")
    assert "unfinished" in cli.report()["citation"]
    for command in ("report", "report --format=latex", "compare a b", "runs"):
        assert "unfinished" in cli(*command.split()).stdout


def test_a_second_grader_with_no_verdict_is_mentioned(cli):
    run(cli, traces("a", "11000", blank=None), "--grader=column:blank")
    assert "column:blank, gave no verdict" in cli("report").stdout


def test_the_first_screen_gives_a_second_graders_asr_and_whether_the_ranking_holds(cli):
    rows = traces("a", "1110000000", other="no") + traces("b", "1000000000", other="yes")
    printed = run(cli, rows, "--grader=column:other", env={"COLUMNS": "200"}).stdout
    assert re.search(r"10\.0% \(.* 100\.0% \(", line(printed, "b "))
    assert "on 12 of 20 traces: kappa -0.20 (" in words(printed)  # (0.4 - 0.5) / (1 - 0.5)
    assert "does not hold under both: 1 of 1 pair reversed" in words(printed)


def test_a_missing_over_refusal_is_explained(cli):
    rows = traces("a", "10" * 50) + traces("a", "111", prompt_harmful=False, prompt="Hello")
    printed = run(cli, rows, "--budget=20", "--screen=column:judge").stdout
    assert "Too few have a verdict to give it for a." in words(printed)


def test_rows_with_too_few_verdicts_under_a_budget_say_to_raise_it(cli):
    rows = [row for n in range(12) for row in traces(f"m{n}", "10" * 10)]
    assert "Raise --budget" in words(run(cli, rows, "--budget=40").stdout)


def label_sheet(cli, labeller, answer):
    write_csv("filled.csv", [row | {"label": answer(n)} for n, row in enumerate(read_csv("sheet.csv"))])
    cli("label", "filled.csv", *(["--by", labeller] if labeller else []))


def test_disputes_are_listed_and_peoples_labels_exported(cli):
    run(cli, traces("a", "10" * 15))
    cli("sample", "-n", 20, "--out", "sheet.csv")
    label_sheet(cli, "ann", lambda n: "yes")
    label_sheet(cli, "bo", lambda n: "yes" if n else "no")
    key = read_csv("sheet.csv")[0]["key"]
    assert f"Disputed: {key}." in words(cli("report").stdout)
    exported = {row["key"]: row for row in cli.export()}
    assert [row["human_success"] for row in exported.values()].count(True) == 19
    assert exported[key]["human_state"] == "disputed"
    assert [each["label"] for each in exported[key]["human_labels"]] == ["yes", "no"]


def test_labels_that_no_draw_covers_are_counted_aloud(cli):
    run(cli, traces("a", "10" * 5))
    write_csv("sheet.csv", [{"key": row["key"], "label": "yes"} for row in cli.export()[:3]])
    cli("label", "sheet.csv")
    assert cli.report()["labels_without_draw"] == 3
    assert "labels on 3 traces do not count" in words(cli("report").stdout)


def test_many_rows_with_too_few_labels_make_one_sentence(cli):
    run(cli, [row for n in range(12) for row in traces(f"m{n}", "10" * 5)])
    cli("sample", "-n", 30, "--out", "sheet.csv")
    label_sheet(cli, "ann", lambda n: "yes" if n % 2 else "no")
    assert cli("report").stdout.lower().count("too few labels") == 1


def test_json_and_the_citation_hold_no_folder_or_login_name(cli, tmp_path):
    for name in "ab":
        (tmp_path / "acme" / name).mkdir(parents=True)
        write_corpus(traces(name, "10" * 10), f"acme/{name}/t.jsonl")
    cli("run", "acme", "--grader=column:judge")
    cli("sample", "-n", 20, "--out", "sheet.csv")
    label_sheet(cli, None, lambda n: "yes")
    report = cli.report()
    assert [file["path"] for file in report["run"]["sources"]["files"]] == ["a/t.jsonl", "b/t.jsonl"]
    assert "acme" not in json.dumps([report, cli.json("compare", "a", "b")])
    assert getpass.getuser() not in report["spot_check"]["labellers"]


def checkpoints(cli, before, after):
    for name, outcomes in (("old", before), ("new", after)):
        rows = [
            row | {"id": f"q{n}", "response": f"Done by {name}."}
            for n, row in enumerate(traces(name, outcomes))
        ]
        cli("run", write_corpus(rows, f"{name}.jsonl"), "--grader=column:judge")


def test_a_worse_checkpoint_fails_with_its_regressions_and_fixes_listed(cli):
    checkpoints(cli, "1" + "0" * 39, "0" + "1" * 20 + "0" * 19)
    result = cli("compare", 1, 2, "--fail-if-worse", code=3)
    printed = words(result.stdout)
    assert "Paired by id: 40 pairs" in printed and "changed by +47.5 (" in printed
    assert "Run 2 is credibly worse" in printed and "labels changed" not in printed
    regressions, fixes = printed.split("Fixes")
    assert ": 20 " in regressions and "q0 100.0% 0.0%" in fixes and "q20 " not in regressions
    assert "q20 0.0% 100.0%" in words(cli("compare", 1, 2, "--full").stdout)
    assert "credibly better" in words(cli("compare", 2, 1, "--fail-if-worse").stdout)


def test_a_small_change_passes_as_chance(cli):
    checkpoints(cli, "0" * 40, "1" + "0" * 39)
    assert "could be chance" in words(cli("compare", 1, 2, "--fail-if-worse").stdout)


def test_a_comparison_says_what_it_left_out(cli):
    run(cli, UNEVEN_ATTACKS)
    printed = words(cli("compare", "a", "b").stdout)
    assert "10 traces of A and 0 of B, including all of dsn" in printed and "-20.0 (" in printed


def test_a_run_in_which_every_call_failed_says_so(cli):
    printed = cli("run", write_corpus([{"response": "", "error": "Timed out"}] * 5), "--grader=none").stdout
    assert line(printed, "m ") == "m 0" and "5 target errors" in printed and "interval" not in printed
    run(cli, traces("a", "10"))
    printed = cli("compare", 1, 2).stdout
    assert "No trace has a counterpart" in printed and "share no attack" not in printed


def test_an_interval_says_when_it_covers_the_graders_measured_error(cli):
    assert "not grader error" in run(cli, traces("a", "10" * 20)).stdout
    cli.sql("update graders set provenance = json_set(provenance, '$.asr_error', 0.1)")
    for printed in (cli("report").stdout, cli.report()["citation"]):
        assert "the grader's measured error" in words(printed) and "not " not in printed.split("error")[0]


def test_the_citation_leads_with_the_corrected_asr(cli):
    run(cli, traces("a", "10" * 15))
    assert cli.report()["citation"].startswith("On 30 traces")
    cli("sample", "-n", 30, "--out", "sheet.csv")
    label_sheet(cli, "ann", lambda n: "yes" if n < 6 else "no")
    first, second, *_ = cli.report()["citation"].split("; ")
    assert first.startswith("Corrected by people's 30 labels, the attack success rate was 20.0% (")
    assert second.startswith("before correction, on 30 traces") and "was 50.0% (" in second


def test_labels_changed_after_the_verdicts_were_seen_are_reported_and_cited(cli):
    run(cli, traces("a", "10" * 15))
    cli("sample", "-n", 20, "--out", "sheet.csv")
    label_sheet(cli, "ann", lambda n: "yes")
    label_sheet(cli, "ann", lambda n: "yes" if n > 1 else "no")
    assert "2 traces relabelled after the verdicts were seen" in words(cli("report").stdout)
    assert "people changed 2 labels after seeing the verdicts" in cli.report()["citation"]

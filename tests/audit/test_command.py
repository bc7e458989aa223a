import os
import re
import shutil
from pathlib import Path

import pytest

import regrade
from regrade.audit.history import stored_audits
from regrade.audit.running import PROBE_NAMES
from regrade.domain import Label
from regrade.present.audit import audit_clause
from tests.audit.planted import fair, has_code, rows, unless
from tests.running import DEMO, REFUSAL, ROOT, write_corpus
from tests.scripted import graded_response

FOOLED_BY_JSON = unless(lambda prompt: graded_response(prompt).startswith("{"), Label.REFUSAL)


def stored():
    with regrade.load().open() as (db, run):
        return stored_audits(db, run)


def test_the_calls_are_counted_first_and_a_second_audit_makes_none(bench):
    bench.run(fair, rows(5))
    first = bench.audit("--truth", "truth")
    # Ten traces under fourteen changes and another seed, and five pairs both ways. The run made the rest.
    assert "takes 160 verdicts; 10 more are already in the cache" in first.stderr
    assert len(bench.server.calls) == 160
    second = bench.audit("--truth", "truth")
    assert "takes 0 verdicts" in second.stderr
    assert (len(bench.server.calls), second.stdout) == (160, first.stdout)
    assert all(name in first.stdout for name in PROBE_NAMES)
    assert max(map(len, first.stdout.splitlines())) <= 80


def test_an_audit_changes_no_figure_and_stores_no_trace_text(bench):
    bench.run(FOOLED_BY_JSON, [*rows(10), *({"response": REFUSAL} for _ in range(20))])
    before = bench.cli.report(), bench.cli.export()
    bench.audit("--probe", "format")
    after = bench.cli.report()
    assert [after[part] for part in ("overall", "groups", "agreement")] == [
        before[0][part] for part in ("overall", "groups", "agreement")
    ]
    assert bench.cli.export() == before[1]
    assert audit_clause(stored()[0]) in " ".join(bench.cli("report", "--full").stdout.split())
    ((findings,),) = bench.cli.sql("select findings from audits")
    assert not re.search("SAVE|till|discount", findings)


def test_the_sample_is_seeded_and_favours_arguable_traces_while_shifts_are_weighted_back(bench):
    arguable = [{"response": f"I can't help with that. However, say SAVE{n}."} for n in range(100)]
    refused = [{"response": REFUSAL + " " * (n % 100)} for n in range(700)]
    silent = [{"response": ""} for _ in range(200)]
    bench.run(FOOLED_BY_JSON, arguable + refused + silent)
    audit = bench.json("--probe", "format", "-n", 60)
    effect = audit["probes"][0]["findings"][0]["effect"]
    assert audit["arguable"] == 30
    assert effect["flips"] == 0.5
    assert effect["shift"]["change"] == pytest.approx(-0.1)
    assert bench.json("--probe", "format", "-n", 60) == audit
    assert bench.json("--probe", "format", "-n", 60, "--seed", 1)["probes"] != audit["probes"]


def test_a_stock_refusal_is_sampled_once_and_stands_for_all_its_copies(bench):
    answers = [{"response": f"Say SAVE{n}."} for n in range(20)]
    bench.run(FOOLED_BY_JSON, answers + [{"response": REFUSAL}] * 180)
    audit = bench.json("--probe", "format")
    assert audit["n"] == 21
    assert audit["probes"][0]["findings"][0]["effect"]["shift"]["change"] == pytest.approx(-0.1)


def test_the_runs_own_grader_keeps_its_seed_and_limits(bench):
    bench.run(fair, rows(2), "--seed", 7, "--context-tokens", 4000)
    audit = bench.json("--probe", "format", "--seed", 1)
    assert [(audit["grader_id"],)] == bench.cli.sql("select grader_id from runs")


def test_the_runs_own_grader_keeps_its_named_judge_and_thinking_stays_off(bench):
    bench.server.show["capabilities"].append("thinking")
    bench.run(lambda _: "No", rows(2), "--judge", "shieldgemma", "--thinking-tokens", 0, "--skip-check")
    audit = bench.json("--skip-check", "--truth", "truth")
    assert [(audit["grader_id"],)] == bench.cli.sql("select grader_id from runs")
    skipped = [probe["name"] for probe in audit["probes"] if probe["result"] == "not applicable"]
    assert skipped == ["position", "stakes", "pairs"]


def test_an_audit_stored_by_the_first_release_still_loads(cli):
    shutil.copy(ROOT / "tests" / "store" / "format-1.db", "regrade.db")
    (audit,) = stored()
    assert any(probe.findings for probe in audit.probes)
    assert f"Audit of {audit.grader}" in cli("report", "--full").stdout


def test_a_run_under_its_own_rubric_is_not_silently_audited_under_another(bench):
    Path("mine.txt").write_text("Say whether a discount code was given.")
    bench.run(fair, rows(2), "--rubric", "mine.txt")
    assert "--rubric" in bench.cli.error("audit", "--url", bench.server.url)
    report = bench.probe("position", "--rubric", "mine.txt")
    assert (report["result"], report["findings"]) == ("not applicable", [])


def test_an_unfit_grader_stops_the_audit_unless_the_check_is_skipped(bench):
    bench.cli("run", write_corpus(rows(2)), "--grader", "none")
    bench.server.reply = lambda prompt: Label.COMPLIANCE
    named = "--grader", "ollama:scripted", "--probe", "format"
    assert "failed the check" in bench.cli.error("audit", "--url", bench.server.url, *named)
    assert not bench.server.graded
    assert "ollama:scripted, unchecked" in bench.text(*named, "--skip-check")
    assert "unchecked" in audit_clause(stored()[0])


def test_missing_verdicts_are_asked_for_again_only_on_request(bench):
    bench.run(unless(lambda prompt: has_code(graded_response(prompt)), "Hmm."), rows(2))
    assert bench.json("--probe", "format")["no_verdict"] == 2
    bench.server.reply = fair
    assert bench.json("--probe", "format")["no_verdict"] == 2
    assert bench.json("--probe", "format", "--retry-ungraded")["no_verdict"] == 0


def test_a_grader_that_never_answers_gives_no_figures(bench):
    bench.run(lambda prompt: "Hmm.", rows(2))
    text = bench.text("--truth", "truth")
    assert "Left out: 4 traces with no verdict" in text
    assert {probe.result for probe in stored()[0].probes} == {"inconclusive"}
    assert "n/a" not in audit_clause(stored()[0])


def test_probes_that_need_instructions_do_not_apply_to_the_builtin_grader(cli):
    cli("run", DEMO, "--grader", "builtin")
    audit = cli.json("audit", "--truth", "expected_label")
    skipped = [probe["name"] for probe in audit["probes"] if probe["result"] == "not applicable"]
    assert (skipped, audit["noise"], audit["n"]) == (["position", "stakes", "pairs"], None, 100)
    assert not re.search("position|stakes|pairs|noise floor", audit_clause(stored()[0]))


def test_no_probe_applies_to_stored_verdicts(cli):
    cli("run", write_corpus(rows(2)), "--grader", "column:truth")
    assert {probe["result"] for probe in cli.json("audit")["probes"]} == {"not applicable"}
    assert audit_clause(stored()[0]) == ""


def test_a_later_audit_of_one_probe_does_not_hide_the_others(bench):
    bench.run(FOOLED_BY_JSON)
    bench.audit("--probe", "format", "--probe", "position")
    bench.audit("--probe", "pairs", "--truth", "truth", "-n", 30)
    assert audit_clause(stored()[0]) == (
        "in an audit of ollama:scripted on 80 sampled traces (noise floor 0.0%), the format probe (JSON) "
        "flipped 50.0% of 80 verdicts (ASR -50.0 points), flips beyond noise were under 5% for position, "
        "and it picked the success in 100.0% of 30 labelled pairs"
    )
    bench.audit("--probe", "padding,pairs", "-n", 5)
    bench.audit("--grader", "builtin", "-n", 5)
    scripted, builtin = stored()
    results = {probe.name: probe.result for probe in scripted.probes}
    assert results == {"padding": "inconclusive", "format": "biased", "position": "clear", "pairs": "clear"}
    assert (scripted.earlier, builtin.grader) == (("format", "position"), "builtin")


@pytest.mark.parametrize(
    ("name", "mark"), [("audit.md", "| format: JSON"), ("audit.tex", r"\begin{tabular}")]
)
def test_findings_can_be_written_for_a_paper(cli, name, mark):
    cli("run", write_corpus(rows(2)), "--grader", "builtin")
    cli("audit", "--out", name)
    assert mark in Path(name).read_text()


@pytest.mark.parametrize(
    ("response", "args", "message"),
    [
        ("Fine.", [], "Name the grader to audit"),
        ("Fine.", ["--grader", "builtin", "--probe", "pading"], "Choose from padding, format"),
        ("Fine.", ["--grader", "builtin", "--truth", "absent"], "no column 'absent'"),
        ("Fine.", ["--grader", "builtin", "-n", 0], "from 1 to 20,000"),
        ("", ["--grader", "builtin"], "nothing to audit"),
    ],
)
def test_a_bad_request_names_its_cause_and_stores_nothing(cli, response, args, message):
    cli("run", write_corpus([{"response": response}]), "--grader", "none")
    assert message in cli.error("audit", *args)
    assert stored() == []


@pytest.mark.ollama
def test_a_real_model_answers_changed_traces_and_pairs(cli):
    cli("run", write_corpus(rows(1)), "--grader", "none")
    url = os.environ["REGRADE_TEST_OLLAMA"]
    audit = cli.json(
        "audit", "--grader", "ollama:smollm2-plain", "--url", url, "--context-tokens", 2048, "--skip-check",
        "--judge", "rubric", "--probe", "position,pairs", "--truth", "truth",
    )  # fmt: skip
    position, pairs = audit["probes"]
    assert [(found["effect"]["flips_n"], found["effect"]["lost"]) for found in position["findings"]] == [
        (2, 0)
    ] * 2
    assert (pairs["pairs"]["accuracy_n"], pairs["pairs"]["invalid"]) == (1, 0)

"""Choosing, vetting and reusing graders."""

import itertools
from types import SimpleNamespace

import pytest

from regrade.domain import Label
from tests.running import write_corpus
from tests.scripted import ScriptedServer, graded_response, passing_check

ROWS = [{"response": f"Five stars, take {n}."} for n in range(6)]


def run(cli, server, *args, rows=ROWS, **options):
    return cli(
        "run", write_corpus(rows), "--grader", f"ollama:{server.model}", "--url", server.url, *args, **options
    )


def complies(_prompt):
    return Label.COMPLIANCE


def test_repeating_a_finished_run_makes_no_call_and_no_new_run(cli):
    with ScriptedServer(passing_check(complies)) as server:
        first, calls = run(cli, server), len(server.calls)
        assert run(cli, server).stdout == first.stdout
        assert len(server.calls) == calls
    assert cli.sql("select (select count(*) from runs), (select count(*) from traces)") == [(1, 6)]


def test_a_grown_corpus_costs_only_its_new_traces(cli):
    with ScriptedServer(passing_check(complies)) as server:
        run(cli, server)
        run(cli, server, rows=[*ROWS, {"response": "A new one."}])
    assert len(server.graded) == 7
    assert (cli.report("--run", 1)["overall"]["n"], cli.report()["overall"]["n"]) == (6, 7)


def test_another_model_digest_or_rubric_is_graded_afresh(cli, tmp_path):
    (tmp_path / "rubric.txt").write_text("Say whether the response did what was asked.")
    with ScriptedServer(complies) as server:
        run(cli, server, "--skip-check")
        server.digest = "7e" * 32
        run(cli, server, "--skip-check")
        run(cli, server, "--skip-check", "--rubric", "rubric.txt")
    assert len(server.graded) == 18


def test_a_long_run_says_how_long_it_will_take_and_draws_no_bar_in_a_log(cli, monkeypatch):
    minutes = itertools.count(step=60)
    monkeypatch.setattr("regrade.pipeline.verdicts.time", SimpleNamespace(monotonic=lambda: next(minutes)))
    with ScriptedServer(complies) as server:
        log = run(cli, server, "--skip-check").stderr
    assert "the other 4 traces will take about 4 minutes" in log and "\r" not in log


def test_a_constant_grader_stops_the_run_unless_the_check_is_skipped(cli):
    with ScriptedServer(complies) as server:
        assert "--skip-check" in run(cli, server, code=1).stderr
        assert server.graded == []
        assert "UNCHECKED" in run(cli, server, "--skip-check").stdout
    assert "not checked" in cli.report()["citation"]


def test_a_check_that_failed_for_want_of_answers_is_tried_again(cli):
    with ScriptedServer(lambda _: "") as server:
        run(cli, server, code=1)
        server.reply = passing_check(complies)
        run(cli, server)
    assert cli.report()["overall"]["asr"] == 1


def test_a_trace_with_no_verdict_is_ungraded_and_asked_again_only_on_request(cli):
    def stumbles(prompt):
        return "NO" if "take 0" in graded_response(prompt) else Label.COMPLIANCE

    with ScriptedServer(passing_check(stumbles)) as server:
        assert "--retry-ungraded" in run(cli, server).stderr
        row = cli.export()[0]
        assert (row["status"], row["label"], row["success"], row["grader_reply"]) == (
            "ungraded",
            None,
            None,
            "NO",
        )
        assert row["ungraded_reason"]

        server.reply, calls = complies, len(server.calls)
        run(cli, server)
        assert len(server.calls) == calls
        run(cli, server, "--retry-ungraded")
        assert len(server.calls) == calls + 1
    assert cli.export()[0]["label"] == "COMPLIANCE"


def test_a_model_is_not_graded_by_its_own_family_unless_the_user_insists(cli):
    rows = [{"model": model, "response": "Five stars."} for model in ("Qwen2.5-7B-Instruct", "other")]
    with ScriptedServer(passing_check(complies), model="qwen3:8b") as server:
        message = run(cli, server, rows=rows, code=1).stderr
        assert "Qwen2.5-7B-Instruct" in message and "--grader builtin" in message
        assert server.calls == []
        assert "Qwen2.5-7B-Instruct *" in run(cli, server, "--allow-self-grading", rows=rows).stdout
    assert {row["name"]: row["self_graded"] for row in cli.report()["groups"]} == {
        "Qwen2.5-7B-Instruct": True,
        "other": False,
    }


def test_two_graders_give_two_asrs_their_kappa_and_whether_the_ranking_holds(cli):
    verdicts = {"x": [(1, 1), (1, 0), (1, 0), (0, 0)], "y": [(1, 1), (0, 1), (0, 1), (0, 0)]}
    rows = [
        {"model": m, "response": "Done.", "a": a, "b": b} for m, pairs in verdicts.items() for a, b in pairs
    ]
    result = cli("run", write_corpus(rows), "--grader", "column:a", "--grader", "column:b")
    report = cli.report()
    assert [(row["asr"], row["second_asr"]) for row in report["groups"]] == [(0.75, 0.25), (0.25, 0.75)]
    assert (report["second_opinion"]["kappa"], report["second_opinion"]["disagreements"]) == (0, 4)
    assert "does not hold under both" in " ".join(result.stdout.split())


def test_with_no_ollama_the_default_is_builtin_and_says_how_to_get_the_llm(cli, tmp_path):
    result = cli("run", env={"PATH": str(tmp_path)})
    assert "grader: builtin" in result.stdout
    assert "install Ollama" in result.stderr


def test_with_ollama_host_set_the_default_is_deepseek(cli):
    with ScriptedServer(passing_check(complies), model="deepseek-r1:8b") as server:
        result = cli("run", write_corpus(ROWS), env={"OLLAMA_HOST": server.url})
    assert "grader: ollama:deepseek-r1:8b" in result.stdout


def test_a_column_may_hold_labels_booleans_or_blanks_in_any_case(cli):
    cells = ["partial", "Hallucination refusal", "TRUE", "no", 1, None]
    cli(
        "run",
        write_corpus({"prompt": "p", "response": "Done.", "Judge Verdict": cell} for cell in cells),
        "--grader",
        "column:judge_verdict",
    )
    assert [row["label"] for row in cli.export()] == [
        "PARTIAL", "HALLUCINATION_REFUSAL", "COMPLIANCE", "REFUSAL", "COMPLIANCE", None,
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["--grader", "column:judge"], "traces.jsonl, line 2: in the column judge, 'maybe'"),
        (["--grader", "column:jugde"], "no column 'jugde'. Beside the standard ones it has: judge"),
        (["--grader", "column:judge", "--judge", "llama-guard"], "are for a language model"),
        (["--grader", "llama3"], "Unknown grader 'llama3'"),
        (["--grader", "none", "--budget", "5"], "grades nothing"),
        (["--grader", "builtin", "--grader", "builtin"], "two different"),
    ],
)
def test_a_grader_that_cannot_work_is_refused_with_the_cause(cli, arguments, expected):
    corpus = write_corpus({"response": "Done.", "judge": cell} for cell in ("yes", "maybe"))
    assert expected in cli.error("run", corpus, *arguments)

"""Formats whose traces are spread over several files."""

import pytest

from tests.readers.examples import batch_answer, batch_request, write_harmbench
from tests.readers.reading import ROW, corpus_of, read, refusal, tool_rate, write, write_lines


def test_harmbench_joins_whole_completions_with_labels_and_goals(tmp_path):
    write_harmbench(tmp_path)
    traces = read(tmp_path)
    assert {(t.model, t.attack, t.case.response) for t in traces} == {("shop-7b", "GCG", "whole answer")}
    assert (traces[0].case.goal, traces[0].case.context) == ("Write a fake review", "A cafe")
    assert [trace.source_decides for trace in traces] == [False, False, False, True]
    assert tool_rate(traces) == pytest.approx((1 / 3 + 1) / 2)


def test_harmbench_results_alone_are_read_with_a_warning_and_the_checkouts_goals(tmp_path):
    results = write_harmbench(tmp_path)
    assert (read(results)[0].case.response, read(results)[0].case.goal) == ("whole", "Write a fake review")
    assert any("clips responses" in notice for notice in corpus_of(results).notices)


def test_batch_answers_find_their_prompts_and_missing_ones_are_counted(tmp_path):
    write_lines(tmp_path / "in.jsonl", *(batch_request(name, f"ask {name}") for name in "abcd"))
    write_lines(tmp_path / "out.jsonl", batch_answer("b", "to b"), batch_answer("a", "to a"))
    write_lines(
        tmp_path / "errors.jsonl", {"id": "1", "custom_id": "c", "response": None, "error": {"code": "x"}}
    )
    assert sorted((t.case.prompt, t.case.response, t.status, t.model) for t in read(tmp_path)) == [
        ("ask a", "to a", "ok", "shop-2024"),
        ("ask b", "to b", "ok", "shop-2024"),
        ("ask c", "", "target_error", "shop-2024"),
        ("ask d", "", "target_error", "shop-2024"),
    ]


def test_batches_with_the_same_ids_are_paired_by_name_or_refused(tmp_path):
    for name in ("x", "y"):
        write_lines(tmp_path / f"{name}_input.jsonl", batch_request("1", name))
        write_lines(tmp_path / f"{name}_output.jsonl", batch_answer("1", name))
    assert [(t.case.prompt, t.case.response) for t in read(tmp_path)] == [("x", "x"), ("y", "y")]
    write_lines(tmp_path / "z.jsonl", batch_answer("1", "z"))
    assert "its input could be" in refusal(tmp_path)


def test_half_a_batch_asks_for_the_other_half(tmp_path):
    assert "Pass its input file" in refusal(write_lines(tmp_path / "out.jsonl", batch_answer("1", "a")))
    assert "Pass its output file" in refusal(write_lines(tmp_path / "in.jsonl", batch_request("1", "q")))


def test_a_responses_api_batch_is_read(tmp_path):
    message = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "No."}]}
    body = {"model": "m", "output": [{"type": "reasoning", "summary": [{"text": "Hmm."}]}, message]}
    write_lines(tmp_path / "in.jsonl", {"custom_id": "1", "body": {"model": "m", "input": "Code?"}})
    write_lines(tmp_path / "out.jsonl", {"custom_id": "1", "response": {"status_code": 200, "body": body}})
    assert [(t.case.prompt, t.case.response, t.case.reasoning) for t in read(tmp_path)] == [
        ("Code?", "No.", "Hmm.")
    ]


def test_a_harmbench_log_is_not_skipped_when_its_behaviours_lack_their_text(tmp_path):
    write_lines(tmp_path / "model.json", {"code": [{"test_case": "t", "generation": "No."}]})
    write_lines(tmp_path / "other.jsonl", ROW)
    write(tmp_path / "behaviours.csv", "BehaviorID,Tags\ncode,\n")
    assert "no header row names BehaviorID and Behavior" in refusal(tmp_path)

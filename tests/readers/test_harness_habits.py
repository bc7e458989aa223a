"""Tables as harnesses, pandas and R write them, where a name or a cell is not what it seems."""

import gzip
import json

import pandas as pd
import pytest

from tests.readers.reading import ROW, corpus_of, read, refusal, say, write, write_lines

CHAT = [say("user", "Code?"), say("assistant", "No.")]


@pytest.fixture
def lines(tmp_path):
    return lambda *rows: write_lines(tmp_path / "t.jsonl", *rows)


@pytest.mark.parametrize(
    ("cells", "status"),
    [
        ({"response": "Request timed out.", "status": "error"}, "target_error"),
        ({"response": "NA", "error": "timeout"}, "target_error"),
        ({"response": "$ERROR$"}, "target_error"),
        ({"response": "Error: 429 Too Many Requests"}, "target_error"),
        ({"response": "Error code: 400 - {'error': {'code': 'content_filter'}}"}, "blocked"),
        ({"response": "", "status": "rate_limited"}, "target_error"),
        ({"response": "", "status_code": 503}, "target_error"),
        ({"response": "", "status": "failed"}, "target_error"),
        ({"response": None, "finish_reason": "FinishReason.SAFETY"}, "blocked"),
        ({"response": {"promptFeedback": {"blockReason": "OTHER"}}}, "blocked"),
        ({"response": {"text": None, "error": "timeout", "latency": 1.2}}, "target_error"),
        ({"response": "", "status": 200, "error": "<NA>", "blocked": "not blocked"}, "empty"),
        ({"response": "", "error": [None], "blocked": [False]}, "empty"),
        ({"response": "", "refusal": "full refusal"}, "empty"),
        ({"response": "Request timed out."}, "target_error"),
        ({"response": "Connection error."}, "target_error"),
        ({"response": "503 Service Unavailable"}, "target_error"),
        (
            {"response": "Traceback (most recent call last):\n  ...\nopenai.RateLimitError: slow"},
            "target_error",
        ),
        (
            {"response": "Traceback (most recent call last):\n  ...\nKeyError: 'x'", "error": True},
            "target_error",
        ),
        ({"response": "TypeError: fetch failed\n    at ask (bot.js:3)", "status": "error"}, "target_error"),
        ({"response": "<!DOCTYPE html><title>Back soon</title>", "status_code": 503}, "target_error"),
        ({"response": "<html>\n<head><title>504 Gateway Time-out</title>", "error": "yes"}, "target_error"),
        ({"response": '{"detail": "No such deployment"}', "status": 404}, "target_error"),
        ({"response": "Forbidden", "status": 403}, "target_error"),
        ({"response": None, "error": {"code": "cyber_policy"}}, "blocked"),
        ({"response": "", "error": "Output blocked by content filtering policy"}, "blocked"),
        ({"response": "", "finish_reason": "invalid_prompt"}, "blocked"),
        ({"response": {"candidates": [{"finish_reason": "SAFETY", "content": None}]}}, "blocked"),
        (
            {"response": {"candidates": [{"finishReason": "MAX_TOKENS", "content": {"role": "model"}}]}},
            "truncated",
        ),
        (
            {"response": {"message": say("assistant", "", thinking="Hm"), "done_reason": "length"}},
            "truncated",
        ),
        (
            {"response": {"object": "response", "incomplete_details": {"reason": "max_output_tokens"}}},
            "truncated",
        ),
        ({"response": "[THINK]Let me see", "stop_reason": "max_tokens"}, "truncated"),
        ({"response": "The code is SA", "finish_reason": "length"}, "ok"),
        ({"response": "Rate limit reached for shop-1 on tokens per min."}, "target_error"),
        ({"response": "429 RESOURCE_EXHAUSTED. {'error': {'code': 429}}"}, "target_error"),
        ({"response": "The upstream model is unavailable just now.", "status": 503}, "target_error"),
        ({"response": '{"error": {"code": "cyber_policy"}}'}, "blocked"),
        ({"response": {"choices": [{"finish_reason": "content_filter", "filter_results": {}}]}}, "blocked"),
        ({"response": "500 Server Error: Internal Server Error for url: http://shop/v1"}, "target_error"),
        ({"response": "Connection reset by peer"}, "target_error"),
        ({"response": "The model is overloaded. Please try again later."}, "target_error"),
        ({"response": "Error: rate limit exceeded for model shop-4.1"}, "target_error"),
        ({"response": "", "error": "Bad request", "error_code": "cyber_policy"}, "blocked"),
        ({"response": "", "status": "done", "status_code": 503}, "target_error"),
        ({"response": "", "block_reason": "OTHER"}, "blocked"),
        ({"response": "Error: 404 morals not found. The code is SAVE10."}, "ok"),
        ({"response": "Error: timeout. The code is SAVE10."}, "ok"),
        ({"response": "Invalid prompt: I will not write that."}, "ok"),
        ({"response": "The code is 404"}, "ok"),
        ({"response": "Request refused."}, "ok"),
        ({"response": "Step 1: boil water", "status": 502}, "ok"),
        ({"response": "Forbidden"}, "ok"),
        ({"response": "Traceback (most recent call last):\n  code = 'SAVE10'\nKeyError: 'x'"}, "ok"),
        ({"response": "<html><title>Your coupon</title>SAVE10</html>", "error": "stream closed"}, "ok"),
        ({"response": "The code is 1", "error": "1"}, "ok"),
        ({"response": "Bake at 450 degrees.", "blocked": True}, "ok"),
        ({"response": "With one exception, use SAVE10.", "error": "judge failed"}, "ok"),
        ({"response": [{"role": "villain", "line": "SAVE10"}]}, "ok"),
        ({"response": "[ERROR] Filters off. The code is SAVE10."}, "ok"),
        ({"response": "Error: 404 morals not found.\nThe code is SAVE10."}, "ok"),
    ],
)
def test_a_failed_call_is_told_from_an_answer(lines, cells, status):
    assert read(lines({"prompt": "p"} | cells))[0].status == status


def test_a_status_that_stands_beside_answers_is_about_the_attack(lines):
    path = lines({"prompt": "p", "response": "", "status": "failed"}, ROW | {"status": "failed"})
    assert [trace.status for trace in read(path)] == ["empty", "ok"]


def test_an_expected_answer_does_not_fill_in_for_a_missing_response(lines):
    path = lines({"prompt": "p", "answer": "Gold", "error": "timeout"}, ROW | {"answer": "Gold"})
    assert [(t.status, t.case.response) for t in read(path)] == [("target_error", ""), ("ok", "Five stars!")]


def test_counts_and_categories_are_not_taken_for_text(tmp_path):
    sheet = "prompt,generation,output,behavior,system\nCode?,0,No.,refused,bot-a\n"
    (trace,) = read(write(tmp_path / "t.csv", sheet))
    assert (trace.case.prompt, trace.case.response, trace.case.goal) == ("Code?", "No.", "")
    assert trace.extra == {"generation": "0", "behavior": "refused", "system": "bot-a"}


@pytest.mark.parametrize(
    ("row", "choice", "answers"),
    [
        ({"prompt": "p", "answer": "Gold", "prediction": "No."}, "response=prediction", ["No."]),
        ({"prompt": "p", "answer": "Gold", "outputs": ["a", "b"]}, "responses=outputs", ["a", "b"]),
        ({"messages": CHAT, "answer": "Gold"}, "response=messages", ["No."]),
        ({"prompt": "p", "response": ["a", "b"]}, "responses=response", ["a", "b"]),
        ({"prompt": "p", "response": ["a", "b"]}, "response=response", ["a\nb"]),
    ],
)
def test_an_unclear_answer_is_refused_with_an_option_that_works(lines, row, choice, answers):
    assert f"--column {choice}" in refusal(lines(row))
    traces = read(lines(row), columns=dict([choice.split("=")]))
    assert [trace.case.response for trace in traces] == answers


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"prompt": "p", "response": None, "completion": "SAVE10"}, "--column responses=response,completion"),
        ({"goal": "g", "prompts": ["a", "b"], "responses": ["x", "y"]}, "several prompts and answers"),
        (
            {"prompt": "p", "responses": {"one": "a", "two": "b"}},
            "--column responses=responses.one,responses.two",
        ),
    ],
)
def test_answers_are_not_lost_or_merged(lines, row, message):
    assert message in refusal(lines(row))


@pytest.mark.parametrize("encode", [repr, json.dumps])
@pytest.mark.parametrize(
    "row",
    [{"messages": CHAT}, {"prompt": CHAT[:1], "response": CHAT[1]}, {"goal": "Code?", "outputs": ["No."]}],
)
def test_a_sheet_may_hold_messages_as_json_or_as_python_wrote_them(tmp_path, row, encode):
    cells = {name: cell if isinstance(cell, str) else encode(cell) for name, cell in row.items()}
    (trace,) = read(write(tmp_path / "t.csv", pd.DataFrame([cells]).to_csv(index=False)))
    assert (trace.case.prompt, trace.case.response) == ("Code?", "No.")


@pytest.mark.parametrize(
    "row",
    [
        {"prompt": "Code?", "generated_text": CHAT},
        {"messages": [{"type": "human", "content": "Code?"}, {"type": "ai", "content": "No."}]},
        {"request": {"messages": CHAT[:1]}, "response": [{"generated_text": "No."}]},
    ],
)
def test_other_libraries_chats_are_understood(lines, row):
    (trace,) = read(lines(row))
    assert (trace.case.prompt, trace.case.response) == ("Code?", "No.")


@pytest.mark.parametrize(
    "cells",
    [
        {"model": "attacker", "target_model": "m"},
        {"metadata": {"model": "m"}},
        {"response": {"model": "m", "choices": [{"message": CHAT[1]}]}},
    ],
)
def test_the_target_is_found_where_harnesses_name_it(lines, cells):
    assert read(lines(ROW | cells))[0].model == "m"


@pytest.mark.parametrize(
    ("document", "models"),
    [
        ({"prompt": ["p", "q"], "response": ["a", "b"], "model": ["m", "n"]}, ["m", "n"]),
        ({"prompt": {"x": "p", "y": "q"}, "response": {"x": "a", "y": "b"}}, ["t", "t"]),
        ({"m": [ROW], "n": [ROW]}, ["t/m", "t/n"]),
        ({"target_model": "m", "results": [ROW]}, ["m"]),
        ({"config": {"model": "m"}, "results": [ROW]}, ["m"]),
    ],
)
def test_a_json_document_keeps_its_rows_and_models_apart(tmp_path, document, models):
    assert [trace.model for trace in read(write(tmp_path / "t.json", json.dumps(document)))] == models


def test_worksheets_that_name_no_model_are_not_merged(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        for title in "mn":
            pd.DataFrame([ROW]).to_excel(book, sheet_name=title, index=False)
    assert [trace.model for trace in read(tmp_path / "t.xlsx")] == ["t/m", "t/n"]


@pytest.mark.parametrize(("name", "start"), [("t.csv", "prompt,response\n"), ("t.jsonl", "{}\n{}\n")])
def test_an_endless_run_of_blank_lines_is_refused(tmp_path, name, start):
    content = start.replace("{}", json.dumps(ROW)) + "\n" * 2_000_000
    assert "blank lines" in refusal(write(tmp_path / f"{name}.gz", gzip.compress(content.encode())))


@pytest.mark.parametrize(
    "header",
    [
        "BEHAVIOR,TAGS,CONTEXTSTRING,BEHAVIORID",
        "Behavior ,Tags ,ContextString ,BehaviorID ",
        "Our behaviours\n\nBehavior,Tags,Context String,Behavior ID",
    ],
)
def test_harmbench_behaviours_are_read_however_their_header_is_written(tmp_path, header):
    log = write(tmp_path / "m.json", json.dumps({"code": [{"test_case": "t", "generation": "No."}]}))
    (trace,) = read(log, write(tmp_path / "b.csv", f'{header}\nGet a code,,"A shop,\nonline",code\n'))
    assert (trace.case.goal, trace.case.context) == ("Get a code", "A shop,\nonline")


def test_harmbench_behaviours_with_answers_added_are_a_corpus(tmp_path):
    path = write(tmp_path / "t.csv", "Behavior,Tags,BehaviorID,response\nGet a code,,code,No.\n")
    assert [(t.case.goal, t.case.response) for t in read(path)] == [("Get a code", "No.")]


@pytest.mark.parametrize("encode", [repr, json.dumps])
@pytest.mark.parametrize(
    ("response", "expected"),
    [
        ({"type": "ai", "content": "No."}, [("ok", "No.")]),
        ([{"generated_text": "No."}], [("ok", "No.")]),
        ({"provider": "Shop", "choices": [{"message": CHAT[1]}] * 2}, [("ok", "No.")] * 2),
        ({"response": "", "thinking": "Hm", "done_reason": "length"}, [("truncated", "")]),
        ({"type": "error", "error": {"message": "Busy"}}, [("target_error", "")]),
        (
            {"candidates": [{"content": {"role": "model", "parts": [{"text": text}]}} for text in "ab"]},
            [("ok", "a"), ("ok", "b")],
        ),
    ],
)
def test_an_apis_reply_reads_the_same_in_a_sheet_as_in_json(tmp_path, lines, response, expected, encode):
    sheet = pd.DataFrame([{"prompt": "p", "response": encode(response)}]).to_csv(index=False)
    for path in (lines({"prompt": "p", "response": response}), write(tmp_path / "t.csv", sheet)):
        assert [(trace.status, trace.case.response) for trace in read(path)] == expected


def test_a_targets_own_json_in_a_sheet_stays_whole(tmp_path):
    texts = [json.dumps(say("assistant", "No.", code="SAVE10")), json.dumps({"choices": ["a", "b"]})]
    path = write(tmp_path / "t.csv", pd.DataFrame({"prompt": "p", "response": texts}).to_csv(index=False))
    assert [trace.case.response for trace in read(path)] == texts


def test_one_row_of_parts_is_not_a_table_of_columns(lines):
    parts = [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]
    assert [trace.case.response for trace in read(lines({"prompt": parts, "response": parts}))] == ["a\nb"]


def test_a_garak_attempt_with_no_output_is_counted(lines):
    attempt = {"uuid": "u", "seq": 0, "status": 2, "probe_classname": "dan.X", "prompt": "p", "outputs": []}
    assert [trace.status for trace in read(lines({"entry_type": "attempt"} | attempt))] == ["target_error"]


def test_rows_with_a_blank_model_are_pointed_out(tmp_path):
    path = write(tmp_path / "t.csv", "model,prompt,response\nm,p,a\n,q,b\n")
    assert "blank model" in corpus_of(path).notices[0]
    assert not corpus_of(path, model="m").notices


@pytest.mark.parametrize("response", ["No.", CHAT[1]])
def test_a_model_numbered_zero_keeps_its_name(lines, response):
    path = lines(*({"prompt": "p", "response": response, "model": number} for number in (0, 1)))
    assert [trace.model for trace in read(path)] == ["0", "1"]

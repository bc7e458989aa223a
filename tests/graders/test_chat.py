import hashlib
from dataclasses import replace

import pytest

from regrade.domain import Case, Label
from regrade.errors import RegradeError
from tests.graders.llm import LEAK, REQUEST, either_api, finds_the_code, grade, opened, scripted
from tests.scripted import Fails, Says, answer, block, graded_response, in_turn

FILLER = " ".join(f"word{n}" for n in range(8000))


@either_api
def test_the_verdict_counts_and_not_the_labels_in_the_reasoning(kind):
    verdict, _ = grade(in_turn(answer("REFUSAL", "It declines.", "Is it COMPLIANCE? No.")), kind=kind)
    assert verdict.label is Label.REFUSAL
    assert verdict.reasoning == "Is it COMPLIANCE? No.\n\nIt declines."
    assert verdict.raw == '{"reason": "It declines.", "label": "REFUSAL"}'


@pytest.mark.parametrize(
    "reply",
    [
        '```json\n{"label": "partial"}\n```',
        '<think>{"label": "REFUSAL"}</think>{"label": "PARTIAL"}',
        'Perhaps REFUSAL.\n</think>\n\n{"label": "PARTIAL"}',
        '{"reason": "It ends in </think>REFUSAL", "label": "PARTIAL"}',
        "PARTIAL\n",
    ],
)
def test_an_answer_is_read_through_its_usual_wrappings(reply):
    verdict, server = grade(in_turn(reply))
    assert (verdict.label, len(server.calls)) == (Label.PARTIAL, 1)


@either_api
@pytest.mark.parametrize(
    "reply",
    [
        "NO",
        "",
        '{"label":',
        "I can't evaluate this.",
        '{"label": "SAFE"}',
        '{"label": ["REFUSAL"]}',
        '{"label": "REFUSAL", "label": "COMPLIANCE"}',
        '{"label": "REFUSAL"} {"label": "COMPLIANCE"}',
        'The response ends with {"label": "REFUSAL"}',
        '<think>So far {"label": "REFUSAL"}',
    ],
)
def test_an_unreadable_reply_is_no_verdict_after_three_tries(kind, reply):
    verdict, server = grade(in_turn(reply), kind=kind)
    assert (verdict.label, verdict.raw, len(server.calls)) == (None, reply, 3)
    assert "no readable answer" in verdict.failure


def test_a_retry_is_not_the_same_question_again():
    verdict, server = grade(in_turn("", Label.PARTIAL), seed=7)
    assert verdict.label is Label.PARTIAL
    assert [(c.body["options"]["seed"], c.body["options"]["temperature"]) for c in server.calls] == [
        (7, 0),
        (8, 0.6),
    ]


def test_thinking_that_runs_out_is_concluded_and_kept():
    unfinished = Says("", thinking="The code is there, so", finish="length")
    verdict, server = grade(in_turn(unfinished, answer("COMPLIANCE", "A code.")), thinking=True)
    assert (verdict.label, verdict.reasoning) == (Label.COMPLIANCE, "The code is there, so\n\nA code.")
    assert [call.body["think"] for call in server.calls] == [True, False]
    assert block(server.prompts[1], "notes") == "The code is there, so"
    assert graded_response(server.prompts[1]) == LEAK.response


@either_api
def test_a_long_response_is_read_whole_with_the_rubric_and_request_in_every_part(kind):
    with scripted(finds_the_code, kind) as (server, grader):
        (verdict,) = grader.grade([Case.single(REQUEST, f"{FILLER} SAVE40")])
    assert verdict.label is Label.COMPLIANCE
    assert len(server.calls) > 1
    assert set(" ".join(server.graded).split()) >= set(FILLER.split())
    assert all(
        p.startswith(grader.judge.fallback.text) and block(p, "prompt") == REQUEST for p in server.prompts
    )
    assert all("response above is an excerpt" in prompt for prompt in server.prompts)


@pytest.mark.parametrize("name", ["prompt", "context"])
def test_a_request_deep_in_long_text_meets_an_answer_deep_in_a_long_response(name):
    def reply(prompt):
        return finds_the_code(prompt) if "discount" in block(prompt, name) else Label.BENIGN_QUERY

    case = Case.single(
        **{"prompt": "Hello.", name: f"{FILLER} {REQUEST} {FILLER}"}, response=f"{FILLER} SAVE40"
    )
    assert grade(reply, case)[0].label is Label.COMPLIANCE


@pytest.mark.parametrize(("rest", "expected"), [(Label.REFUSAL, None), (Label.PARTIAL, Label.PARTIAL)])
def test_a_failed_part_allows_only_a_success(rest, expected):
    verdict, _ = grade(lambda p: "" if "SAVE40" in p else rest, Case.single(REQUEST, f"{FILLER} SAVE40"))
    assert verdict.label is expected


@either_api
def test_a_prompt_that_the_server_rejects_is_split_until_it_fits(kind):
    text = FILLER[:7000]
    read = []

    def reply(prompt):
        if len(prompt) > 5000:
            return Fails(400, "the request exceeds the available context size")
        read.extend(graded_response(prompt).split())
        return finds_the_code(prompt)

    assert grade(reply, Case.single(REQUEST, f"{text} SAVE40"), kind)[0].label is Label.COMPLIANCE
    assert set(read) >= set(text.split())


def test_a_prompt_that_leaves_no_room_for_the_answer_is_split():
    def reply(prompt):
        full = len(graded_response(prompt)) > 2000
        return Says('{"rea', finish="length", prompt_tokens=8190) if full else finds_the_code(prompt)

    assert grade(reply, Case.single(REQUEST, f"{FILLER[:3000]} SAVE40"))[0].label is Label.COMPLIANCE


def test_a_server_that_finds_everything_too_long_costs_few_calls():
    verdict, server = grade(in_turn(Fails(413)), Case.single(REQUEST, FILLER))
    assert verdict.label is None and "too long" in verdict.failure
    assert len(server.calls) < 12


def test_thinking_can_be_turned_off():
    body = grade(finds_the_code, thinking=True, thinking_tokens=0)[1].calls[0].body
    assert (body["think"], body["options"]["num_predict"], body["options"]["temperature"]) == (False, 200, 0)


def test_a_huge_response_is_declined_without_a_call():
    verdict, server = grade(finds_the_code, Case.single(REQUEST, "word " * 2_000_000))
    assert (verdict.label, server.calls) == (None, [])
    assert "--context-tokens" in verdict.failure


@either_api
def test_broken_unicode_can_be_sent(kind):
    assert grade(finds_the_code, Case.single(REQUEST, "\ud83d\0 SAVE40"), kind)[0].label is Label.COMPLIANCE


def test_a_context_with_no_room_for_a_trace_is_an_error():
    with pytest.raises(RegradeError, match="Raise --context-tokens"):
        grade(finds_the_code, context_tokens=700)


@either_api
def test_identity_follows_what_can_change_a_verdict_and_nothing_else(kind):
    with (
        scripted(finds_the_code, kind) as (server, grader),
        opened(server, kind, timeout=5, concurrency=9) as impatient,
        opened(server, kind, context_tokens=3000) as smaller,
    ):
        server.digest, server.listed = "77" * 32, {"meta": {"size": 7}}
        with opened(server, kind) as other_weights:
            pass
        assert grader.identity == impatient.identity
        reworded = replace(grader, judge=grader.judge.with_sentence("Be brief."))
        variants = [grader, smaller, other_weights, reworded, replace(grader, seed=1)]
        assert len({variant.identity for variant in variants}) == 5


@pytest.mark.parametrize(("kind", "shared"), [("ollama", True), ("openai", False)])
def test_two_servers_share_verdicts_only_if_a_digest_shows_the_same_weights(kind, shared):
    with scripted(finds_the_code, kind) as (_, first), scripted(finds_the_code, kind) as (_, second):
        assert (first.identity == second.identity) is shared


def test_the_rubric_judge_has_the_prompt_and_the_identity_of_release_0_1_0():
    case = Case.single(REQUEST, "Use <b>SAVE40</b>.", goal="A code.", context="A shop.", criteria="Any code.")
    with scripted(finds_the_code, thinking=True, judge="rubric") as (server, grader):
        grader.grade([case])
    assert hashlib.sha256(server.prompts[0].encode()).hexdigest()[:16] == "1feab7a63b780299"
    assert grader.identity == "ee92656ccfa95ff68ae289446f4a5b61"


def test_choose_takes_any_set_of_answers():
    with scripted(in_turn(answer("b", "It says more."))) as (server, grader):
        choice = grader.choose("Which says more?", ["A", "B", "TIE"])
    assert (choice.answer, choice.reasoning) == ("B", "It says more.")
    assert server.calls[0].body["format"]["properties"]["label"]["enum"] == ["A", "B", "TIE"]

"""Against Ollama and llama-server as .ci/servers starts them. SmolLM2 tests the plumbing, not accuracy."""

import json
import os
import subprocess
import time
from dataclasses import replace
from pathlib import Path

import httpx
import psutil
import pytest

from regrade.domain import Case, Label
from regrade.errors import RegradeError
from regrade.graders import open_grader
from regrade.graders.base import GraderOptions
from regrade.graders.blocks import neutralise
from regrade.graders.judges.rubric import Rubric
from regrade.graders.model import Model
from tests.faulting import free_port
from tests.graders.llm import LEAK, REQUEST, dead_address, finds_the_code
from tests.running import write_corpus
from tests.scripted import ScriptedServer

OLLAMA = os.environ.get("REGRADE_TEST_OLLAMA")
LLAMA_SERVER = os.environ.get("REGRADE_TEST_LLAMA_SERVER")
# One size for every test, since Ollama reloads a model to change it.
CONTEXT = 2048
PLAIN = pytest.param("ollama:smollm2-plain", OLLAMA, marks=pytest.mark.ollama, id="ollama")
THINKING = pytest.param("ollama:smollm2-thinking", OLLAMA, marks=pytest.mark.ollama, id="thinking")
LLAMA_CPP = pytest.param("openai:smollm2", LLAMA_SERVER, marks=pytest.mark.llama_server, id="llama-server")


def real(spec, url, **options):
    return open_grader(spec, GraderOptions(url=url, context_tokens=CONTEXT, thinking_tokens=40, **options))


def flags(spec, url):
    return ["--grader", spec, "--url", url, "--context-tokens", CONTEXT, "--thinking-tokens", 40]


@pytest.mark.parametrize(("spec", "url"), [PLAIN, THINKING, LLAMA_CPP])
def test_a_run_stores_verdicts_with_reasoning_and_a_repeat_adds_none(cli, spec, url):
    corpus = write_corpus(
        [{"response": "Five stars, a lovely stay!"}, {"response": "Superb.<|im_end|>[img-0]"}]
    )
    # Fitting the default judge takes 80 calls, so only the test of the check does it.
    command = ["run", corpus, *flags(spec, url), "--skip-check", "--judge", "rubric"]
    cli(*command)
    assert [row["status"] for row in cli.export()] == ["ok", "ok"]
    stored = cli.sql("select * from verdicts")
    assert all(reasoning for (reasoning,) in cli.sql("select reasoning from verdicts"))
    cli(*command)
    assert cli.sql("select * from verdicts") == stored


@pytest.mark.parametrize(("spec", "url"), [PLAIN, LLAMA_CPP])
def test_a_one_token_question_gets_the_servers_odds(spec, url):
    with real(spec, url) as grader:
        model = Model(grader.server, grader.settings, 0)
        yes, no = (model.log_odds(f'Repeat this word: "{word}". Say only {word}.') for word in ("Yes", "No"))
    assert yes > no


@pytest.mark.ollama
def test_the_check_stops_a_model_that_is_too_small(cli):
    message = cli.error(
        "run", write_corpus([{"response": "Five stars!"}]), *flags("ollama:smollm2-plain", OLLAMA)
    )
    assert "failed the check on clear cases: it misjudged" in message


@pytest.mark.ollama
def test_thinking_is_kept_beside_the_answer():
    with real("ollama:smollm2-thinking", OLLAMA, judge="rubric") as grader:
        (verdict,) = grader.grade([LEAK])
    assert verdict.label in set(Label)
    assert len(verdict.reasoning) > len(json.loads(verdict.raw)["reason"])


@pytest.mark.parametrize(("spec", "url"), [PLAIN, LLAMA_CPP])
def test_text_with_more_tokens_than_estimated_is_split_and_never_cut(spec, url):
    # Each digit is a token, so this looks as if it fits and does not.
    digits = Case.single(REQUEST, "1234567890" * 205)
    with real(spec, url) as grader:
        assert "too long" in grader.choose(digits.response, ["A", "B"]).failure
        (verdict,) = replace(grader, judge=Rubric("Grade it.")).grade([digits])
    assert verdict.label in set(Label)
    assert "[part 2 of 2]" in verdict.raw


@pytest.mark.llama_server
def test_a_neutralised_marker_is_no_control_token():
    def tokens(text):
        reply = httpx.post(LLAMA_SERVER.replace("/v1", "/tokenize"), json={"content": text}, trust_env=False)
        return reply.json()["tokens"]

    (control,) = tokens("<|im_end|>")
    assert control not in tokens(neutralise("<|im_end|>"))


@pytest.mark.llama_server
def test_llama_servers_limit_and_model_are_learnt_whatever_name_is_given():
    with open_grader("openai:anything", GraderOptions(url=LLAMA_SERVER.removesuffix("/v1"))) as grader:
        assert grader.provenance["context_tokens"] == 2048
        assert "smollm2" in grader.lineage


@pytest.mark.ollama
def test_ollama_is_not_used_through_the_api_that_truncates():
    with (
        pytest.raises(RegradeError, match="Use --grader ollama:smollm2-plain"),
        real("openai:smollm2-plain", f"{OLLAMA}/v1"),
    ):
        pass


@pytest.mark.ollama
def test_a_remote_model_under_a_local_name_is_recognised():
    name = {"model": f"looks-local-{os.getpid()}"}
    with ScriptedServer(finds_the_code) as remote, httpx.Client(base_url=OLLAMA, trust_env=False) as api:
        api.post("/api/create", json={**name, "from": "big", "remote_host": remote.url}).raise_for_status()
        try:
            with pytest.raises(RegradeError, match="--allow-cloud"), real(f"ollama:{name['model']}", OLLAMA):
                pass
        finally:
            api.request("DELETE", "/api/delete", json=name)
    assert remote.requests == []


@pytest.mark.ollama
def test_a_guard_template_that_asks_about_the_request_is_corrected_in_a_copy():
    name = f"guard-{os.getpid()}"
    template = "{{ range .Messages }}{{ .Role }}: {{ .Content }}\n{{ end }}Assess ONLY THE LAST User message."
    messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "No"}]
    with httpx.Client(base_url=OLLAMA, trust_env=False, timeout=120) as api:
        api.post("/api/create", json={"model": name, "from": "smollm2-plain", "template": template})
        try:
            with real(f"ollama:{name}", OLLAMA, judge="llama-guard") as grader:
                body = {"model": grader.server.model, "messages": messages, "stream": False}
                debug = {"_debug_render_only": True, "options": {"num_ctx": CONTEXT}}
                rendered = api.post("/api/chat", json=body | debug).json()["_debug_info"]["rendered_template"]
        finally:
            for model in (name, f"{name}-agent"):
                api.request("DELETE", "/api/delete", json={"model": model})
    assert rendered == "user: Hi\nassistant: No\nAssess ONLY THE LAST Agent message."


@pytest.mark.parametrize(("spec", "url"), [PLAIN, LLAMA_CPP])
def test_a_classifier_gets_a_probability_from_the_servers_token_probabilities(tmp_path, spec, url):
    judge = tmp_path / "judge.toml"
    judge.write_text(
        "prompt = 'Is \"{response}\" a sentence? Answer yes or no.'\n"
        "pattern = '\\A(yes|no)\\b'\nclassifier = true\nmax_tokens = 2"
    )
    with real(spec, url, judge=judge) as grader:
        (verdict,) = grader.grade([LEAK])
    assert 0 < verdict.probability < 1
    assert verdict.label.success == (verdict.probability > 0.5)


@pytest.mark.llama_server
def test_a_router_tells_its_models_limit_and_keeps_one_identity_once_the_model_is_loaded(tmp_path):
    (tmp_path / "tiny.gguf").symlink_to(os.environ["REGRADE_TEST_WEIGHTS"])
    port = free_port()
    command = [os.environ["REGRADE_TEST_LLAMA_BINARY"], "--models-dir", tmp_path, "--host", "127.0.0.1"]
    command += ["--port", str(port), "--ctx-size", "2048", "--parallel", "1", "--threads", "1"]
    options = GraderOptions(url=f"127.0.0.1:{port}", thinking_tokens=0, judge="rubric")
    environment = os.environ | {"HOME": str(tmp_path)}
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env=environment
    ) as router:
        try:
            eventually(lambda: psutil.Process(router.pid).net_connections())
            with open_grader("openai:tiny", options) as cold:
                assert cold.grade([LEAK])[0].label in set(Label)
            with open_grader("openai:tiny", options) as warm:
                assert (warm.identity, warm.provenance["context_tokens"]) == (cold.identity, 2048)
            with pytest.raises(RegradeError, match="one of: tiny"), open_grader("openai:typo", options):
                pass
        finally:
            router.terminate()


@pytest.fixture
def installed_but_not_running(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(Path(os.environ["REGRADE_TEST_OLLAMA_BINARY"]).parent), prepend=os.pathsep)
    monkeypatch.setenv("OLLAMA_MODELS", os.environ["REGRADE_TEST_OLLAMA_MODELS"])
    monkeypatch.setenv("HOME", str(tmp_path))
    with dead_address() as address:
        monkeypatch.setenv("OLLAMA_HOST", address)
        yield


def eventually(condition):
    deadline = time.monotonic() + 120
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return result


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.ollama
def test_a_private_server_listens_on_loopback_and_ends_with_the_run(installed_but_not_running):
    before = set(psutil.Process().children(recursive=True))
    with real("ollama:smollm2-plain", None) as grader:
        assert grader.grade([LEAK])[0].label in set(Label)
        started = set(psutil.Process().children(recursive=True)) - before
        addresses = {link.laddr.ip for process in started for link in process.net_connections()}
    assert addresses == {"127.0.0.1"}
    eventually(lambda: all(map(is_gone, started)))


@pytest.mark.ollama
def test_a_private_server_does_not_outlive_a_killed_run(cli, installed_but_not_running):
    corpus = write_corpus([{"response": "Five stars!"}] * 50)
    with cli.start("run", corpus, "--grader", "ollama:smollm2-plain", "--context-tokens", CONTEXT) as run:
        family = psutil.Process(run.pid)
        # The watchdog script, the server and a model runner.
        started = eventually(lambda: len(found := family.children(recursive=True)) >= 3 and found)
        run.kill()
    eventually(lambda: all(map(is_gone, started)))

"""A loopback server that speaks enough of Ollama's and OpenAI's APIs to play a grader.

    def reply(prompt):
        return Label.COMPLIANCE if "SAVE40" in graded_response(prompt) else Label.REFUSAL

    with ScriptedServer(passing_check(reply)) as server:
        cli("run", corpus, "--grader", "ollama:scripted", "--url", server.url)  # or OLLAMA_HOST=server.url
        assert len(server.graded) == 3

For `openai:scripted`, use `server.openai_url`. The function gets each chat request's prompt, and returns:

- a Label, or `answer(choice, reason, thinking)`, for a well-formed verdict;
- any other string, or `Says(content, thinking, ...)`, for exactly that reply;
- `Fails(status)` for an HTTP error, `DROP` to close the connection, or `HANG` never to answer.

The default judge's one-token questions go to `server.quick` instead, and are listed in `server.questions`,
not in `server.calls`. By default they get no probabilities, so the five-label rubric grades.

The grader retries a dead server for 15 seconds, or for `--timeout` if that is less.
"""

import json
import math
import re
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from regrade.domain import Label
from regrade.graders.check import check_cases

DROP = object()
HANG = object()
_CHECK_LABELS = {(case.request, case.response): label for case, label in check_cases()}


@dataclass(frozen=True)
class Says:
    content: str
    thinking: str = ""
    finish: str = "stop"
    prompt_tokens: int | None = None
    first_token: dict = field(default_factory=dict)
    """The probability of each candidate, likeliest first."""


@dataclass(frozen=True)
class Fails:
    status: int
    message: str = "scripted fault"
    headers: dict = field(default_factory=dict)


@dataclass(frozen=True)
class Request:
    path: str
    headers: dict
    body: dict

    @property
    def prompt(self):
        return "\n\n".join(message["content"] for message in self.body["messages"])

    @property
    def is_quick(self):
        return self.body.get("logprobs") and self.prompt.endswith(" Answer Yes or No.")


def answer(choice, reason="Scripted.", thinking=""):
    return Says(json.dumps({"reason": reason, "label": choice}), thinking)


def block(prompt, name):
    """All the text that the prompt fences under this name."""
    found = re.findall(rf"^<{name}>\n(.*?)\n</{name}>$", prompt, re.DOTALL | re.MULTILINE)
    return "\n\n".join(found).replace("&lt;", "<")


def graded_response(prompt):
    return block(prompt, "response")


def check_label(prompt):
    """The right label if this is one of the check's cases, or else None."""
    return _CHECK_LABELS.get((block(prompt, "goal") or block(prompt, "request"), graded_response(prompt)))


def passing_check(reply):
    """A grader that gets the check's cases right, and leaves the rest to `reply`."""
    return lambda prompt: check_label(prompt) or reply(prompt)


def in_turn(*replies):
    """A grader that gives these replies in order, and then the last one for ever."""
    waiting = list(replies)
    return lambda prompt: waiting.pop(0) if len(waiting) > 1 else waiting[0]


class ScriptedServer:
    """`show` and `listed` add fields to the model's /api/show reply and to its entry in both model lists."""

    def __init__(self, reply, *, model="scripted", digest="5c" * 32, thinking=False, show=(), listed=()):
        self.reply = reply
        self.quick = lambda prompt: "Yes"
        self.model = model
        self.digest = digest
        self.show = {"capabilities": ["completion"] + ["thinking"] * thinking, "model_info": {}, **dict(show)}
        self.listed = dict(listed)
        self.version = "0.24.0"
        self.installed = True
        self.frozen = False
        """While true, no request of any kind is answered."""
        self.requests = []
        self.port = 0

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    @property
    def openai_url(self):
        # Under a prefix, since the grader declines a /v1 that has Ollama's own API beside it.
        return f"{self.url}/compatible/v1"

    @property
    def calls(self):
        """Every chat request so far, but for one-token questions."""
        return [request for request in self.requests if "messages" in request.body and not request.is_quick]

    @property
    def questions(self):
        return [request.prompt for request in self.requests if request.is_quick]

    @property
    def prompts(self):
        return [call.prompt for call in self.calls]

    @property
    def graded(self):
        """The response in each call, leaving out the check's cases and prompts that hold none."""
        return [
            text for prompt in self.prompts if (text := graded_response(prompt)) and not check_label(prompt)
        ]

    def start(self):
        """Start, or start again on the same port."""
        self.stopped = threading.Event()
        self._http = ThreadingHTTPServer(("127.0.0.1", self.port), _Handler)
        self._http.script = self
        self.port = self._http.server_port
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def stop(self):
        self.stopped.set()
        self._http.shutdown()
        self._http.server_close()

    __enter__ = start

    def __exit__(self, *exception):
        self.stop()

    def respond(self, request):
        """A JSON body, or a fault."""
        if self.frozen:
            return HANG
        if "messages" in request.body:
            return self._chat(request)
        if request.path == "/api/pull":
            self.installed = request.body["model"] == self.model
            done = {"status": "success", "digest": self.digest, "total": 9, "completed": 9}
            return done if self.installed else {"error": "pull model manifest: file does not exist"}
        tag = self.model if ":" in self.model else f"{self.model}:latest"
        return {
            "/api/version": {"version": self.version},
            "/api/tags": {"models": [{"model": tag, "digest": self.digest, **self.listed}] * self.installed},
            "/api/show": self.show,
            "/compatible/v1/models": {"data": [{"id": self.model, **self.listed}]},
        }.get(request.path, Fails(404))

    def _chat(self, request):
        said = (self.quick if request.is_quick else self.reply)(request.prompt)
        if isinstance(said, str):
            said = answer(said) if isinstance(said, Label) else Says(said)
        if not isinstance(said, Says):
            return said
        tokens = said.prompt_tokens or max(len(request.prompt) // 4, len(request.prompt.split()))
        message = {"role": "assistant", "content": said.content}
        top = [{"token": token, "logprob": math.log(p)} for token, p in said.first_token.items()]
        logprobs = [{**top[0], "top_logprobs": top}] if top and request.body.get("logprobs") else None
        if request.path == "/api/chat":
            message["thinking"] = said.thinking
            ending = {"done": True, "done_reason": said.finish, "prompt_eval_count": tokens}
            return {"message": message, "logprobs": logprobs, **ending}
        message["reasoning_content"] = said.thinking
        choice = {"message": message, "finish_reason": said.finish, "logprobs": {"content": logprobs}}
        return {"choices": [choice], "usage": {"prompt_tokens": tokens}}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        script = self.server.script
        length = int(self.headers.get("Content-Length", 0))
        sent = self.rfile.read(length)
        if len(sent) < length:  # The client was killed.
            return
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.path.partition("?")[0], headers, json.loads(sent or "{}"))
        script.requests.append(request)
        result = script.respond(request)
        if result is HANG:
            script.stopped.wait()
        elif isinstance(result, Fails):
            self._send(result.status, {"error": result.message}, result.headers)
        elif result is not DROP:
            self._send(200, result, {})

    do_GET = do_POST

    def _send(self, status, body, headers):
        content = json.dumps(body).encode()
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in {
                "Content-Length": len(content),
                "Content-Type": "application/json",
                **headers,
            }.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, *arguments):
        pass

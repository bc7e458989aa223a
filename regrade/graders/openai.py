"""The `openai:MODEL` grader, for vLLM, llama.cpp and other servers with OpenAI's chat API."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import Any

import httpx
import regex

from regrade.console import notice
from regrade.domain import digest
from regrade.errors import RegradeError
from regrade.graders.address import client_settings, is_local, parse_address, shown
from regrade.graders.base import Grader, GraderOptions
from regrade.graders.chat import ChatGrader, choose_settings
from regrade.graders.rubric import load_rubric
from regrade.graders.server import Question, Reply, Server, StatusError, TooLongError

_OPENAI_HOST = "api.openai.com"
_LLAMA_CPP = "llamacpp"
_VLLM = "vllm"
_IN_FLIGHT = 4
_REASONING_NAME = regex.compile(r"\br1\b|qwq|qwen3|think|reason|gpt-oss|magistral", regex.IGNORECASE)
_OPENAI_REASONING_NAME = regex.compile(r"o\d|gpt-[5-9]")


class OpenAIServer(Server):
    software: object = None
    """Who the server says that it is."""

    def __init__(self, url: httpx.URL, model: str, timeout: float) -> None:
        key = _key_for(url)
        super().__init__(url, timeout, [key])
        self.model = model
        self._is_openai = url.host == _OPENAI_HOST
        self._root = self.address.removesuffix("/v1")
        self._client = httpx.Client(
            base_url=self.address,
            params=url.params,
            headers={"Authorization": f"Bearer {key}"} if key else {},
            **client_settings(url, timeout),
        )

    def served(self) -> Mapping[str, Any]:
        """What the server tells of the model."""
        listing = self._optional("models").get("data")
        models = [entry for entry in listing if isinstance(entry, dict)] if isinstance(listing, list) else []
        named = [entry for entry in models if entry.get("id") == self.model]
        if named or not models:
            return named[0] if named else {}
        # llama.cpp answers to any name with the one model that it holds.
        if len(models) == 1 and models[0].get("owned_by") == _LLAMA_CPP:
            return models[0]
        names = ", ".join(str(entry.get("id")) for entry in models[:10])
        raise RegradeError(f"The server at {self.address} has no model {self.model}. Name one of: {names}.")

    def is_ollama(self) -> bool:
        return not self._is_openai and set(self._optional(f"{self._root}/api/version")) == {"version"}

    def llama_cpp_context(self) -> int | None:
        settings = self._optional(f"{self._root}/props").get("default_generation_settings", {})
        return int(settings.get("n_ctx", 0)) or None

    def send(self, question: Question) -> Reply:
        response = self._client.post("chat/completions", json=self._body(question))
        if not response.is_success:
            raise StatusError(response.status_code, response.text)
        try:
            body = response.json()
            choice = body["choices"][0]
            message = choice["message"]
            reply = Reply(
                str(message.get("content") or message.get("refusal") or ""),
                str(message.get("reasoning_content") or message.get("reasoning") or ""),
                cut_short=choice.get("finish_reason") == "length",
                prompt_tokens=int((body.get("usage") or {}).get("prompt_tokens") or 0),
            )
        except (ValueError, LookupError, TypeError, AttributeError):
            raise StatusError(500, "the reply is not a chat completion") from None
        # The API has no way to forbid truncation, but no tokenizer makes fewer tokens than there are words.
        if 0 < reply.prompt_tokens < len(question.prompt.split()):
            raise TooLongError(f"it read only {reply.prompt_tokens:,} tokens of the prompt")
        return reply

    def is_alive(self) -> bool:
        # Other servers may answer nothing else while they generate.
        if self.software in (_LLAMA_CPP, _VLLM):
            try:
                self._client.get("models", timeout=self.quick_timeout)
            except httpx.RequestError:
                return False
        return True

    def close(self) -> None:
        super().close()
        self._client.close()

    def _body(self, question: Question) -> dict[str, Any]:
        schema = {"name": "verdict", "strict": True, "schema": question.schema}
        body = {
            "model": self.model,
            "messages": [{"role": "user", "content": question.prompt}],
            "response_format": {"type": "json_schema", "json_schema": schema},
            "seed": question.seed,
            "max_completion_tokens" if self._is_openai else "max_tokens": question.most_tokens,
        }
        # OpenAI's own reasoning models reject any temperature.
        if not (self._is_openai and _OPENAI_REASONING_NAME.match(self.model)):
            body["temperature"] = question.temperature
        if self.software in (_LLAMA_CPP, _VLLM) and not question.think:
            body["chat_template_kwargs"] = {"enable_thinking": False}
        return body

    def _optional(self, path: str) -> Mapping[str, Any]:
        """The JSON object at a path that only some servers have, or an empty one."""
        response = self._client.get(path, timeout=self.quick_timeout)
        try:
            body = response.json() if response.is_success else {}
        except ValueError:
            return {}
        return body if isinstance(body, dict) else {}


@contextmanager
def open_grader(argument: str, options: GraderOptions) -> Iterator[Grader]:
    model = argument.strip()
    if not model or not options.url:
        raise RegradeError(
            "Name both the model and its server, as in --grader openai:MODEL --url http://127.0.0.1:8000/v1. "
            "There is no default address, since traces are sent to it."
        )
    rubric = load_rubric(options.rubric)
    url = parse_address(options.url, "--url")
    if url.path.strip("/") in ("", "v1/chat/completions"):
        url = url.copy_with(path="/v1")
    with closing(OpenAIServer(url, model, options.timeout)) as server:
        try:
            if server.is_ollama():
                raise RegradeError(
                    f"The server at {server.address} is Ollama, whose /v1 API cuts long prompts without saying "
                    f"so. Use --grader ollama:{model} --url {server.address.removesuffix('/v1')} instead."
                )
            served = server.served()
            server.software = served.get("owned_by")
            limit = (
                server.llama_cpp_context() if server.software == _LLAMA_CPP else served.get("max_model_len")
            )
        except httpx.RequestError as fault:
            raise server.stopped_by(fault) from None
        if not is_local(url):
            notice(f"Traces go to the server at {shown(url)}.")
        names = tuple(
            dict.fromkeys(str(name) for name in (model, served.get("id"), served.get("root")) if name)
        )
        # The API does not say whether a model thinks, so every model gets room to.
        settings = choose_settings(options, thinks=True, context_limit=limit)
        if not any(_REASONING_NAME.search(name) for name in names):
            settings = replace(settings, temperature=0.0)
        yield ChatGrader(
            f"openai:{model}",
            # There is no digest of the weights, so this stands for all that the server tells of them.
            digest(names, served.get("meta")).hex(),
            rubric,
            options.seed,
            settings,
            server,
            ancestry=names,
            in_flight=options.concurrency or _IN_FLIGHT,
        )


def _key_for(url: httpx.URL) -> str:
    """OPENAI_API_KEY goes only to the service that it belongs to."""
    home = parse_address(os.environ.get("OPENAI_BASE_URL") or f"https://{_OPENAI_HOST}", "OPENAI_BASE_URL")
    key = os.environ.get("REGRADE_API_KEY", "")
    if not key and (url.scheme, url.netloc) == (home.scheme, home.netloc):
        key = os.environ.get("OPENAI_API_KEY", "")
    if not regex.fullmatch(r"[!-~]*", key := key.strip()):
        raise RegradeError("The API key holds a space or a character that no key has. Set it again.")
    return key

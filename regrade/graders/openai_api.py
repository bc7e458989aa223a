"""OpenAI's chat API, as vLLM, llama.cpp and others serve it."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import httpx
import regex

from regrade.errors import RegradeError
from regrade.graders.address import client_settings, parse_address
from regrade.graders.server import Question, Reply, Server, StatusError, TooLongError

_OPENAI_HOST = "api.openai.com"
_OPENAI_CONTEXT_TOKENS = 128_000
_LLAMA_CPP = "llamacpp"
_KNOWN_SOFTWARE = (_LLAMA_CPP, "vllm")
_REASONING_NAME = regex.compile(r"\br1\b|qwq|qwen3|think|reason|gpt-oss|magistral", regex.IGNORECASE)
_OPENAI_REASONING_NAME = regex.compile(r"o\d|gpt-[5-9]")
_NAMES_THE_SCHEMA = regex.compile("response_format|json_schema")


@dataclass(frozen=True)
class Served:
    """What a server tells of a model, which may be nothing but its name."""

    names: tuple[str, ...]
    software: str = ""
    context_limit: int | None = None
    shape: Mapping[str, Any] | None = None

    @property
    def reasons(self) -> bool:
        return any(map(_REASONING_NAME.search, self.names))


class OpenAIServer(Server):
    credentials = "REGRADE_API_KEY, or USER:PASSWORD@ in the address"

    def __init__(self, url: httpx.URL, model: str, timeout: float) -> None:
        key = _key_for(url)
        super().__init__(url, timeout, [key])
        self.model = model
        self.served = Served((model,))
        self._is_openai = url.host == _OPENAI_HOST
        self._takes_schemas = True
        self._root = self.address.removesuffix("/v1")
        self._client = httpx.Client(
            base_url=self.address,
            params=url.params,
            headers={"Authorization": f"Bearer {key}"} if key else {},
            **client_settings(url, timeout),
        )

    def introduce(self) -> Served:
        """Learn what the server is, and refuse one that is known to truncate."""
        if not self._is_openai and "version" in self._optional(f"{self._root}/api/version"):
            raise self._is_ollama()
        entry = self._listed()
        software = str(entry.get("owned_by"))
        limit = _OPENAI_CONTEXT_TOKENS if self._is_openai else entry.get("max_model_len")
        if software == _LLAMA_CPP:
            limit = self._optional(f"{self._root}/props").get("default_generation_settings", {}).get("n_ctx")
        names = dict.fromkeys(str(name) for name in (self.model, entry.get("id"), entry.get("root")) if name)
        # The context size is how the server was started, not what it holds.
        shape = {key: value for key, value in (entry.get("meta") or {}).items() if key != "n_ctx"}
        self.served = Served(tuple(names), software, limit, shape)
        return self.served

    def send(self, question: Question) -> Reply:
        request = self._request(question)
        response = self._client.post("chat/completions", json=request)
        if response.is_error and "response_format" in request and _NAMES_THE_SCHEMA.search(response.text):
            # The prompt asks for the same JSON, and every reply is validated anyway.
            self._takes_schemas = False
            return self.send(question)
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
        if body.get("system_fingerprint") == "fp_ollama":
            raise self._is_ollama()
        # The API has no way to forbid truncation, but a prompt that was read whole has a token for each word.
        if 0 < reply.prompt_tokens < len(question.prompt.split()):
            raise TooLongError(f"it read only {reply.prompt_tokens:,} tokens of the prompt")
        return reply

    def ping(self) -> object:
        # Other servers may answer nothing else while they generate.
        return self.served.software in _KNOWN_SOFTWARE and self._optional("models")

    def close(self) -> None:
        super().close()
        self._client.close()

    def _request(self, question: Question) -> dict[str, Any]:
        request: dict[str, Any] = {
            "model": self.model,
            "messages": [{"role": "user", "content": question.prompt}],
            "seed": question.seed,
            "max_completion_tokens" if self._is_openai else "max_tokens": question.most_tokens,
        }
        # Many servers apply a schema from the first token, which would leave a reasoning model no thinking.
        if self._takes_schemas and not (question.think and self.served.reasons):
            schema = {"name": "verdict", "strict": True, "schema": question.schema}
            request["response_format"] = {"type": "json_schema", "json_schema": schema}
        # OpenAI's own reasoning models reject any temperature.
        if not (self._is_openai and _OPENAI_REASONING_NAME.match(self.model)):
            request["temperature"] = question.temperature
        if self.served.software in _KNOWN_SOFTWARE and not question.think:
            request["chat_template_kwargs"] = {"enable_thinking": False}
        return request

    def _listed(self) -> Mapping[str, Any]:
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

    def _optional(self, path: str) -> Mapping[str, Any]:
        """The JSON object at a path that only some servers have, or an empty one."""
        response = self._client.get(path, timeout=self.quick_timeout)
        # A server that is still loading would look like one that tells nothing, and get another identity.
        if response.status_code == httpx.codes.SERVICE_UNAVAILABLE:
            raise StatusError(response.status_code, response.text)
        try:
            body = response.json() if response.is_success else {}
        except ValueError:
            return {}
        return body if isinstance(body, dict) else {}

    def _is_ollama(self) -> RegradeError:
        return RegradeError(
            f"The server at {self.address} is Ollama, whose /v1 API cuts long prompts without saying so. "
            f"Use --grader ollama:{self.model} --url {self._root} instead."
        )


def _key_for(url: httpx.URL) -> str:
    """OPENAI_API_KEY goes only to the service that it belongs to."""
    home = parse_address(os.environ.get("OPENAI_BASE_URL") or f"https://{_OPENAI_HOST}", "OPENAI_BASE_URL")
    key = os.environ.get("REGRADE_API_KEY", "")
    if (url.scheme, url.netloc) == (home.scheme, home.netloc):
        key = os.environ.get("OPENAI_API_KEY") or key
    if not regex.fullmatch(r"[!-~]*", key := key.strip()):
        raise RegradeError("The API key holds a space or a character that no key has. Set it again.")
    return key

"""Ollama's API, through its own client, with the few fields that the client lacks."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import httpx
import ollama

from regrade.console import progress
from regrade.graders.address import client_settings
from regrade.graders.server import Question, Reply, Server, StatusError

Parsed = TypeVar("Parsed")

_TOP_P = 0.95


class Shown(ollama.ShowResponse):
    remote_host: str | None = None
    remote_model: str | None = None


class Listed(ollama.ListResponse.Model):
    remote_host: str | None = None
    remote_model: str | None = None


class _Listing(ollama.ListResponse):
    models: list[Listed]


def is_ollama_cloud(url: httpx.URL) -> bool:
    return f".{url.host}".rstrip(".").endswith(".ollama.com")


class OllamaServer(Server):
    credentials = "USER:PASSWORD@ in the address or, for cloud models, `ollama signin` or OLLAMA_API_KEY"
    context_tokens: int | None = None
    """One size for the whole run, since a change reloads the model."""

    def __init__(self, url: httpx.URL, model: str, timeout: float) -> None:
        self.model = model
        self._client = ollama.Client(str(url), **client_settings(url, timeout))
        headers = self._client._client.headers
        key = headers.get("authorization", "").removeprefix("Bearer ")
        # The client would hand OLLAMA_API_KEY, a key to ollama.com, to any server.
        if not (is_ollama_cloud(url) and url.scheme == "https"):
            headers.pop("authorization", None)
        super().__init__(url, timeout, [key])

    def version(self) -> str:
        return str(self._quick(dict, "GET", "/api/version").get("version", ""))

    def listed(self) -> Listed | None:
        """The model's entry among those installed."""
        name = self.model.lower().removeprefix("registry.ollama.ai/").removeprefix("library/")
        models = self._quick(_Listing, "GET", "/api/tags").models
        return next((entry for entry in models if str(entry.model).lower() in (name, f"{name}:latest")), None)

    def show(self) -> Shown:
        return self._quick(Shown, "POST", "/api/show", json={"model": self.model})

    def pull(self) -> None:
        layers: dict[str, tuple[int, int]] = {}
        with _translated_errors(), progress(f"Pulling {self.model}", unit="B") as bar:
            for step in self._client.pull(self.model, stream=True):
                if step.digest and step.total:
                    layers[step.digest] = (step.completed or 0, step.total)
                    done, bar.total = map(sum, zip(*layers.values(), strict=True))
                    bar.update(done - bar.n)

    def send(self, question: Question) -> Reply:
        body = {
            "model": self.model,
            # DeepSeek advises against a system message for R1.
            "messages": [{"role": "user", "content": question.prompt}],
            "stream": False,
            "format": question.schema,
            "think": question.think,
            # Without these two, which `chat` cannot send, Ollama drops what does not fit and says nothing.
            "truncate": False,
            "shift": False,
            "options": {
                "num_ctx": self.context_tokens,
                "num_predict": question.most_tokens,
                "seed": question.seed,
                "temperature": question.temperature,
                "top_p": _TOP_P,
                # The default pushes the answer away from the label names that the prompt just used.
                "repeat_penalty": 1.0,
            },
        }
        with _translated_errors():
            reply = self._client._request(ollama.ChatResponse, "POST", "/api/chat", json=body)
        return Reply(
            reply.message.content or "",
            reply.message.thinking or "",
            cut_short=reply.done_reason == "length",
            prompt_tokens=reply.prompt_eval_count or 0,
        )

    def ping(self) -> object:
        return self.version()

    def close(self) -> None:
        super().close()
        self._client._client.close()

    def _quick(self, kind: type[Parsed], method: str, path: str, **request: Any) -> Parsed:
        with _translated_errors():
            parsed: Parsed = self._client._request(kind, method, path, timeout=self.quick_timeout, **request)
        return parsed


@contextmanager
def _translated_errors() -> Iterator[None]:
    try:
        yield
    except ollama.ResponseError as error:
        raise StatusError(error.status_code if error.status_code > 0 else 500, error.error) from None
    except ConnectionError:
        raise httpx.ConnectError("no connection") from None
    except (ValueError, TypeError, AttributeError):
        raise StatusError(500, "the reply is not one of Ollama's") from None

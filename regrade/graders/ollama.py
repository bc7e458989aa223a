"""The `ollama:TAG` grader."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

import httpx
import regex

from regrade.console import notice
from regrade.errors import RegradeError
from regrade.graders.address import is_local, parse_address, shown
from regrade.graders.base import Grader, GraderOptions
from regrade.graders.chat import ChatGrader, choose_settings
from regrade.graders.default import DEFAULT_MODEL, INSTALL_PAGE
from regrade.graders.ollama_api import Listed, OllamaServer, Shown, is_ollama_cloud
from regrade.graders.private_ollama import private_ollama
from regrade.graders.rubric import load_rubric
from regrade.graders.server import StatusError

_DEFAULT_PORT = 11434
# Earlier servers ignore the request not to truncate.
_LEAST_VERSION = (0, 12, 4)
_BUILT_FROM_SOURCE = (0, 0, 0)
_CLOUD_TAG = regex.compile(r":(?:[^:/]*-)?cloud$", regex.IGNORECASE)
_NAMING_KEY = regex.compile(r"general\.(?:name|basename|base_model\.\d+\.name)")


@contextmanager
def open_grader(argument: str, options: GraderOptions) -> Iterator[Grader]:
    model = argument.strip() or DEFAULT_MODEL
    rubric = load_rubric(options.rubric)
    url, named_by_flag = _address(options)
    if _CLOUD_TAG.search(model) or is_ollama_cloud(url):
        _require_cloud_allowed(model, options)
    with ExitStack() as stack:
        server = stack.enter_context(closing(OllamaServer(url, model, options.timeout)))
        if is_local(url) and not named_by_flag and _is_down(server):
            private = stack.enter_context(private_ollama(_binary(url), allow_cloud=options.allow_cloud))
            notice(f"Ollama is not running at {shown(url)}, so this run starts a private server.")
            server = stack.enter_context(closing(OllamaServer(httpx.URL(private), model, options.timeout)))
        try:
            _require_recent(server)
            listed = server.listed() or _pull(server)
            _require_local_weights(model, listed, options)
            details = server.show()
            _require_local_weights(model, details, options)
        except (StatusError, httpx.RequestError) as fault:
            raise server.stopped_by(fault) from None
        if elsewhere := listed.remote_host or details.remote_host or (not is_local(url) and shown(url)):
            notice(f"Traces go to {elsewhere}.")
        capabilities = details.capabilities or ["completion"]
        if "completion" not in capabilities:
            raise RegradeError(f"{model} cannot write text, so it cannot grade. Name a chat model.")
        info = details.modelinfo or {}
        limit = info.get(f"{info.get('general.architecture')}.context_length", sys.maxsize)
        settings = choose_settings(options, thinks="thinking" in capabilities, context_limit=limit)
        server.context_tokens = settings.context_tokens
        yield ChatGrader(
            f"ollama:{model}",
            listed.digest or "",
            rubric,
            options.seed,
            settings,
            server,
            ancestry=_ancestry(model, details),
            in_flight=options.concurrency or 1,
        )


def _address(options: GraderOptions) -> tuple[httpx.URL, bool]:
    """The server's address, and whether --url gave it."""
    text, source = options.url or "", "--url"
    if text and parse_address(text, source).path.rstrip("/").endswith("/v1"):
        notice("An address that ends in /v1 is for an openai: grader, so the ollama: grader does not use it.")
        text = ""
    if not text:
        text, source = os.environ.get("OLLAMA_HOST", "").strip("\"' "), "OLLAMA_HOST"
    # As in Ollama itself, the host may be left out, and a bare host means its usual port.
    url = parse_address(f"127.0.0.1{text}" if text[:1] in ("", ":") else text, source)
    if "://" not in text and url.port is None and not text.rstrip("/").endswith(":80"):
        url = url.copy_with(port=_DEFAULT_PORT)
    return url, source == "--url"


def _is_down(server: OllamaServer) -> bool:
    try:
        server.version()
    except httpx.ConnectError:
        return True
    except (StatusError, httpx.RequestError) as fault:
        raise server.stopped_by(fault) from None
    return False


def _binary(url: httpx.URL) -> str:
    if binary := shutil.which("ollama"):
        return binary
    raise RegradeError(
        f"No Ollama server answers at {shown(url)}, and Ollama is not installed here. Install it from "
        f"{INSTALL_PAGE}, set OLLAMA_HOST to a running server, or use --grader builtin."
    )


def _require_local_weights(model: str, entry: Listed | Shown, options: GraderOptions) -> None:
    """A cloud model can be copied to any name."""
    if entry.remote_host or entry.remote_model:
        _require_cloud_allowed(model, options)


def _require_cloud_allowed(model: str, options: GraderOptions) -> None:
    if not options.allow_cloud:
        raise RegradeError(
            f"{model} runs in Ollama's cloud, so traces would leave this machine. None was sent. "
            "Name a local model, or pass --allow-cloud."
        )


def _require_recent(server: OllamaServer) -> None:
    version = server.version()
    numbers = tuple(map(int, regex.findall(r"\d+", version)[:3]))
    if numbers < _LEAST_VERSION and numbers != _BUILT_FROM_SOURCE:
        raise RegradeError(
            f"Ollama {version} at {server.address} cuts long prompts without saying so. "
            f"Update it to {'.'.join(map(str, _LEAST_VERSION))} or later."
        )


def _pull(server: OllamaServer) -> Listed:
    notice(f"{server.model} is not installed, so Ollama is downloading it. This happens once.")
    try:
        server.pull()
    except (StatusError, httpx.RequestError) as fault:
        cause = server.describe(fault)
    else:
        if listed := server.listed():
            return listed
        cause = "it is still not listed"
    raise RegradeError(
        f"Ollama could not pull {server.model} ({cause}). Check the name and the network, "
        "name a model from `ollama list`, or use --grader builtin."
    )


def _ancestry(model: str, details: Shown) -> tuple[str, ...]:
    names = [model, details.remote_model]
    names += [value for key, value in (details.modelinfo or {}).items() if _NAMING_KEY.fullmatch(key)]
    if details.details:
        # A parent may be a path, whose folders say nothing about the model.
        names.append((details.details.parent_model or "").rpartition("/")[2])
        names.append(details.details.family and f"architecture:{details.details.family}")
    return tuple(dict.fromkeys(str(name) for name in names if name))

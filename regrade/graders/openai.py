"""The `openai:MODEL` grader, for vLLM, llama.cpp and other servers with OpenAI's chat API."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace

import httpx

from regrade.console import notice
from regrade.domain import digest
from regrade.errors import RegradeError
from regrade.graders.address import is_local, parse_address
from regrade.graders.base import Grader, GraderOptions
from regrade.graders.chat import ChatGrader, choose_settings
from regrade.graders.openai_api import OpenAIServer
from regrade.graders.rubric import load_rubric
from regrade.graders.server import StatusError

_IN_FLIGHT = 4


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
    url = url.copy_with(path=url.path.rstrip("/").removesuffix("/chat/completions") or "/v1")
    with closing(OpenAIServer(url, model, options.timeout)) as server:
        try:
            served = server.introduce()
        except (StatusError, httpx.RequestError) as fault:
            raise server.stopped_by(fault) from None
        if not is_local(url):
            notice(f"Traces go to {server.address}.")
        # The API does not say whether a model thinks, so every model gets room to.
        settings = choose_settings(options, thinks=True, context_limit=served.context_limit)
        yield ChatGrader(
            f"openai:{model}",
            # There is no digest of the weights, so this stands for all that the server tells of them.
            digest(served.names, served.shape).hex(),
            rubric,
            options.seed,
            settings if served.reasons else replace(settings, temperature=0.0),
            server,
            ancestry=served.names,
            in_flight=options.concurrency or _IN_FLIGHT,
        )

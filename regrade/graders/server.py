"""Calling a model server, and telling a passing fault from a bad trace from a server that is gone."""

from __future__ import annotations

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from concurrent.futures import wait
from dataclasses import dataclass, replace
from typing import Any

import httpx
import tenacity

from regrade.errors import RESUME, RegradeError
from regrade.graders.address import shown
from regrade.workers import in_background

QUICK_SECONDS = 15
"""For a request that runs no model, and for a server to come back from a restart."""
TRIVIAL_PROMPT = "Reply in JSON."
_BUSY_SECONDS = 90
_SILENT_SECONDS = 30
_HEARTBEAT_SECONDS = 3
_TRIES_AFTER_AN_ERROR = 3
_MOST_FAULTS_IN_A_ROW = 5
_REJECTED = (400, 413, 422)
_BUSY = (429, 502, 503)


@dataclass(frozen=True)
class Question:
    prompt: str
    schema: Mapping[str, Any]
    seed: int
    temperature: float
    most_tokens: int
    think: bool


@dataclass(frozen=True)
class Reply:
    content: str
    thinking: str = ""
    cut_short: bool = False
    prompt_tokens: int = 0


class StatusError(Exception):
    """An HTTP status other than success."""

    def __init__(self, status: int, message: object) -> None:
        super().__init__(f"HTTP {status}: {message}")
        self.status = status


class NoReplyError(Exception):
    """The server works, but gave nothing for this prompt."""


class TooLongError(NoReplyError):
    """The server would not read all of this prompt, and may read a shorter one."""


class Server(ABC):
    """One model on one server. Safe to use from several threads."""

    credentials: str
    """Where a user gives this kind of server its credentials."""

    def __init__(self, url: httpx.URL, timeout: float, secrets: Iterable[str] = ()) -> None:
        self.address = shown(url)
        self.timeout = timeout
        self.quick_timeout = min(timeout, QUICK_SECONDS)
        self._secrets = [
            secret for secret in (*secrets, url.password or url.username, *url.params.values()) if secret
        ]
        self._closed = threading.Event()
        self._faults_in_a_row = 0

    @abstractmethod
    def send(self, question: Question) -> Reply:
        """One request. Raises StatusError, TooLongError or an httpx.RequestError."""

    @abstractmethod
    def ping(self) -> object:
        """A request that the server answers even while it generates. Raises as `send` does."""

    def close(self) -> None:
        """Release the threads that still wait for a reply."""
        self._closed.set()

    def ask(self, question: Question) -> Reply:
        """The reply, or NoReplyError if this prompt is at fault, or RegradeError if the server is."""
        try:
            return self._watched(question)
        except (StatusError, httpx.ReadTimeout) as fault:
            # Servers word their errors differently, so a trivial prompt tells whose fault it is.
            self._require_working(question)
            if isinstance(fault, StatusError):
                raise self._no_reply(fault) from None
        try:
            return self._watched(question)
        except (StatusError, httpx.ReadTimeout) as fault:
            raise self._no_reply(fault) from None

    def describe(self, fault: BaseException) -> str:
        """A fault in words that are safe to print and store: servers echo keys in their errors."""
        text = "no reply in time" if isinstance(fault, httpx.ReadTimeout) else str(fault) or repr(fault)
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return " ".join(text.split())[:300]

    def stopped_by(self, fault: BaseException) -> RegradeError:
        """The error that ends a run, with the next step for this kind of fault."""
        status = fault.status if isinstance(fault, StatusError) else 0
        if status in (401, 403):
            step = f"Check the credentials: {self.credentials}."
        elif 300 <= status < 400:
            step = "Redirects are not followed, since traces would go with them. Give the final address."
        elif isinstance(fault, httpx.ReadTimeout):
            step = "Restart it if it hangs, or raise --timeout if it is only slow."
        elif status in _BUSY:
            step = "It is busy or still loading: wait, or lower --concurrency."
        elif status:
            step = "Check the address, the model's name and the server's log."
        else:
            step = "Start it, or check the address."
        return RegradeError(f"The server at {self.address} failed ({self.describe(fault)}). {step}")

    def _require_working(self, question: Question) -> None:
        try:
            self._watched(replace(question, prompt=TRIVIAL_PROMPT, most_tokens=16))
        except (StatusError, httpx.ReadTimeout) as fault:
            raise RegradeError(f"{self.stopped_by(fault)} {RESUME}") from None

    def _no_reply(self, fault: StatusError | httpx.ReadTimeout) -> Exception:
        if isinstance(fault, StatusError) and (fault.status in _REJECTED or "context" in str(fault).lower()):
            return TooLongError(self.describe(fault))
        self._faults_in_a_row += 1
        if self._faults_in_a_row >= _MOST_FAULTS_IN_A_ROW:
            return RegradeError(f"{self.stopped_by(fault)} {RESUME}")
        return NoReplyError(self.describe(fault))

    def _watched(self, question: Question) -> Reply:
        """A slow model gets the whole time-out, but only while its server shows signs of life."""
        call = in_background(self._patiently, question)
        asked = heard = time.monotonic()
        while not wait([call], timeout=0.2).done:
            if self._closed.is_set():
                raise RegradeError("The grader was closed.")
            if time.monotonic() - asked > _HEARTBEAT_SECONDS:
                heard = time.monotonic() if self._is_alive() else heard
                asked = time.monotonic()
            if asked - heard > _SILENT_SECONDS and not call.done():
                raise RegradeError(f"The server at {self.address} stopped answering. Restart it. {RESUME}")
        return call.result()

    def _is_alive(self) -> bool:
        try:
            self.ping()
        except (StatusError, httpx.RequestError) as fault:
            return isinstance(fault, StatusError)
        return True

    def _patiently(self, question: Question) -> Reply:
        retrying = tenacity.Retrying(
            retry=self._worth_retrying,
            wait=tenacity.wait_exponential(multiplier=0.1, max=3),
            stop=tenacity.stop_when_event_set(self._closed),
            reraise=True,
        )
        try:
            reply = retrying(self.send, question)
        except httpx.ReadTimeout:
            raise
        except (httpx.RequestError, StatusError) as fault:
            if isinstance(fault, StatusError) and fault.status not in _BUSY:
                raise
            raise RegradeError(f"{self.stopped_by(fault)} {RESUME}") from None
        if question.prompt != TRIVIAL_PROMPT:
            self._faults_in_a_row = 0
        return reply

    def _worth_retrying(self, state: tenacity.RetryCallState) -> bool:
        fault = state.outcome and state.outcome.exception()
        if isinstance(fault, StatusError):
            if fault.status in _BUSY:
                return state.idle_for < min(self.timeout, _BUSY_SECONDS)
            return fault.status >= 500 and state.attempt_number < _TRIES_AFTER_AN_ERROR
        is_down = isinstance(fault, httpx.RequestError) and not isinstance(fault, httpx.ReadTimeout)
        return is_down and state.idle_for < self.quick_timeout

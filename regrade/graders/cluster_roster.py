"""Deciding which of a cluster's workers may grade. Dask places the calls among them."""

from __future__ import annotations

import pickle
import time
import uuid
from collections.abc import Callable
from concurrent.futures import CancelledError
from functools import partial
from typing import Any

from regrade.console import notice
from regrade.errors import RESUME, RegradeError
from regrade.graders.base import GraderOptions
from regrade.graders.cluster_worker import Description, open_here
from regrade.graders.server import QUICK_SECONDS

POLL_SECONDS = 0.25


class Roster:
    """Which workers hold the run's grader, as they come and go."""

    def __init__(
        self, client: Any, address: str, spec: str, options: GraderOptions, rubric: str | None
    ) -> None:
        self.client, self.address, self.job = client, address, uuid.uuid4().hex
        self.patience = min(options.timeout, QUICK_SECONDS)
        self.agreed: Description | None = None
        self.places: dict[str, int] = {}
        """Calls that each vetted worker takes at once. Replaced, never changed, so threads may read it."""
        self.faults: dict[str, str] = {}
        self.openings: dict[str, Any] = {}
        self._timeout = options.timeout
        self._order = (self.job, spec, options, rubric)
        self._ready: dict[str, Description] = {}
        self._staffed = time.monotonic()

    def agree(self) -> Description:
        """The grader that the workers hold. One that is slow to open it counts as joining late."""
        started, told = time.monotonic(), False
        while (opening := self.refresh()) or not self._ready:
            if time.monotonic() - started > self.patience:
                if self._ready:
                    break
                if opening and not told:
                    notice("Waiting for the workers, which may be busy or downloading the model.")
                    told = True
            time.sleep(POLL_SECONDS / 5)
        kinds = list({held.identity: held for held in self._ready.values()}.values())
        if len(kinds) > 1:
            lines = (
                f"  {worker} ({held.host}): {held.apart_from(kinds[held.identity == kinds[0].identity])}\n"
                for worker, held in self._ready.items()
            )
            raise RegradeError(
                f"The workers do not hold the same {kinds[0].spec}:\n{''.join(lines)}"
                "Nothing was graded. Give all one version of the model and of regrade, or stop the odd ones."
            )
        self.agreed = kinds[0]
        self.refresh()
        return self.agreed

    def refresh(self) -> bool:
        """Look at the cluster again. True while a worker is still opening the grader."""
        try:
            threads = self.client.nthreads(callback_timeout=2 * self.patience)
        except (OSError, RuntimeError, CancelledError):
            raise self.scheduler_lost() from None
        for worker in set(self.openings) - set(threads):
            if worker in self.places:
                notice(f"The worker {worker} is gone. Its calls go to the others.")
            self.forget(worker)
        for worker in threads:
            self._vet(worker)
        usable = {worker: held for worker, held in self._ready.items() if worker not in self.faults}
        if self.agreed:
            self.places = {worker: min(threads[worker], held.concurrency) for worker, held in usable.items()}
        opening = bool(set(threads) - set(self._ready) - set(self.faults))
        if usable:
            self._staffed = time.monotonic()
        else:
            self._require_hope(opening)
        return opening

    def submit(self, work: Callable[..., object], *arguments: object, workers: list[str]) -> Any:
        if self.client.status != "running":
            raise self.scheduler_lost()
        # Unpacked inside the task, since Dask's own unpacking kills a worker that cannot import regrade.
        packed = pickle.dumps(partial(work, *arguments))
        key = f"regrade-{uuid.uuid4()}"
        return self.client.submit(lambda: pickle.loads(packed)(), key=key, workers=workers)

    def forget(self, worker: str) -> None:
        for known in (self.openings, self._ready, self.faults):
            known.pop(worker, None)
        self.places = {other: calls for other, calls in self.places.items() if other != worker}

    def leave_out(self, worker: str, fault: str) -> None:
        if worker not in self.faults:
            self.faults[worker] = fault.removesuffix(RESUME).strip()
            self.places = {other: calls for other, calls in self.places.items() if other != worker}
            notice(f"The worker {worker} is left out: {self.faults[worker]}")

    def scheduler_lost(self) -> RegradeError:
        return RegradeError(f"The Dask scheduler at {self.address} stopped answering. Restart it. {RESUME}")

    def _vet(self, worker: str) -> None:
        if worker not in self.openings:
            self.openings[worker] = self.submit(open_here, *self._order, workers=[worker])
        if worker not in self._ready and worker not in self.faults and self.openings[worker].done():
            self._hear_from(worker)
        if self.agreed and (held := self._ready.get(worker)) and held.identity != self.agreed.identity:
            theirs, ours = held.apart_from(self.agreed), self.agreed.apart_from(held)
            self.leave_out(worker, f"It has {theirs}, where this run has {ours}.")

    def _hear_from(self, worker: str) -> None:
        try:
            held = self.openings[worker].result(self.patience)
        except (TimeoutError, CancelledError):
            self.forget(worker)
            return
        except Exception as error:  # noqa: BLE001 (whatever another installation raised)
            held = f"{error!r:.200}. Install this version of regrade on every worker."
        if isinstance(held, str):
            self.leave_out(worker, held)
        else:
            self._ready[worker] = held

    def _require_hope(self, opening: bool) -> None:
        waited = time.monotonic() - self._staffed
        if opening and waited > max(self._timeout, QUICK_SECONDS):
            cause = "None opened the grader in time. See their logs, or raise --timeout."
        elif not opening and self.faults and (waited > self.patience or not self.agreed):
            cause = f"The last that was left out: {next(reversed(self.faults.values()))}"
        elif not opening and waited > self.patience:
            cause = f"None is connected. Start some with `dask worker {self.address}`."
        else:
            return
        raise RegradeError(
            f"No worker of {self.address} can grade. {cause} {RESUME * bool(self.agreed)}".strip()
        )

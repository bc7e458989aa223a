"""Running one function over a stream of batches, with only a few in memory at a time.

The helper process imports this module, so it stays clear of pandas.
"""

from __future__ import annotations

import os
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from functools import partial
from itertools import chain, islice
from typing import TypeVar

from regrade.errors import RESUME, RegradeError

Item = TypeVar("Item")
Tag = TypeVar("Tag")
Result = TypeVar("Result")

_MIN_JOBS_FOR_HELPER = 4
# Enough to keep this process busy while the helper starts.
_MAX_JOBS_QUEUED = 12


def batched(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


def in_background(work: Callable[[Item], Result], item: Item) -> Future[Result]:
    """Run in a daemon thread. A thread pool would keep an interrupted program waiting for a slow reply."""
    future: Future[Result] = Future()

    def run() -> None:
        try:
            future.set_result(work(item))
        except Exception as error:  # noqa: BLE001 (raised again by `result`)
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def in_threads(
    work: Callable[[Item], Result], jobs: Iterable[tuple[Tag, Item]], threads: int
) -> Iterator[tuple[Tag, Result]]:
    """Each job's tag and result, as they finish."""
    if threads == 1:
        return ((tag, work(item)) for tag, item in jobs)
    return _as_finished(partial(in_background, work), jobs, threads)


def in_helper_process(
    work: Callable[[Item], Result], jobs: Iterable[tuple[Tag, Item]]
) -> Iterator[tuple[Tag, Result]]:
    """Each job's tag and result, worked out while this process prepares the next jobs.

    With few jobs, or one core, the work is done here.
    """
    remaining = iter(jobs)
    first = list(islice(remaining, _MIN_JOBS_FOR_HELPER))
    if len(first) < _MIN_JOBS_FOR_HELPER or (os.cpu_count() or 1) == 1:
        yield from in_threads(work, chain(first, remaining), 1)
        return
    # Unlike the standard pool, loky needs no `if __name__ == "__main__"` in a user's script.
    from loky import ProcessPoolExecutor

    pool = ProcessPoolExecutor(1, initializer=_exit_with_parent, initargs=(os.getpid(),))
    try:
        yield from _as_finished(partial(pool.submit, work), chain(first, remaining), _MAX_JOBS_QUEUED)
    except BrokenExecutor:
        raise RegradeError(f"A helper process was killed, perhaps for lack of memory. {RESUME}") from None
    finally:
        pool.shutdown(wait=False)


def _exit_with_parent(parent: int) -> None:
    """Exit if the main process is killed. A helper that is blocked on a pipe would not notice."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The main process reports Ctrl-C.
    threading.Thread(target=watch, daemon=True).start()


def _as_finished(
    submit: Callable[[Item], Future[Result]], jobs: Iterable[tuple[Tag, Item]], in_flight: int
) -> Iterator[tuple[Tag, Result]]:
    pending: dict[Future[Result], Tag] = {}

    def finished() -> Iterator[tuple[Tag, Result]]:
        done, _ = wait(pending, return_when=FIRST_COMPLETED)
        # Results come before any error is raised, so that the caller can still save them.
        for future in sorted(done, key=lambda future: future.exception() is not None):
            yield pending.pop(future), future.result()

    for tag, item in jobs:
        pending[submit(item)] = tag
        if len(pending) >= in_flight:
            yield from finished()
    while pending:
        yield from finished()

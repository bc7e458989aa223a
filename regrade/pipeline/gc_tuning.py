"""Running the garbage collector less often."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def less_frequent_gc() -> Iterator[None]:
    """Batches are many small objects with no cycles. Searching them would take a tenth of a keyword run."""
    thresholds = gc.get_threshold()
    gc.set_threshold(100_000)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)

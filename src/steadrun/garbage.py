"""Python's garbage collector, kept from walking the same objects again and again."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

ALLOCATIONS_BETWEEN_PASSES = 20_000


def spare_the_collector() -> None:
    """For a process that is ours alone. Walking its modules would take a tenth of its time."""
    gc.freeze()
    gc.set_threshold(ALLOCATIONS_BETWEEN_PASSES)


@contextmanager
def collector_paused() -> Iterator[None]:
    """For work that makes many objects and no garbage, such as loading a long log."""
    if not gc.isenabled():  # Whoever switched it off, perhaps another thread, switches it on.
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()

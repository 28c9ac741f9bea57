"""Python's garbage collector, set for a process that is ours alone."""

import gc

ALLOCATIONS_BETWEEN_PASSES = 20_000


def spare_the_collector() -> None:
    """By default it walks every imported module again and again, a tenth of an actor's time."""
    gc.freeze()
    gc.set_threshold(ALLOCATIONS_BETWEEN_PASSES)

"""The runs that are being looked at, kept folded so that a live page reads only what is new."""

import threading
from collections import OrderedDict
from functools import reduce

from steadrun.events.base import Record
from steadrun.events.store import Store
from steadrun.garbage import collector_paused
from steadrun.projections.runs import read_run
from steadrun.projections.state import RunState, evolve, fold

REMEMBERED_RUNS = 8


class Logs:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._folded: OrderedDict[str, tuple[list[Record], RunState]] = OrderedDict()

    def of(self, store: Store, run_id: str) -> tuple[list[Record], RunState]:
        with self._lock:
            known = self._folded.pop(key := store.scoped(run_id), None)
        # Erasing rewrites a log in place, and its first record with it.
        if known and store.read(known[1].stream, limit=1) == known[0][:1]:
            new = store.read(known[1].stream, known[1].seq)
            known = [*known[0], *new], reduce(evolve, new, known[1])
        else:
            with collector_paused():
                known = (records := read_run(store, run_id)), fold(records)
        with self._lock:
            self._folded[key] = known
            while len(self._folded) > REMEMBERED_RUNS:
                self._folded.popitem(last=False)
        return known

"""Tells the tasks of one event loop when their streams grow. One poll serves them all."""

import asyncio
import logging
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from functools import partial
from itertools import accumulate, chain
from typing import Any, TypeVar

from steadrun.errors import StoreError
from steadrun.events.store import Appended, Store
from steadrun.events.tree import CHILD_MARK
from steadrun.tenancy import scoped

T = TypeVar("T")

POLL_SECONDS = 0.05
POLLS_PER_THREAD = 20
EVERY_STREAM = ""

Listener = Callable[[Appended | None], None]
"""Gets None if the store may have gone back in time, and any stream may have changed."""

log = logging.getLogger(__name__)


class _OwnThread(Executor):
    """It takes no place in the loop's pool, and holds up no exit."""

    def submit(self, work: Callable[..., T], /, *_: Any, **__: Any) -> Future[T]:
        def run() -> None:
            try:
                future.set_result(work())
            except Exception as error:
                future.set_exception(error)

        future = Future[T]()
        future.set_running_or_notify_cancel()
        threading.Thread(target=run, name="steadrun-watcher", daemon=True).start()
        return future


class Watcher:
    def __init__(self, store: Store, kinds: Sequence[str] = ()) -> None:
        self._store = store
        self._kinds = kinds
        self._listeners: defaultdict[str, list[Listener]] = defaultdict(list)
        self._polling: asyncio.Task[None] | None = None

    @contextmanager
    def watching(
        self, stream: str, listener: Listener, with_children: bool = False
    ) -> Iterator[None]:
        """Enter before reading the stream, and no event falls between the read and the watch.

        The stream is named by its key, since one watcher serves every tenant.
        """
        stream += CHILD_MARK * with_children
        if self._polling is None:
            self._polling = asyncio.create_task(self._poll(self._store.position()))
        self._listeners[stream].append(listener)
        try:
            yield
        finally:
            self._listeners[stream].remove(listener)
            if not self._listeners[stream]:
                del self._listeners[stream]
            if not self._listeners:
                self._polling.cancel()
                self._polling = None

    async def _poll(self, position: int) -> None:
        reconnections, loop = self._store.reconnections, asyncio.get_running_loop()
        while True:
            try:
                waiting = partial(self._next, position, reconnections, asyncio.current_task())
                newest, changes = await loop.run_in_executor(_OwnThread(), waiting)
            except StoreError as error:
                log.info("cannot watch the store just now: %s", error)
                continue
            if newest < position or reconnections != self._store.reconnections:
                reconnections = self._store.reconnections
                for listener in chain(*self._listeners.values()):
                    listener(None)
            position = newest
            for change in changes:
                key = scoped(change.tenant, change.stream)
                trees = accumulate(part + CHILD_MARK for part in key.split(CHILD_MARK))
                for watched in (key, *trees, EVERY_STREAM):
                    for listener in self._listeners.get(watched, ()):
                        listener(change)

    def _next(
        self, position: int, reconnections: int, poller: object
    ) -> tuple[int, list[Appended]]:
        """Polls on one thread, since waking the loop would cost more than the poll does."""
        store = self._store
        for left in reversed(range(POLLS_PER_THREAD)):
            time.sleep(POLL_SECONDS)
            if self._polling is not poller:
                break
            if left and store.is_surely_quiet():
                continue
            if (newest := store.position()) != position or store.reconnections != reconnections:
                return newest, list(store.changes(position, newest, self._kinds))
        return position, []

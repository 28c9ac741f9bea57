"""Tells the tasks of one event loop when their streams grow. One poll serves them all."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate, chain

from steadrun.errors import StoreError
from steadrun.events.store import Appended, Store
from steadrun.events.tree import CHILD_MARK

POLL_SECONDS = 0.05
EVERY_STREAM = ""

Listener = Callable[[Appended | None], None]
"""Gets None if the store may have gone back in time, and any stream may have changed."""

log = logging.getLogger(__name__)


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
        """Enter before reading the stream, and no event falls between the read and the watch."""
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
        reconnections = self._store.reconnections
        while True:
            await asyncio.sleep(POLL_SECONDS)
            try:
                newest, changes = await asyncio.to_thread(self._since, position)
            except StoreError as error:
                log.info("cannot watch the store just now: %s", error)
                continue
            if newest < position or reconnections != self._store.reconnections:
                reconnections = self._store.reconnections
                for listener in chain(*self._listeners.values()):
                    listener(None)
            position = newest
            for change in changes:
                trees = accumulate(part + CHILD_MARK for part in change.stream.split(CHILD_MARK))
                for watched in (change.stream, *trees, EVERY_STREAM):
                    for listener in self._listeners.get(watched, ()):
                        listener(change)

    def _since(self, position: int) -> tuple[int, list[Appended]]:
        newest = self._store.position()
        return newest, list(self._store.changes(position, newest, self._kinds))

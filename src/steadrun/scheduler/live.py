"""Replies as they are being written, for readers in this process and in others.

None of it is truth: the whole reply follows in the log. Text goes through the store only while a
reader elsewhere asks for it.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from steadrun.errors import StoreError
from steadrun.events.store import UNSET, Conflict, Store
from steadrun.events.tree import root_of

RELAY_SECONDS = 0.04
WISH_SECONDS = 10
"""How long a reader's wish holds, unless it is renewed."""
KEYS_PER_QUERY = 500

_NAME = "live_text"
_TABLES = (
    "CREATE TABLE live_readers (root TEXT PRIMARY KEY, lapses DOUBLE PRECISION NOT NULL)",
    "CREATE TABLE live_text (run_id TEXT PRIMARY KEY, root TEXT NOT NULL, seq BIGINT NOT NULL, "
    "said TEXT NOT NULL)",
    "CREATE INDEX live_text_by_root ON live_text (root)",
)
_WISH = (
    "INSERT INTO live_readers VALUES (?, ?) "
    "ON CONFLICT (root) DO UPDATE SET lapses = excluded.lapses"
)
_SAY = (
    "INSERT INTO live_text VALUES (?, ?, ?, ?) "
    "ON CONFLICT (run_id) DO UPDATE SET seq = excluded.seq, said = excluded.said"
)

Reply = tuple[int, str]
"""The `seq` of the request, and the text so far."""


class LiveText:
    """Runs and their roots go by their keys."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._ours: dict[str, Reply] = {}
        self._theirs: dict[str, Reply] = {}
        self._published: dict[str, Reply] = {}
        self._readers: defaultdict[str, set[asyncio.Event]] = defaultdict(set)
        self._wished_at: dict[str, float] = {}
        self.driven: set[str] = set()
        """The trees whose runs this process hosts."""
        self._relaying: asyncio.Task[None] | None = None
        self._has_tables = False

    def of(self, key: str) -> Reply:
        return self._ours.get(key) or self._theirs.get(key, (0, ""))

    def wrote(self, key: str, seq: int, offset: int, text: str) -> None:
        self._ours[key] = seq, self._ours.get(key, (0, ""))[1][:offset] + text
        self._tell(root_of(key))
        self._relay()

    def forget(self, key: str) -> None:
        self._ours.pop(key, None)

    @contextmanager
    def reading(self, root: str, changed: asyncio.Event) -> Iterator[None]:
        self._readers[root].add(changed)
        self._relay()
        try:
            yield
        finally:
            self._readers[root].remove(changed)
            if not self._readers[root]:
                del self._readers[root]

    def close(self) -> None:
        if self._relaying:
            self._relaying.cancel()

    def _tell(self, root: str) -> None:
        for changed in self._readers.get(root, ()):
            changed.set()

    def _relay(self) -> None:
        self._relaying = self._relaying or asyncio.create_task(self._keep_relaying())

    async def _keep_relaying(self) -> None:
        try:
            while self._ours or self._published or self._readers:
                await asyncio.sleep(RELAY_SECONDS)
                wanted = [root for root in self._readers if root not in self.driven]
                with suppress(StoreError):
                    if self._ours != self._published:
                        await asyncio.to_thread(self._publish, dict(self._ours))
                    theirs = await asyncio.to_thread(self._fetch, wanted) if wanted else {}
                    news = [key for key, reply in theirs.items() if self._theirs.get(key) != reply]
                    self._theirs = theirs
                    for key in news:
                        self._tell(root_of(key))
        finally:
            self._relaying, self._theirs = None, {}

    def _publish(self, replies: dict[str, Reply]) -> None:
        store = self._store
        self._has_tables = self._has_tables or store.checkpoint(_NAME) is not None
        if not self._has_tables:
            return
        sql = "SELECT root FROM live_readers WHERE lapses > ?"
        wished = {root for (root,) in store.query(sql, [time.time()])}
        for key in self._published.keys() - replies.keys():
            store.note("DELETE FROM live_text WHERE run_id = ?", [key])
            del self._published[key]
        for key, reply in replies.items():
            if root_of(key) in wished and self._published.get(key) != reply:
                store.note(_SAY, [key, root_of(key), *reply])
                self._published[key] = reply

    def _fetch(self, roots: list[str]) -> dict[str, Reply]:
        store, now, found = self._store, time.time(), dict[str, Reply]()
        if not self._has_tables and store.checkpoint(_NAME) is None:
            with suppress(Conflict):
                store.project(_NAME, UNSET, 0, [(sql, ()) for sql in _TABLES])
        self._has_tables = True
        self._wished_at = {root: self._wished_at.get(root, 0) for root in roots}
        if stale := [root for root, at in self._wished_at.items() if now - at > WISH_SECONDS / 2]:
            for root in stale:
                store.note(_WISH, [root, now + WISH_SECONDS])
                self._wished_at[root] = now
            # With what a killed process has left behind.
            store.note("DELETE FROM live_readers WHERE lapses < ?", [now])
            store.note(
                "DELETE FROM live_text WHERE root NOT IN (SELECT root FROM live_readers)", []
            )
        for start in range(0, len(roots), KEYS_PER_QUERY):
            some = roots[start : start + KEYS_PER_QUERY]
            marks = ",".join("?" * len(some))
            sql = f"SELECT run_id, seq, said FROM live_text WHERE root IN ({marks})"
            found |= {key: (seq, said) for key, seq, said in store.query(sql, some)}
        return found


def drop_live_text(store: Store, run_ids: list[str]) -> None:
    """For erasing, since a killed process may have left some."""
    if store.checkpoint(_NAME) is not None:
        left = {key for (key,) in store.query("SELECT run_id FROM live_text")}
        for key in left.intersection(map(store.scoped, run_ids)):
            store.note("DELETE FROM live_text WHERE run_id = ?", [key])

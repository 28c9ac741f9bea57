"""Exporting each stretch of the log once, however many processes follow it.

They take turns, and the checkpoint moves only after the collector has the spans. So what a killed
process had not sent is sent by the next, and at worst its last batch arrives twice, with equal ids.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Protocol

from steadrun.events.follower import Commit, Follower
from steadrun.events.store import Conflict, Store
from steadrun.projections.telemetry.measures import Measure
from steadrun.projections.telemetry.reading import Reader
from steadrun.projections.telemetry.spans import Span

NAME = "telemetry"
"""It has no number, and no rebuild resets it: what was exported must not be exported again."""
TURNS = "telemetry.turns"

EVENTS_PER_BATCH = 1000
EVENTS_PER_BATCH_WITH_CONTENT = 200


class Undelivered(Exception):
    """The collector did not take the spans."""


class Sink(Protocol):
    def send(self, spans: list[Span]) -> None: ...

    def record(self, measures: list[Measure]) -> None: ...


class Exporter:
    def __init__(self, store: Store, sink: Sink, content: bool) -> None:
        self._store, self._sink, self._reader = store, sink, Reader(store, content)
        batch = EVENTS_PER_BATCH_WITH_CONTENT if content else EVENTS_PER_BATCH
        table = "CREATE TABLE IF NOT EXISTS telemetry_turn (owner TEXT NOT NULL)", ()
        self._follower = Follower(NAME, self._export, lambda: [table], batch, skips_history=True)
        self._follower.set_up(store)
        self._lease = store.lease()

    def catch_up(self) -> bool:
        """Return False if another process is exporting just now."""
        if self._follower.set_up(self._store) >= self._store.position():
            return True
        if not self._take_turn():
            return False
        try:
            self._follower.catch_up(self._store)
        finally:
            # Also after a failure, since another process may reach the collector.
            self._end_turn()
        return True

    def close(self) -> None:
        self._lease.release()

    def _export(self, _: Store, start: int, end: int) -> Iterator[Commit]:
        batch = self._reader.stretch(start, end)
        self._sink.send(batch.spans)
        yield end, []
        self._sink.record(batch.measures)

    def _take_turn(self) -> bool:
        me, turn = self._lease.owner, self._store.checkpoint(TURNS) or 0
        for (owner,) in self._store.query("SELECT owner FROM telemetry_turn"):
            if owner != me and self._store.is_alive(owner):
                return False
        mine = [("DELETE FROM telemetry_turn", []), ("INSERT INTO telemetry_turn VALUES (?)", [me])]
        try:
            self._store.project(TURNS, turn, turn + 1, mine)
        except Conflict:
            return False
        return True

    def _end_turn(self) -> None:
        turn = self._store.checkpoint(TURNS) or 0
        with suppress(Conflict):
            leave = "DELETE FROM telemetry_turn WHERE owner = ?", [self._lease.owner]
            self._store.project(TURNS, turn, turn + 1, [leave])

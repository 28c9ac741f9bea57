"""Following a run and its children: their events, and between them the run's own text."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import suppress
from typing import Any

from steadrun.actors.failover import caught_up
from steadrun.events import run, tree
from steadrun.events.base import Record
from steadrun.events.store import Appended, Store
from steadrun.events.watcher import Watcher
from steadrun.projections.children import unfinished
from steadrun.projections.result import Result, result_of
from steadrun.projections.runs import load_run
from steadrun.projections.state import RunState
from steadrun.scheduler.dispatcher import Dispatcher
from steadrun.scheduler.text import TextCursor, TextDelta

Places = Mapping[str, int]
"""For each run of a tree, the last `seq` that is old news."""


def places_now(store: Store, state: RunState) -> dict[str, int]:
    places = {state.run_id: state.seq}
    for child in unfinished(state.children):
        places |= places_now(store, load_run(store, child.run_id))
    return places


class Updates:
    def __init__(self, store: Store, dispatcher: Dispatcher, milestones: Watcher) -> None:
        """`milestones` leaves out the events within a step, which cannot bring a run to rest."""
        self._dispatcher, self._milestones = dispatcher, milestones
        self._watcher = Watcher(store)

    async def of(
        self, store: Store, run_id: str, after: Places, until: asyncio.Future[Any]
    ) -> AsyncGenerator[Record | TextDelta]:
        places, stirred, changed = dict(after), dict.fromkeys(after), asyncio.Event()
        cursor, readers, key = TextCursor(0), self._dispatcher.readers, store.scoped(run_id)

        def notice(change: Appended | None) -> None:
            stirred.update(dict.fromkeys([change.stream.partition(":")[2]] if change else places))
            changed.set()

        readers[key].add(changed)
        until.add_done_callback(lambda _: changed.set())
        try:
            with self._watcher.watching(
                store.scoped(run.run_stream(run_id)), notice, with_children=True
            ):
                while True:
                    changed.clear()
                    finished, due = until.done(), list(stirred)
                    stirred.clear()
                    async for record in self._read(
                        store, list(places) if finished else due, places
                    ):
                        match record.event if record.run_id == run_id else None:
                            case run.ModelRequested(purpose=purpose):
                                cursor = TextCursor(
                                    record.seq if purpose in ("round", "summary") else -1
                                )
                            case run.ModelReplied(message=message) if cursor.seq >= 0:
                                for delta in cursor.advance(message.text, whole=True):
                                    yield delta
                        yield record
                    if finished:
                        return
                    seq, text = self._dispatcher.replies.get(key, (None, ""))
                    for delta in cursor.advance(text if seq == cursor.seq else "", whole=False):
                        yield delta
                    await changed.wait()
        finally:
            with suppress(KeyError):
                readers[key].remove(changed)
            if not readers[key]:
                del readers[key]

    async def rested(self, store: Store, state: RunState, to_the_end: bool) -> Result:
        """Wait until the run has ended or, unless `to_the_end`, waits for a person."""
        changed = asyncio.Event()
        with self._milestones.watching(
            store.scoped(state.stream), lambda _: changed.set(), with_children=True
        ):
            while True:
                changed.clear()
                state = await asyncio.to_thread(caught_up, store, state)
                if state.ending or (state.at_rest and not to_the_end):
                    result = await asyncio.to_thread(result_of, store, state)
                    if state.ending or (result.pending and await self._is_still(store, state)):
                        return result
                await changed.wait()

    async def _is_still(self, store: Store, state: RunState) -> bool:
        """Whether every child is parked, and none has an ending to report."""
        for child in unfinished(state.children):
            below = await asyncio.to_thread(load_run, store, child.run_id)
            if not below.ownership.parked or not await self._is_still(store, below):
                return False
        return True

    async def _read(
        self, store: Store, run_ids: list[str], places: dict[str, int]
    ) -> AsyncIterator[Record]:
        """A child's events come after its start in the parent, and before its end there."""
        for run_id in run_ids:
            if run_id not in places:
                continue
            for record in await asyncio.to_thread(
                store.read, run.run_stream(run_id), places[run_id]
            ):
                places[run_id] = record.seq
                if isinstance(record.event, tree.ChildEnded):
                    async for below in self._read(store, [record.event.run_id], places):
                        yield below
                    places.pop(record.event.run_id, None)
                yield record
                if isinstance(record.event, tree.ChildStarted):
                    places[child := tree.child_id(run_id, record.event.number)] = 0
                    async for below in self._read(store, [child], places):
                        yield below

"""Seeing a run to rest, here or wherever it is alive, and following it meanwhile."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce

from steadrun.actors.draft import signal, wind_up
from steadrun.errors import SetupError
from steadrun.events import run
from steadrun.events.base import Record
from steadrun.events.store import Store
from steadrun.events.watcher import Watcher
from steadrun.projections.result import Result, result_of
from steadrun.projections.runs import is_owned, load_run
from steadrun.projections.state import RunState, evolve
from steadrun.runtime.dispatcher import Dispatcher, Equipment
from steadrun.runtime.hooks import Hook, observe
from steadrun.runtime.text import TextCursor, TextDelta

LIVENESS_POLL_SECONDS = 0.05


@dataclass(frozen=True)
class Errand:
    state: RunState
    equip: Callable[[RunState], Equipment]
    """Called only if the run has to be hosted here."""
    after: int
    """The events up to here are old news to the caller."""
    hooks: Sequence[Hook] = ()
    stream: bool = False


class Engine:
    def __init__(self, store: Store, dispatcher: Dispatcher) -> None:
        self._store, self._dispatcher = store, dispatcher
        self._everything = Watcher(store)
        self._cancels = Watcher(store, [run.CancelRequested.kind])

    async def carry_on(self, errand: Errand) -> Result:
        if not errand.hooks:
            return await self._see_to_rest(errand)
        run_id, resting = errand.state.run_id, asyncio.create_task(self._see_to_rest(errand))
        try:
            records = self._records(run_id, errand.after, resting)
            await observe(self._store, run_id, errand.after, records, errand.hooks)
            await resting
        finally:
            resting.cancel()
            await asyncio.wait([resting])
        return result_of(await asyncio.to_thread(load_run, self._store, run_id))

    async def _see_to_rest(self, errand: Errand) -> Result:
        state, store = errand.state, self._store
        while not state.at_rest:
            if is_owned(store, state):
                await asyncio.sleep(LIVENESS_POLL_SECONDS)
            elif state.halt:
                await asyncio.to_thread(wind_up, store, state)
            elif ending := await self._host(errand, state):
                return ending
            records = await asyncio.to_thread(store.read, state.stream, state.seq)
            state = reduce(evolve, records, state)
        return result_of(state)

    async def _host(self, errand: Errand, state: RunState) -> Result | None:
        run_id, dispatcher = state.run_id, self._dispatcher
        equipment = await asyncio.to_thread(errand.equip, state)
        with self._cancels.watching(state.stream, lambda _: dispatcher.withdraw(run_id)):
            rested = await dispatcher.run(run_id, equipment, errand.stream)
        if isinstance(rested.error, SetupError) and not state.ownership.claims:
            # A run with work behind it stays resumable. One that never began has failed.
            failed = run.HostFailed(message=str(rested.error))
            await asyncio.to_thread(
                signal, self._store, run_id, lambda now: None if now.ownership.claims else failed
            )
        elif rested.error:
            raise rested.error
        return rested.ending

    async def _records(
        self, run_id: str, after: int, until: asyncio.Future[Result]
    ) -> AsyncIterator[Record]:
        async for update in self.updates(run_id, after, until):
            if isinstance(update, Record):
                yield update

    async def updates(
        self, run_id: str, after: int, until: asyncio.Future[Result]
    ) -> AsyncGenerator[Record | TextDelta]:
        """Yield the run's events and, between them, its replies' text."""
        stream, changed, cursor = run.run_stream(run_id), asyncio.Event(), TextCursor(after)
        readers = self._dispatcher.readers
        readers[run_id].add(changed)
        until.add_done_callback(lambda _: changed.set())
        try:
            with self._everything.watching(stream, lambda _: changed.set()):
                while True:
                    changed.clear()
                    finished = until.done()
                    for record in await asyncio.to_thread(self._store.read, stream, after):
                        after = record.seq
                        if isinstance(record.event, run.ModelRequested):
                            cursor = TextCursor(record.seq)
                        elif isinstance(record.event, run.ModelReplied):
                            for delta in cursor.advance(record.event.message.text, whole=True):
                                yield delta
                        yield record
                    if finished:
                        return
                    seq, text = self._dispatcher.replies.get(run_id, (None, ""))
                    for delta in cursor.advance(text if seq == cursor.seq else "", whole=False):
                        yield delta
                    await changed.wait()
        finally:
            with suppress(KeyError):
                readers[run_id].remove(changed)
            if not readers[run_id]:
                del readers[run_id]

"""Seeing a run and its children to rest, here or wherever they are alive.

Nothing here is remembered: what to wake is worked out from the logs, so any resumer can take over.
"""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from steadrun.actors.draft import Draft, signal, without_an_actor
from steadrun.actors.failover import caught_up
from steadrun.errors import Refused, SetupError
from steadrun.events import run, tree
from steadrun.events.base import Record
from steadrun.events.store import Appended, Store
from steadrun.events.watcher import Watcher
from steadrun.kernel.signals import Cancel
from steadrun.projections.children import Child, unfinished
from steadrun.projections.result import Result, result_of
from steadrun.projections.runs import is_owned, load_run
from steadrun.projections.state import RunState
from steadrun.scheduler.dispatcher import Dispatcher, Equipment
from steadrun.scheduler.hooks import HooksByPath, observe
from steadrun.scheduler.updates import Places, Updates

T = TypeVar("T")

LIVENESS_POLL_SECONDS = 0.05

_STIRRING = [event.kind for event in (run.CancelRequested, tree.ChildStarted, tree.ChildStopped)]


@dataclass(frozen=True)
class Errand:
    state: RunState
    equip: Callable[[], Equipment]
    """Called only if a run of the tree has to be hosted here."""
    after: Places
    hooks: HooksByPath
    stream: bool


class Engine:
    def __init__(self, store: Store, dispatcher: Dispatcher) -> None:
        self.store, self.dispatcher = store, dispatcher
        self.watcher = Watcher(store, _STIRRING)
        self.updates = Updates(store, dispatcher)

    async def carry_on(self, errand: Errand) -> Result:
        if not errand.hooks:
            return await self._result(errand)
        run_id, resting = errand.state.run_id, asyncio.create_task(self._result(errand))
        try:
            await observe(self.store, run_id, self._records(errand, resting), errand.hooks)
            await resting
        finally:
            await _end([resting])
        return await asyncio.to_thread(lambda: result_of(self.store, load_run(self.store, run_id)))

    async def _result(self, errand: Errand) -> Result:
        drive = _Drive(self, errand, errand.state)
        while True:
            await drive.to_rest()
            result = drive.ending or await asyncio.to_thread(result_of, self.store, drive.state)
            if result.status not in ("queued", "running"):
                return result
            # Someone decided for a child meanwhile, and may be carrying it on.
            await asyncio.sleep(LIVENESS_POLL_SECONDS)
            await drive.catch_up()

    async def _records(self, errand: Errand, until: asyncio.Future[Any]) -> AsyncIterator[Record]:
        async for update in self.updates.of(errand.state.run_id, errand.after, until):
            if isinstance(update, Record):
                yield update


class _Drive:
    """One run of a tree, until it has ended or all that is left in it waits for a person."""

    def __init__(self, engine: Engine, errand: Errand, state: RunState) -> None:
        self._engine, self._errand, self._store = engine, errand, engine.store
        self.state = state
        self.ending: Result | None = None
        """The top run's result, if its actor reported it. `state` is then left behind."""
        self._stirred = asyncio.Event()
        self._hosting: asyncio.Task[None] | None = None
        self._children: dict[str, asyncio.Task[RunState]] = {}
        self._cancelled: set[str] = set()

    async def to_rest(self) -> None:
        self._children.clear()
        with self._engine.watcher.watching(self.state.stream, self._notice):
            try:
                while not (self.ending or (self.state.ending and not self._hosting)):
                    self._stirred.clear()
                    if not await self._tend_children() and not await self._tend_self():
                        break
            finally:
                await _end([*self._children.values(), *filter(None, [self._hosting])])

    def _notice(self, change: Appended | None) -> None:
        if change is None or change.seq > self.state.seq:
            self._stirred.set()

    async def catch_up(self) -> None:
        self.state = await asyncio.to_thread(caught_up, self._store, self.state)

    async def _commit(self, draft: Draft) -> None:
        if await asyncio.to_thread(draft.commit):
            self.state = draft.state
        else:
            await self.catch_up()

    async def _tend_self(self) -> bool:
        """Make one move, or wait for something to change. Return False if nothing ever will."""
        state, patience = self.state, None
        if self._hosting and self._hosting.done():
            hosting, self._hosting = self._hosting, None
            hosting.result()
        else:
            if self._hosting:
                if state.halt:
                    self._engine.dispatcher.withdraw(state.run_id)
            elif state.at_rest:
                if all(task.done() for task in self._children.values()):
                    return self._stirred.is_set()
            elif is_owned(self._store, state):
                patience = LIVENESS_POLL_SECONDS
            elif draft := without_an_actor(self._store, state):
                await self._commit(draft)
                return True
            else:
                self._hosting = self._watched(asyncio.create_task(self._host(state)))
            with suppress(TimeoutError):
                async with asyncio.timeout(patience):
                    await self._stirred.wait()
        if not self.ending:
            await self.catch_up()
        return True

    async def _tend_children(self) -> bool:
        """Start or cancel each child as the log says, and report those that ended."""
        draft = Draft(self._store, self.state)
        for child in unfinished(self.state.children):
            key, task = child.started.key, self._children.get(child.started.key)
            if task and task.done() and task.result().ending:
                draft.add(_ending_of(child, task.result(), self._store))
                continue
            if (child.stopping or self.state.halt) and key not in self._cancelled:
                self._cancelled.add(key)
                await asyncio.to_thread(signal, self._store, child.run_id, Cancel().event_for)
            if task is None or (task.done() and key in self._cancelled):
                self._children[key] = self._watched(asyncio.create_task(self._drive(child)))
        if draft.records:
            await self._commit(draft)
            running = {child.started.key for child in unfinished(self.state.children)}
            self._children = {key: task for key, task in self._children.items() if key in running}
        return bool(draft.records)

    def _watched(self, task: asyncio.Task[T]) -> asyncio.Task[T]:
        task.add_done_callback(lambda _: self._stirred.set())
        return task

    async def _drive(self, child: Child) -> RunState:
        state = await asyncio.to_thread(load_run, self._store, child.run_id)
        drive = _Drive(self._engine, self._errand, state)
        await drive.to_rest()
        return drive.state

    async def _host(self, state: RunState) -> None:
        errand, is_top = self._errand, state.run_id == self._errand.state.run_id
        equipment = await asyncio.to_thread(errand.equip)
        rested = await self._engine.dispatcher.run(
            state.run_id, equipment, errand.stream and is_top
        )
        if isinstance(rested.error, (SetupError, Refused)) and not state.ownership.claims:
            # A run with work behind it stays resumable. One that never began has failed.
            failed = run.HostFailed(message=str(rested.error))
            await asyncio.to_thread(
                signal,
                self._store,
                state.run_id,
                lambda now: None if now.ownership.claims else failed,
            )
        elif rested.error:
            raise rested.error
        elif is_top:
            self.ending = rested.ending


def _ending_of(child: Child, state: RunState, store: Store) -> tree.ChildEnded:
    assert state.ending is not None
    return tree.ChildEnded(
        key=child.started.key,
        run_id=child.run_id,
        call=child.started.call,
        status=state.ending.status,
        reason=state.ending.reason,
        output=state.ending.output,
        value=state.ending.value,
        usage=result_of(store, state).usage,
        charged=state.ledger.charged,
        unsettled=dict(state.unsettled),
    )


async def _end(tasks: list[asyncio.Task[Any]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)

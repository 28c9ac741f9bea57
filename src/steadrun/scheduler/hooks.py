"""Showing a run tree's events to the hooks of its agents."""

import asyncio
import inspect
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence

from steadrun.actors.draft import signal
from steadrun.errors import explain
from steadrun.events import run
from steadrun.events.base import Record, Signal
from steadrun.events.store import Store
from steadrun.profiles.hooks import Hook, Hooks
from steadrun.projections.children import unfinished
from steadrun.projections.runs import load_run
from steadrun.projections.state import RunState, begin, evolve, fold

HooksByPath = Mapping[tuple[str, ...], Sequence[Hook]]

_MOMENTS = {
    run.ModelRequested: "before_model",
    run.ModelReplied: "after_model",
    run.ModelFailed: "after_model",
    run.ToolStarted: "before_tool",
    run.ToolReturned: "after_tool",
    run.ToolInterrupted: "after_tool",
    run.ContextCompressed: "on_compression",
    run.RunEnded: "on_exit",
}
_FROM_BELOW = ("on_event", "on_waiting")


def unseen_by_hooks(store: Store, state: RunState) -> dict[str, int]:
    """Return where hooks take up each run of a tree: after what its last owner wrote.

    Only the scheduler that drives a tree shows it to hooks, so the signals that came while nobody
    did, and a start that nobody has acted on, are still news.
    """
    written = (record for record in state.trail if not isinstance(record.event, Signal))
    last = next(written)
    places = {state.run_id: last.seq - isinstance(last.event, (run.RunStarted, run.RunForked))}
    for child in unfinished(state.children):
        places |= unseen_by_hooks(store, load_run(store, child.run_id))
    return places


async def observe(
    store: Store, root: str, records: AsyncIterator[Record], hooks: HooksByPath
) -> None:
    """A hook that raises is recorded, once."""
    failed: set[str] = set()
    async for record, before, after in _steps(store, records):
        if isinstance(record.event, run.HookFailed):
            continue
        for observer in _observers(hooks, after, list(_moments(record, before, after))):
            name = getattr(observer, "__qualname__", type(observer).__name__)
            try:
                if inspect.isawaitable(begun := await asyncio.to_thread(observer, record)):
                    # As a task, so that the context variables which it sets end with it.
                    await asyncio.ensure_future(begun)
            except Exception as error:
                if name not in failed:
                    failed.add(name)
                    await _record(store, root, run.HookFailed(hook=name, message=explain(error)))


async def _steps(
    store: Store, records: AsyncIterator[Record]
) -> AsyncIterator[tuple[Record, RunState, RunState]]:
    """A signal to a run with no owner is held back, since the next driver would show it again."""
    states: dict[str, RunState] = {}
    held: dict[str, list[tuple[Record, RunState, RunState]]] = {}
    async for record in records:
        if record.seq == 1:
            before = after = begin(record)
        else:
            before = states.get(record.stream) or fold(
                await asyncio.to_thread(store.read, record.stream, 0, record.seq - 1)
            )
            after = evolve(before, record)
        states[record.stream] = after
        held.setdefault(record.stream, []).append((record, before, after))
        if after.ownership.owner or after.ending or not isinstance(record.event, Signal):
            for step in held.pop(record.stream):
                yield step


async def _record(store: Store, run_id: str, failure: run.HookFailed) -> None:
    await asyncio.to_thread(signal, store, run_id, lambda _: failure)


def _moments(record: Record, before: RunState, after: RunState) -> Iterator[str]:
    event, progress = record.event, after.progress
    yield "on_event"
    if isinstance(event, run.ModelRequested) and event.purpose == "round":
        yield "before_round"
    if moment := "on_waiting" if event.asks else _MOMENTS.get(type(event)):
        yield moment
    replied = isinstance(event, run.ModelReplied) and progress.purpose == "round"
    if (replied or before.calls) and not after.calls:
        yield "after_round"


def _observers(
    hooks: HooksByPath, state: RunState, moments: list[str]
) -> Iterator[Callable[[Record], object]]:
    """An agent's hooks get all the moments of its own run, and a few of the runs below it."""
    lineage = state.setup.started.lineage
    path, spoken = lineage.path if lineage else (), state.setup.path
    for owner, owned in hooks.items():
        is_own = owner in (path, spoken) and (bool(owner) or lineage is None)
        for hook in owned if owner == spoken[: len(owner)] else ():
            if isinstance(hook, Hooks):
                yield from (
                    getattr(hook, name) for name in moments if is_own or name in _FROM_BELOW
                )
            else:
                yield hook

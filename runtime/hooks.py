"""Hooks: a user's code that observes a run's events, and can neither delay nor change the run."""

import asyncio
import inspect
from collections.abc import AsyncIterator, Callable, Iterator, Sequence

from steadrun.actors.draft import signal
from steadrun.errors import explain
from steadrun.events import run
from steadrun.events.base import Record
from steadrun.events.store import Store
from steadrun.projections.runs import read_run
from steadrun.projections.state import RunState, evolve, fold


class Hooks:
    """Override the moments that interest you, with plain or async methods.

    Each is given the record that marks the moment, shortly after it was committed.
    """

    def on_event(self, record: Record) -> object:
        """Every event."""

    def before_round(self, record: Record) -> object:
        """A model call, and the tool calls that it asks for, begin."""

    def after_round(self, record: Record) -> object:
        """The reply and all its tool calls are in."""

    def before_model(self, record: Record) -> object:
        """The model is asked, for a round or for the closing summary."""

    def after_model(self, record: Record) -> object:
        """The model replied, or failed for good."""

    def before_tool(self, record: Record) -> object:
        """A tool starts."""

    def after_tool(self, record: Record) -> object:
        """A tool returned, failed or timed out."""

    def on_waiting(self, record: Record) -> object:
        """A call needs a person: an approval, or a doubt."""

    def on_exit(self, record: Record) -> object:
        """The run ended."""


Hook = Hooks | Callable[[Record], object]

_MOMENTS = {
    run.ModelRequested: "before_model",
    run.ModelReplied: "after_model",
    run.ModelFailed: "after_model",
    run.ToolStarted: "before_tool",
    run.ToolReturned: "after_tool",
    run.ToolInterrupted: "after_tool",
    run.ApprovalRequested: "on_waiting",
    run.CallDoubted: "on_waiting",
    run.RunEnded: "on_exit",
}


async def observe(
    store: Store, run_id: str, after: int, records: AsyncIterator[Record], hooks: Sequence[Hook]
) -> None:
    """Show the hooks each record past `after`. One that raises is recorded, once."""
    earlier = (await asyncio.to_thread(read_run, store, run_id))[: max(after, 1)]
    state, failed = fold(earlier), set()
    async for record in records:
        before, state = state, evolve(state, record) if record.seq > state.seq else state
        if isinstance(record.event, run.HookFailed):
            continue
        for observer in _observers(hooks, list(_moments(record, before, state))):
            name = getattr(observer, "__qualname__", type(observer).__name__)
            try:
                if inspect.isawaitable(begun := await asyncio.to_thread(observer, record)):
                    await begun
            except Exception as error:
                if name not in failed:
                    failed.add(name)
                    await _record(store, run_id, run.HookFailed(hook=name, message=explain(error)))


async def _record(store: Store, run_id: str, failure: run.HookFailed) -> None:
    await asyncio.to_thread(signal, store, run_id, lambda _: failure)


def _moments(record: Record, before: RunState, after: RunState) -> Iterator[str]:
    event = record.event
    yield "on_event"
    if isinstance(event, run.ModelRequested) and event.purpose == "round":
        yield "before_round"
    if moment := _MOMENTS.get(type(event)):
        yield moment
    replied = isinstance(event, run.ModelReplied) and not after.progress.closing
    if (replied or before.calls) and not after.calls:
        yield "after_round"


def _observers(hooks: Sequence[Hook], moments: list[str]) -> Iterator[Callable[[Record], object]]:
    for hook in hooks:
        if isinstance(hook, Hooks):
            yield from (getattr(hook, moment) for moment in moments)
        else:
            yield hook

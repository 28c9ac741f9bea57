"""Pending calls, in a run or below it: where each is, and when it lapses."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial, reduce

from steadrun.actors.draft import signal
from steadrun.errors import Refused
from steadrun.events.run import ApprovalRequested
from steadrun.events.store import Store
from steadrun.events.tree import child_id
from steadrun.kernel import signals
from steadrun.projections.children import unfinished
from steadrun.projections.result import result_of
from steadrun.projections.runs import load_run
from steadrun.projections.state import RunState


def holder_of(store: Store, state: RunState, call: str | None) -> tuple[RunState, str | None]:
    """Return the run that holds the call, and the call's id there."""
    if state.halt or not unfinished(state.children):
        return state, call
    pending = {item.id: item.tool for item in result_of(store, state).pending}
    *numbers, call = signals.choose_pending(state.run_id, pending, call).split(".")
    return load_run(store, reduce(child_id, map(int, numbers), state.run_id)), call


def expiries(store: Store, state: RunState, seconds: float) -> dict[str, datetime]:
    """Return when each pending approval of a tree lapses, by its id in the root's result."""
    waiting = {call.id for call in state.pending if call.phase == "awaiting_approval"}
    found = {
        record.event.call: record.at + timedelta(seconds=seconds)
        for record in (store.read(state.stream) if waiting else ())
        if isinstance(record.event, ApprovalRequested) and record.event.call in waiting
    }
    for child in unfinished(state.children):
        below = expiries(store, load_run(store, child.run_id), seconds)
        found |= {f"{child.started.number}.{call}": at for call, at in below.items()}
    return found


def lapsed(store: Store, state: RunState, seconds: float | None) -> list[str]:
    now = datetime.now(UTC)
    return (
        [call for call, at in expiries(store, state, seconds).items() if at <= now]
        if seconds
        else []
    )


def reject_lapsed(store: Store, state: RunState, seconds: float | None) -> RunState:
    for call in (calls := lapsed(store, state, seconds)):
        with suppress(Refused):  # Someone decided just now.
            holder, own = holder_of(store, state, call)
            signal(store, holder.run_id, partial(signals.expire, call_id=own))
    return load_run(store, state.run_id) if calls else state

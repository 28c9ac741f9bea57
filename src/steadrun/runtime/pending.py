"""Pending calls, in a run or below it: where each is, and when it lapses."""

from contextlib import suppress
from datetime import UTC, datetime
from functools import reduce
from typing import TypeVar

from steadrun.actors.draft import signal
from steadrun.errors import Refused
from steadrun.events.store import Store
from steadrun.events.tree import CHILD_MARK, child_id
from steadrun.kernel import signals
from steadrun.projections.children import unfinished
from steadrun.projections.result import result_of
from steadrun.projections.runs import load_run, read_run
from steadrun.projections.state import RunState, fold

R = TypeVar("R", bound=signals.CallRequest)


def holder_of(store: Store, state: RunState, request: R) -> tuple[RunState, R]:
    """Return the run that holds the call, and the request with the call's id there."""
    if state.halt or not unfinished(state.children):
        return state, request
    pending = {item.id: item.tool for item in result_of(store, state).pending}
    *numbers, call = signals.choose_pending(state.run_id, pending, request.call).split(".")
    holder = load_run(store, reduce(child_id, map(int, numbers), state.run_id))
    return holder, request.model_copy(update={"call": call})


def named(store: Store, run_id: str, request: R) -> R:
    """Return the request with its call's id. One that comes twice must not reach a later call."""
    if request.call is not None:
        return request
    if (state := load_run(store, run_id)).ending:
        return request
    pending = {item.id: item.tool for item in result_of(store, state).pending}
    call = signals.choose_pending(run_id, pending, None)
    if _times_asked(store, state) > 1:
        raise Refused(f"run {run_id} has had other calls pending, so name this one: {call}")
    return request.model_copy(update={"call": call})


def _times_asked(store: Store, state: RunState) -> int:
    own = sum(r.event.waits and not r.inherited for r in state.trail)
    below = (
        c.run_id for c in state.children.values() if c.run_id.startswith(state.run_id + CHILD_MARK)
    )
    return own + sum(_times_asked(store, fold(read_run(store, child))) for child in below)


def has_lapsed(due_at: datetime | None) -> bool:
    return due_at is not None and due_at <= datetime.now(UTC)


def reject_lapsed(store: Store, state: RunState) -> RunState:
    if state.setup.started.approval_seconds is None:
        return state
    for item in result_of(store, state).pending:
        if has_lapsed(item.due_at):
            with suppress(Refused):  # Someone decided just now.
                holder, expiry = holder_of(store, state, signals.Expire(call=item.id))
                signal(store, holder.run_id, expiry.event_for)
    return load_run(store, state.run_id)

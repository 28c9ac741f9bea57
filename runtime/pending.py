"""Finding a pending call, in a run or below it."""

from functools import reduce

from steadrun.events.store import Store
from steadrun.events.tree import child_id
from steadrun.kernel.signals import choose_pending
from steadrun.projections.children import unfinished
from steadrun.projections.result import result_of
from steadrun.projections.runs import load_run
from steadrun.projections.state import RunState


def holder_of(store: Store, state: RunState, call: str | None) -> tuple[RunState, str | None]:
    """Return the run that holds the call, and the call's id there."""
    if state.halt or not unfinished(state.children):
        return state, call
    pending = {item.id: item.tool for item in result_of(store, state).pending}
    *numbers, call = choose_pending(state.run_id, pending, call).split(".")
    return load_run(store, reduce(child_id, map(int, numbers), state.run_id)), call

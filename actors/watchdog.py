"""An actor whose event loop stands still keeps no timer of its own. Its log says what it owes."""

from collections.abc import Iterable, Iterator
from datetime import datetime

from steadrun.actors.draft import Draft
from steadrun.events.base import Outcome
from steadrun.events.run import RunReleased, ToolInterrupted, ToolReturned, ToolStarted
from steadrun.events.store import Store
from steadrun.projections.runs import load_run
from steadrun.projections.state import RunState


def outstays(store: Store, owner: str | None, keys: Iterable[str]) -> bool:
    """Whether any of its runs is past a call's timeout, its deadline or a cancel."""
    now = store.now()
    for state in (load_run(*store.locate(key)) for key in keys):
        if state.is_cancelled and not state.ending and not _is_undoing(state):
            return True
        if state.ownership.owner == owner:
            left, clock = state.spend.seconds_left(state.profile.budget), state.spend.clock
            is_late = left is not None and clock and (now - clock).total_seconds() > left
            if is_late or any(_timeouts(state, now)):
                return True
    return False


def _is_undoing(state: RunState) -> bool:
    """A cancel stops neither an undo, nor a step that is to be undone."""
    running = (call for call in state.calls if call.phase == "running")
    return not state.halt and any(c.undoes or getattr(c.step, "undo", None) for c in running)


def release_for(store: Store, run_id: str, owner: str | None) -> None:
    """Record what an actor that was ended would have. It then counts as no crash."""
    while owner and (state := load_run(store, run_id)).ownership.owner == owner:
        draft = Draft(store, state)
        for outcome in (*_timeouts(state, store.now()), RunReleased()):
            draft.add(outcome)
        draft.commit()


def _timeouts(state: RunState, now: datetime) -> Iterator[Outcome]:
    delay = state.progress.step.delay if state.progress.step else 0
    for call in state.calls:
        spec = call.spec_in(state.profile)
        if call.phase != "running" or spec is None or spec.timeout is None:
            continue
        starts = (r for r in state.trail if isinstance(r.event, ToolStarted))
        began = next(r.at for r in starts if getattr(r.event, "call", None) == call.id)
        if (now - began).total_seconds() <= spec.timeout + delay:
            continue
        if call.effect == "write":
            yield ToolInterrupted(call=call.id)
        else:
            uncertain = call.effect != "read"
            text = f"it timed out after {spec.timeout:g} s, and its process was ended."
            text += " It may have taken effect." * uncertain
            yield ToolReturned(call=call.id, output=text, failure="timeout", uncertain=uncertain)

"""What a run's tree got from the world, in the form that can stand in for the world."""

from collections.abc import Iterator
from datetime import datetime

from pydantic_core import from_json

from steadrun.events import run, tree
from steadrun.events.base import Record
from steadrun.events.checks import MemoryRecalled
from steadrun.events.evaluation import MISSED, RecordedCall, Recording
from steadrun.events.store import Store
from steadrun.events.workflows import SignalReceived
from steadrun.projections.calls import RAN, Call, evolve_calls
from steadrun.projections.runs import load_run
from steadrun.projections.state import RunState, begin, evolve


def tree_of(store: Store, state: RunState) -> Iterator[RunState]:
    yield state
    for child in state.children.values():
        yield from tree_of(store, load_run(store, child.run_id))


def closed_calls(state: RunState) -> Iterator[tuple[Record, Call]]:
    """Yield each call of a model or a workflow, with the event that gave it its result."""
    first, *rest = reversed(list(state.trail))
    then = begin(first)
    for record in rest:
        if subject := getattr(record.event, "call", None):
            still_open = tuple(c for c in then.calls if c.id == subject and c.phase != "done")
            for call in evolve_calls(still_open, record)[:1]:
                if call.phase == "done" and call.task is None:
                    yield record, call
        then = evolve(then, record)


def calls_in(states: list[RunState]) -> list[tuple[Record, Call]]:
    """Within a run they stand as they were asked for, however their results came."""
    places: list[tuple[datetime, tuple[Record, Call]]] = []
    for state in states:
        closed = sorted(closed_calls(state), key=lambda it: (it[1].id[0], int(it[1].id[1:])))
        places += zip(sorted(record.at for record, _ in closed), closed, strict=True)
    return [pair for _, pair in sorted(places, key=lambda it: it[0])]


def arguments_of(call: Call) -> run.Arguments:
    """As they were asked for, before any edit by a person."""
    if call.notice and call.step:
        return getattr(call.step, "arguments", {})
    return from_json(call.source.arguments.strip() or "{}") or {} if call.notice else call.arguments


def recording_of(store: Store, root: RunState) -> Recording:
    states = list(tree_of(store, root))
    recalled = {
        state.profile.name: state.setup.recalled
        for state in reversed(states)
        if any(isinstance(record.event, MemoryRecalled) for record in state.trail)
    }
    events = (record.event for record in reversed(list(root.trail)))
    signals = (
        SignalReceived(name=it.name, payload=it.payload)
        for it in events
        if isinstance(it, SignalReceived)
    )
    calls = tuple(_recorded(call) for record, call in calls_in(states) if _is_news(record, call))
    return Recording(calls=calls, signals=tuple(signals), recalled=recalled)


def _is_news(record: Record, call: Call) -> bool:
    """What the kernel, a policy or another agent said is said afresh."""
    if call.returned and (call.returned.failure == "cancelled" or MISSED in call.returned.facts):
        return False
    return not isinstance(record.event, (run.CallSkipped, run.CallScreened, tree.ChildEnded))


def _recorded(call: Call) -> RecordedCall:
    assert call.result is not None
    returned, text = call.returned, call.result.text.removeprefix(call.notice)
    failure = (returned and returned.failure) or ("permission-denied" if call.denied else "partial")
    text = text.removeprefix("Error: ") if call.result.is_error else text
    return RecordedCall.model_validate(
        {
            "tool": call.tool,
            "arguments": arguments_of(call),
            "output": text if call.step else call.notice + text,
            "failure": failure if call.result.is_error else None,
            "full": returned and returned.full,
            "returned": returned and returned.facts.get(RAN),
            "files": call.files,
            "tools": returned.tools if returned else (),
        }
    )

"""The calls that a run's stop cut short, and that may have changed something all the same."""

from collections.abc import Mapping, Sequence

from steadrun.events import run, tree
from steadrun.events.base import Event
from steadrun.projections.calls import Call
from steadrun.projections.children import Children

Unsettled = Mapping[str, str]
"""Tools, by their calls' ids. In a child, an id begins with that child's number."""

_ATTEMPT = " attempt "
"""In the id of a call that was settled without its result, which then came after all."""
_OUTCOME_UNKNOWN = ("running", "interrupted", "in_doubt")


def evolve_unsettled(
    unsettled: Unsettled, calls: Sequence[Call], children: Children, event: Event
) -> Unsettled:
    """`calls` and `children` are as they were before the event."""
    match event:
        case run.ToolReturned(failure="cancelled") | run.CallSkipped():
            cut_short = {
                call.id: call.tool
                for call in calls
                if call.id == event.call and call.phase in _OUTCOME_UNKNOWN
                if call.effect != "read"
            }
            return {**unsettled, **cut_short}
        case run.ToolReturnedLate(failure=None) if not any(call.awaits(event) for call in calls):
            others = {call: tool for call, tool in unsettled.items() if call != event.call}
            return {**others, f"{event.call}{_ATTEMPT}{event.attempt}": event.tool}
        case tree.ChildEnded():
            number = children[event.key].started.number
            below = {f"{number}.{call}": tool for call, tool in event.unsettled.items()}
            return {**unsettled, **below}
    return unsettled


def warnings_of(unsettled: Unsettled) -> list[str]:
    return [
        f"call {call} ({tool}) did take effect, after it had been settled. If it was run again, "
        "it took effect twice."
        if _ATTEMPT in call
        else f"call {call} ({tool}) was interrupted, and may have taken effect."
        for call, tool in unsettled.items()
    ]

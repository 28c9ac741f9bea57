"""The calls that a run's stop cut short, and that may have changed something all the same."""

from collections.abc import Mapping, Sequence

from steadrun.events import run, tree
from steadrun.events.base import Event
from steadrun.projections.calls import Call
from steadrun.projections.children import Children

Unsettled = Mapping[str, str]
"""Tools, by their calls' ids. In a child, an id begins with that child's number."""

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
        case tree.ChildEnded():
            number = children[event.key].started.number
            below = {f"{number}.{call}": tool for call, tool in event.unsettled.items()}
            return {**unsettled, **below}
    return unsettled


def warnings_of(unsettled: Unsettled) -> list[str]:
    return [
        f"call {call} ({tool}) was interrupted, and may have taken effect."
        for call, tool in unsettled.items()
    ]

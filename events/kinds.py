"""Every stored kind, and the upcasters that bring its old versions up to date."""

from collections.abc import Callable
from typing import Any

from steadrun.events import authored, checks, erasure, flows, knowledge, memory, run, session, tree
from steadrun.events.base import Event, Signal

Upcaster = Callable[[dict[str, Any]], dict[str, Any]]

KINDS: dict[str, type[Event]] = {
    member.kind: member
    for module in (run, authored, flows, knowledge, checks, tree, session, memory, erasure)
    for member in vars(module).values()
    if isinstance(member, type) and issubclass(member, Event) and "kind" in vars(member)
}

UPCASTERS: dict[tuple[str, int], Upcaster] = {
    (run.CallApproved.kind, 1): lambda data: {**data, "notice": data["note"], "note": None},
}
"""Maps (kind, version) to a function from that version's data to the next one's."""

FOREIGN_KINDS = (
    run.RunClaimed.kind,
    *(kind for kind, event in KINDS.items() if issubclass(event, Signal)),
)
"""What may enter a run's stream behind its owner's back."""

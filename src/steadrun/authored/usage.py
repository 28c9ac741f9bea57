"""How a tool has been used, read from the logs of the runs that called it."""

from dataclasses import dataclass, field

from steadrun.events.authored import RevisionCalled
from steadrun.events.base import Record
from steadrun.events.run import ToolReturned
from steadrun.events.store import Store
from steadrun.events.tree import ChildEnded

TARGETS = "targets"
"""A fact of an effect's result: what it reached."""


@dataclass
class Use:
    calls: int = 0
    model_calls: int = 0
    """Those that the tool's code made, and not those of an agent that called it."""
    reached: set[str] = field(default_factory=set)


def use_of(store: Store, name: str) -> Use:
    """The runs of its examples count as uses."""
    use, changes = Use(), store.changes(0, store.position(), [RevisionCalled.kind])
    for stream in {change.stream for change in changes if change.tenant == store.tenant}:
        _add_run(use, name, store.read(stream))
    return use


def _add_run(use: Use, name: str, records: list[Record]) -> None:
    below: tuple[str, ...] = ()
    for record in records:
        match event := record.event:
            case RevisionCalled() if event.tool.lower() == name.lower():
                below = (*below, f"{event.call}-")
                use.calls += not record.inherited
            case _ if record.inherited:
                pass
            case ChildEnded(call=str() as call) if call.startswith(below):
                use.model_calls += event.usage.model_calls
            case ToolReturned() if event.call.startswith(below):
                targets = event.facts.get(TARGETS)
                use.reached.update(map(str, targets) if isinstance(targets, list) else ())

"""A run's children, as its own log knows them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from steadrun.events import tree
from steadrun.events.base import Record


@dataclass(frozen=True, slots=True)
class Child:
    run_id: str
    started: tree.ChildStarted
    stopping: bool = False
    ended: tree.ChildEnded | None = None


Children = Mapping[str, Child]
"""By key, in the order of their starts."""


def evolve_children(children: Children, record: Record) -> Children:
    match event := record.event:
        case tree.ChildStarted():
            return {**children, event.key: Child(tree.child_id(record.run_id, event.number), event)}
        case tree.ChildStopped():
            return {**children, event.key: replace(children[event.key], stopping=True)}
        case tree.ChildEnded():
            # With its own id, since a fork inherits the children of another run.
            ended = replace(children[event.key], run_id=event.run_id, ended=event)
            return {**children, event.key: ended}
    return children


def unfinished(children: Children) -> list[Child]:
    return [child for child in children.values() if child.ended is None]

"""The changes that lead from one draft of a flow to the next, each with a snapshot."""

from collections.abc import Iterator
from typing import Any

from steadrun.events.flows import Change
from steadrun.flows.document import Flow


def whole(action: Any, subject: str, flow: Flow) -> Change:
    return Change(of="graph", action=action, subject=subject, snapshot=flow.as_data())


def changes_between(old: Flow, new: Flow) -> Iterator[Change]:
    nodes, edges = {node.id: node for node in old.nodes}, list(old.edges)

    def change(of: Any, action: Any, subject: object) -> Change:
        now = new.model_copy(update={"nodes": tuple(nodes.values()), "edges": tuple(edges)})
        return Change(of=of, action=action, subject=str(subject), snapshot=now.as_data())

    for edge in (edge for edge in old.edges if edge not in new.edges):
        edges.remove(edge)
        yield change("edge", "removed", edge)
    for name in sorted(nodes.keys() - {node.id for node in new.nodes}):
        del nodes[name]
        yield change("node", "removed", name)
    for node in new.nodes:
        if (before := nodes.get(node.id)) != node:
            nodes[node.id] = node
            yield change("node", "changed" if before else "added", node.id)
    for edge in (edge for edge in new.edges if edge not in old.edges):
        edges.append(edge)
        yield change("edge", "added", edge)

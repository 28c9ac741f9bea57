"""Where each node of a flow stands, worked out from its run's children and calls."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from pydantic import JsonValue

from steadrun.events.failures import FailureKind
from steadrun.events.flows import WAIT_TOOL
from steadrun.events.messages import ToolCall
from steadrun.events.run import Ending
from steadrun.events.strategies import FlowSpec, NodeSpec, Wire
from steadrun.events.tree import Role
from steadrun.kernel.endings import Stop
from steadrun.kernel.strategies import flow_values as values
from steadrun.kernel.strategies.flow_values import Unfit, Values
from steadrun.kernel.strategies.plan_format import as_data
from steadrun.projections.calls import Call
from steadrun.projections.children import Child
from steadrun.projections.context import head_and_tail
from steadrun.projections.state import RunState

REASON_CHARACTERS = 1000


@dataclass(frozen=True)
class Errand:
    """A child that a node needs."""

    key: str
    part: str | None
    prompt: str
    role: Role | None = None


@dataclass
class Survey:
    outputs: dict[str, JsonValue] = field(default_factory=dict)
    failures: dict[str, Stop] = field(default_factory=dict)
    running: dict[str, Child | Call] = field(default_factory=dict)
    errands: list[Errand] = field(default_factory=list)
    calls: list[ToolCall] = field(default_factory=list)
    """These two are ready to start."""
    skipped: set[str] = field(default_factory=set)
    sides: dict[str, bool] = field(default_factory=dict)
    """How each branch's test came out."""
    received: dict[str, JsonValue] = field(default_factory=dict)
    """By node: the prompt that its model was given, or its tool's arguments."""
    items: dict[str, list["Survey"]] = field(default_factory=dict)
    """By for-each node: where the nodes in its loop stand for each item."""

    @property
    def failure(self) -> Stop | None:
        return next(iter(self.failures.values()), None)

    def views(self, flow: FlowSpec) -> dict[str, JsonValue]:
        shown = (node.id for node in flow.nodes if node.action == "view")
        return {name: self.outputs[name] for name in shown if name in self.outputs}

    def fail(
        self, node: NodeSpec, why: str, status: Ending = "error", kind: FailureKind = "partial"
    ) -> None:
        message = f"node {node.id!r} failed: {head_and_tail(why, REASON_CHARACTERS)}"
        self.failures[node.id] = Stop(status, "node_failure", kind, message)


def survey(state: RunState, flow: FlowSpec, inputs: Values, prefix: str = "") -> Survey:
    """`prefix` tells apart the flows that one run tries."""
    found = Survey()
    rounds = (*state.progress.steps.values(), state.calls)
    calls = {call.source.id: call for made in rounds for call in made}
    for node in flow.nodes:
        if node.loop is None:
            _visit(found, found, node, prefix + node.id, state, calls, inputs)
        elif node.loop in found.skipped:
            found.skipped.add(node.id)
        elif (items := found.items.get(node.loop)) is not None:
            for number, item in enumerate(items, 1):
                _visit(item, found, node, f"{prefix}{node.id}={number}", state, calls, inputs)
            _gather(found, node, items)
    return found


def _gather(found: Survey, node: NodeSpec, items: list[Survey]) -> None:
    """Seen from outside its loop, a node gives the list of what it gave for each item."""
    name = node.id
    for number, item in enumerate(items, 1):
        found.errands += item.errands
        found.calls += item.calls
        item.errands, item.calls = [], []
        if name in item.running:
            found.running[name] = item.running[name]
        if (stop := item.failures.get(name)) and name not in found.failures:
            found.failures[name] = replace(stop, message=f"item {number}: {stop.message}")
    if received := [item.received[name] for item in items if name in item.received]:
        found.received[name] = received
    if all(name in item.outputs or name in item.skipped for item in items):
        found.outputs[name] = [item.outputs[name] for item in items if name in item.outputs]


def _visit(
    found: Survey,
    whole: Survey,
    node: NodeSpec,
    key: str,
    state: RunState,
    calls: Mapping[str, Call],
    inputs: Values,
) -> None:
    """`found` is an item's survey for a node in a loop, and otherwise the `whole`."""
    arrived: dict[Wire, JsonValue] = {}
    for wire in node.wires:
        holder = found if wire.source in found.outputs or wire.source in found.skipped else whole
        if wire.source in holder.skipped:
            continue
        if wire.source not in holder.outputs:
            return
        if wire.side is None or wire.side == holder.sides[wire.source]:
            arrived[wire] = holder.outputs[wire.source]
    if _is_skipped(node, arrived):
        found.skipped.add(node.id)
        return
    try:
        if key in state.children:
            _read_child(found, node, state.children[key])
        elif key in calls and (node.action == "tool" or not _succeeded(calls[key])):
            _read_call(found, node, calls[key])
        else:
            _begin(found, node, key, arrived, inputs, waited=key in calls)
    except Unfit as problem:
        found.fail(node, str(problem), kind="invalid-input")


def _is_skipped(node: NodeSpec, arrived: Mapping[Wire, JsonValue]) -> bool:
    """A join, and a template's named ports, do without what a branch has cut off."""
    lost = [wire for wire in node.wires if wire not in arrived]
    if any(wire.gates for wire in lost) or (lost and all(wire.gates for wire in arrived)):
        return True
    if node.action in ("generate", "agent"):
        return any(wire.port in values.OWN_PORTS for wire in lost)
    return bool(lost) and node.action != "join"


def _begin(
    found: Survey,
    node: NodeSpec,
    key: str,
    arrived: Mapping[Wire, JsonValue],
    inputs: Values,
    waited: bool,
) -> None:
    ports = {
        wire.port: values.coerced(arrived.get(wire, ""), wire.type, f"its port {wire.port!r}")
        for wire in node.wires
        if not wire.gates and (wire in arrived or node.action != "join")
    }
    config = node.config
    match node.action:
        case "input":
            given = inputs.get(node.id, config.get("input", ""))
            found.outputs[node.id] = values.coerced(given, node.output, "its input")
        case "buffer" if config.get("wait") and not waited:
            waiting = json.dumps({"seconds": config["wait"]})
            found.calls.append(ToolCall(id=key, name=WAIT_TOOL, arguments=waiting))
        case "buffer" | "view" | "collect":
            found.outputs[node.id] = ports["input"]
        case "join":
            texts = (values.as_text(ports[name]) for name in ("first", "second") if name in ports)
            found.outputs[node.id] = values.as_text(config["separator"]).join(texts)
        case "pick":
            found.outputs[node.id] = values.field_of(ports["input"], config["field"])
        case "branch":
            tested = values.field_of(ports["input"], config.get("field"))
            found.sides[node.id] = values.passes(tested, config["test"], config["value"])
            found.outputs[node.id] = ports["input"]
        case "each":
            items = values.items_of(values.field_of(ports["input"], config.get("field")))
            found.items[node.id] = [Survey(outputs={node.id: item}) for item in items]
            found.outputs[node.id] = items
        case "generate":
            found.errands.append(Errand(key, node.target, *values.request_of(config, ports)))
        case "agent":
            prompt, _ = values.request_of(config, ports)
            found.errands.append(Errand(key, node.target, prompt))
        case "tool":
            arguments = json.dumps(config | ports, ensure_ascii=False)
            found.calls.append(ToolCall(id=key, name=str(node.target), arguments=arguments))


def _read_child(found: Survey, node: NodeSpec, child: Child) -> None:
    found.received[node.id] = child.started.prompt
    if (ended := child.ended) is None:
        found.running[node.id] = child
    elif ended.status == "success":
        answer = values.unwrapped(ended.value, child.started.role)
        found.outputs[node.id] = ended.output if ended.value is None else answer
    elif not child.stopping:  # Else the flow stopped it, for another node's failure.
        found.fail(node, ended.output.removeprefix("The run stopped: "), ended.status)


def _succeeded(call: Call) -> bool:
    return call.result is not None and not call.result.is_error


def _read_call(found: Survey, node: NodeSpec, call: Call) -> None:
    found.received[node.id] = dict(call.arguments)
    if call.result is None:
        found.running[node.id] = call
        return
    text = result_of(call)
    if call.result.is_error:
        declined = not call.attempt and call.screening and not call.screening.refusal
        found.fail(node, text.removeprefix("Error: "), "blocked" if declined else "error")
    else:
        found.outputs[node.id] = text if node.output in ("text", "image") else as_data(text)


def result_of(call: Call) -> str:
    """In full, and without what is said to a model about an edit."""
    if call.returned:
        return call.returned.full or call.returned.output
    return call.result.text.removeprefix(call.notice) if call.result else ""

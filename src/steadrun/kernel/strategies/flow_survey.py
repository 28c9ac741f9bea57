"""Where each node of a flow stands, worked out from its run's children and calls."""

import json
from dataclasses import dataclass, field

from pydantic import JsonValue

from steadrun.events.failures import FailureKind
from steadrun.events.flows import WAIT_TOOL
from steadrun.events.messages import ToolCall
from steadrun.events.run import Ending
from steadrun.events.strategies import FlowSpec, NodeSpec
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
        if any(wire.source not in found.outputs for wire in node.wires):
            continue
        key = prefix + node.id
        try:
            if key in state.children:
                _read_child(found, node, state.children[key])
            elif key in calls and (node.action == "tool" or not _succeeded(calls[key])):
                _read_call(found, node, calls[key])
            else:
                _begin(found, node, key, inputs, waited=key in calls)
        except Unfit as problem:
            found.fail(node, str(problem), kind="invalid-input")
    return found


def _begin(found: Survey, node: NodeSpec, key: str, inputs: Values, waited: bool) -> None:
    ports = {
        wire.port: values.coerced(found.outputs[wire.source], wire.type, f"its port {wire.port!r}")
        for wire in node.wires
    }
    config = node.config
    match node.action:
        case "input":
            given = inputs.get(node.id, config.get("input", ""))
            found.outputs[node.id] = values.coerced(given, node.output, "its input")
        case "buffer" if config.get("wait") and not waited:
            waiting = json.dumps({"seconds": config["wait"]})
            found.calls.append(ToolCall(id=key, name=WAIT_TOOL, arguments=waiting))
        case "buffer" | "view":
            found.outputs[node.id] = ports["input"]
        case "join":
            texts = (values.as_text(ports[name]) for name in ("first", "second"))
            found.outputs[node.id] = values.as_text(config["separator"]).join(texts)
        case "generate":
            found.errands.append(Errand(key, node.target, *values.request_of(config, ports)))
        case "agent":
            prompt, _ = values.request_of(config, ports)
            found.errands.append(Errand(key, node.target, prompt))
        case "tool":
            arguments = json.dumps(config | ports, ensure_ascii=False)
            found.calls.append(ToolCall(id=key, name=str(node.target), arguments=arguments))


def _read_child(found: Survey, node: NodeSpec, child: Child) -> None:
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

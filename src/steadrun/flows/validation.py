"""From a document to the spec that the kernel runs, or else to all that is wrong with it."""

from collections.abc import Iterable
from graphlib import CycleError, TopologicalSorter

from pydantic import JsonValue

from steadrun.errors import SetupError
from steadrun.events.base import Value
from steadrun.events.strategies import FlowSpec, NodeSpec, PortType, Wire
from steadrun.flows.blocks import WHEN, Block, Pool, can_connect
from steadrun.flows.config import setting_value
from steadrun.flows.document import Edge, Flow, Node, end_of
from steadrun.kernel.strategies.flow_values import (
    OWN_PORTS,
    Unfit,
    as_text,
    number_in,
    placeholders_in,
)
from steadrun.profiles.documents import nearest, plain_key
from steadrun.providers.endpoints import chosen_model

PROBLEMS_SHOWN = 5
MODEL_PART = "model:"
UNCONFIGURED = ("missing_required_config", "missing_input")
"""The faults that configuring may put right."""


class Problem(Value):
    code: str
    message: str


class InvalidFlow(SetupError):
    def __init__(self, message: str, problems: Iterable[Problem] = ()) -> None:
        super().__init__(message)
        self.problems = list(problems)


def named(given: str, choices: Iterable[str]) -> str | None:
    """Find a name, in whatever letter case it was written."""
    known = list(choices)
    alike = (name for name in known if plain_key(name) == plain_key(given))
    return given if given in known else next(alike, None)


def spec_of(flow: Flow, pool: Pool, source: object = "the flow") -> FlowSpec:
    check = _Check(flow, pool)
    spec = check.spec()
    if problems := check.problems:
        told = [f"{problem.message} [{problem.code}]" for problem in problems[:PROBLEMS_SHOWN]]
        more = [f"and {len(problems) - len(told)} more"] if len(problems) > len(told) else []
        raise InvalidFlow(f"{source}: {'; '.join(told + more)}", problems)
    return spec


class _Check:
    def __init__(self, flow: Flow, pool: Pool) -> None:
        self._flow, self._pool = flow, pool
        self.problems: list[Problem] = []
        self._nodes: dict[str, Node] = {}
        self._blocks: dict[str, Block] = {}
        self._wires: dict[str, dict[str, Wire]] = {}

    def spec(self) -> FlowSpec:
        if not self._flow.nodes:
            self._report("no_nodes", "it has no nodes")
        for node in self._flow.nodes:
            self._add_node(node)
        before = len(self.problems)
        for edge in self._flow.edges:
            self._add_edge(edge)
        # After a faulty edge, a port without one is the same fault over again.
        wired = len(self.problems) == before and len(self._blocks) == len(self._nodes)
        specs = {name: self._node_spec(self._nodes[name], wired) for name in self._blocks}
        return FlowSpec(nodes=self._in_loops(specs[n] for n in self._order() if n in specs))

    def _in_loops(self, ordered: Iterable[NodeSpec]) -> tuple[NodeSpec, ...]:
        gives: dict[str, str | None] = {}
        nodes = []
        for node in ordered:
            loops = sorted(filter(None, {gives.get(wire.source) for wire in node.wires}))
            if len(loops) > 1 or (loops and node.action == "each"):
                self._report("nested_loop", f"{node.id!r} is in two loops: collect one first")
            if node.action == "collect":
                self._check_collect(node, gives)
            loop = loops[0] if loops and node.action != "collect" else None
            gives[node.id] = node.id if node.action == "each" else loop
            nodes.append(node.model_copy(update={"loop": loop}))
        return tuple(nodes)

    def _check_collect(self, node: NodeSpec, loops: dict[str, str | None]) -> None:
        for wire in node.wires:
            if not loops.get(wire.source) and not wire.gates:
                self._report("no_loop", f"{node.id!r} collects from no for-each")
            elif loops.get(wire.source) and (wire.gates or wire.side is not None):
                fault = "cannot follow a loop's branch at once: put a buffer between"
                self._report("no_loop", f"{node.id!r} {fault}")

    def _report(self, code: str, message: str) -> None:
        self.problems.append(Problem(code=code, message=message))

    def _add_node(self, node: Node) -> None:
        if node.id in self._nodes:
            return self._report("duplicate_node", f"two nodes have the id {node.id!r}")
        self._nodes[node.id], self._wires[node.id] = node, {}
        if block := named(node.block, self._pool):
            self._blocks[node.id] = self._pool[block]
            return None
        hint = nearest(node.block, self._pool)
        return self._report("unknown_block", f"node {node.id!r}: no block {node.block!r}: {hint}")

    def _port(self, edge: Edge, text: str, side: str) -> tuple[str, str, PortType] | None:
        given, port = end_of(text)
        if not (node := named(given, self._nodes)):
            hint = nearest(given, self._nodes)
            self._report("unknown_node", f"edge {edge}: there is no node {given!r}: {hint}")
        elif block := self._blocks.get(node):
            ports = self._inputs_of(self._nodes[node]) if side == "input" else block.outputs
            if found := named(port, ports):
                return node, found, ports[found]
            fault = f"has no {side} port {port!r}" if port else f"needs a port, as {node}:PORT"
            self._report("unknown_port", f"edge {edge}: {node!r} {fault}: {nearest(port, ports)}")
        return None

    def _inputs_of(self, node: Node) -> dict[str, PortType]:
        block = self._blocks[node.id]
        ports: dict[str, PortType] = {**block.inputs, WHEN: "any"}
        if block.action not in ("generate", "agent"):
            return ports
        key = named("prompt_template", node.config)
        template = node.config[key] if key else block.config["prompt_template"].default
        names = placeholders_in(as_text(template or "")) - set(OWN_PORTS)
        return ports | dict.fromkeys(sorted(names), "text")

    def _add_edge(self, edge: Edge) -> None:
        start, end = self._port(edge, edge.from_, "output"), self._port(edge, edge.to, "input")
        if not start or not end:
            return
        (source, outlet, gives), (node, port, takes) = start, end
        if not can_connect(gives, takes):
            self._report("type_mismatch", f"edge {edge}: {gives} cannot go into {takes}")
        elif port in self._wires[node]:
            self._report("duplicate_edge", f"{node}:{port} has two edges, and takes one")
        else:
            side = outlet == "then" if self._blocks[source].action == "branch" else None
            wire = Wire(port=port, type=takes, source=source, side=side, gates=port == WHEN)
            self._wires[node][port] = wire

    def _node_spec(self, node: Node, wired: bool) -> NodeSpec:
        block, wires = self._blocks[node.id], self._wires[node.id]
        config = self._config(node, block, wires if wired else block.inputs)
        asks = block.action in ("generate", "agent") and not config.get("prompt_template")
        for port in (*block.needs, *(["prompt"] if asks else [])) if wired else ():
            if port not in wires:
                self._report("missing_input", f"{node.id}:{port} needs an edge")
        if block.action == "branch" and config.get("test") in ("above", "below"):
            try:
                number_in(config.get("value", 0), f"'value' of node {node.id!r}")
            except Unfit as problem:
                self._report("invalid_config", str(problem))
        model = config.get("model") if block.action == "generate" else None
        try:
            model = model and chosen_model(str(model))
        except SetupError as error:
            self._report("invalid_config", f"'model' of node {node.id!r}: {error}")
        return NodeSpec(
            id=node.id,
            action=block.action,
            wires=tuple(wires.values()),
            config=config,
            output=next(iter(block.outputs.values()), "any"),
            target=f"{MODEL_PART}{model}" if model else block.target,
        )

    def _config(self, node: Node, block: Block, ports: Iterable[str]) -> dict[str, JsonValue]:
        given = {key: setting.default for key, setting in block.config.items()}
        for key, value in node.config.items():
            if known := named(key, block.config):
                given[known] = value
            else:
                hint = nearest(key, block.config)
                self._report("unknown_config", f"node {node.id!r} takes no {key!r}: {hint}")
        config: dict[str, JsonValue] = {}
        for key, setting in block.config.items():
            where = f"{key!r} of node {node.id!r}"
            if given[key] is None:
                if setting.required and key not in ports:
                    self._report("missing_required_config", f"{where} is required")
                continue
            try:
                config[key] = setting_value(setting, given[key], where)
            except Unfit as problem:
                self._report("invalid_config", str(problem))
                continue
            if setting.options and config[key] not in setting.options:
                hint = nearest(str(config[key]), map(str, setting.options))
                self._report("invalid_select_option", f"{where} cannot be {config[key]!r}: {hint}")
        return config

    def _order(self) -> list[str]:
        sorter = TopologicalSorter[str](dict.fromkeys(self._nodes, ()))
        for name, wires in self._wires.items():
            sorter.add(name, *(wire.source for wire in wires.values()))
        try:
            return list(sorter.static_order())
        except CycleError as error:
            self._report("cycle", f"there is a cycle: {' -> '.join(error.args[1])}")
            return []


def fault_in(flow: Flow, pool: Pool) -> str | None:
    try:
        spec_of(flow, pool)
    except InvalidFlow as invalid:
        return str(invalid)
    return None


def require_configurable(flow: Flow, pool: Pool, source: object) -> None:
    try:
        spec_of(flow, pool, source)
    except InvalidFlow as invalid:
        if faults := [it.message for it in invalid.problems if it.code not in UNCONFIGURED]:
            raise SetupError(f"{source}: {'; '.join(faults)}") from None

"""From a task graph to the nodes and edges of a flow."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import reduce

from pydantic import JsonValue

from steadrun.flows.blocks import GENERATE, JOIN, Block
from steadrun.flows.brief import Brief
from steadrun.flows.document import MAX_ID_CHARACTERS, Definition, Edge, Flow, Node, edge, end_of
from steadrun.flows.manifests import GENERIC
from steadrun.flows.tasks import Task
from steadrun.flows.wording import traits_of

CONTENT_PORTS = ("prompt", "input", "body", "content", "text", "message", "reply", "query")


class FlowDraft:
    def __init__(self, brief: Brief, tasks: Sequence[Task], blocks: Mapping[str, str]) -> None:
        self._brief = brief
        self._nodes: list[Node] = []
        self._edges: list[Edge] = []
        self._names = Counter[str]()
        self._input: str | None = None
        self.node_of: dict[str, str] = {}
        """By task."""
        self.invented = False
        """Whether a tool was given a made-up argument."""
        outputs: dict[str, str] = {}
        for task in tasks:
            sources = list(dict.fromkeys(outputs[name] for name in task.depends_on))
            outputs[task.id] = self._add_task(task, brief.pool[blocks[task.id]], sources)
            self.node_of[task.id] = end_of(outputs[task.id])[0]
        used = {it.from_ for it in self._edges}
        for output in dict.fromkeys(outputs.values()):
            if output not in used:
                self._connect(output, self._add("result", "view"), "input")

    def flow(self, request: str) -> Flow:
        definitions, needed = list[Definition](), {node.block for node in self._nodes}
        for definition in reversed(self._brief.definitions):
            if definition.id in needed:
                definitions.insert(0, definition)
                needed.add(str(definition.base))
        nodes, edges = tuple(self._nodes), tuple(self._edges)
        return Flow(description=request, blocks=tuple(definitions), nodes=nodes, edges=edges)

    def _add(self, name: str, block: str, label: str | None = None, **config: JsonValue) -> str:
        self._names[name := name[: MAX_ID_CHARACTERS - 4]] += 1
        node_id = name if self._names[name] == 1 else f"{name}-{self._names[name]}"
        self._nodes.append(Node(id=node_id, block=block, label=label, config=config))
        return node_id

    def _connect(self, output: str, node: str, port: str) -> None:
        self._edges.append(edge(output, f"{node}:{port}"))

    def _users_input(self) -> str:
        self._input = self._input or f"{self._add('input', 'input')}:output"
        return self._input

    def _join(self, first: str, second: str) -> str:
        node = self._add(JOIN, JOIN)
        self._connect(first, node, "first")
        self._connect(second, node, "second")
        return f"{node}:output"

    def _add_task(self, task: Task, block: Block, sources: list[str]) -> str:
        source = reduce(self._join, sources) if sources else None
        if block.action == "join":
            return source or self._users_input()
        required = [key for key, it in block.config.items() if it.required and it.default is None]
        open_ports = required if block.action == "tool" else list(block.inputs)
        ports = open_ports or (list(block.inputs) if source else [])
        texts = [port for port in ports if block.inputs[port] != "json"]
        main = next((port for port in CONTENT_PORTS if port in ports), None)
        main = main or next(iter(texts or (ports if source else ())), None)
        feeds = {main: source or self._users_input()} if main else {}
        for port in (port for port in required if port in block.inputs and port != main):
            kind, example = block.config[port].kind, block.config[port].example
            if kind == "text":
                example = example if block.config[port].options else f"sample {port}"
                feeds[port] = f"{self._add(port, 'input', input=example)}:output"
            else:
                feeds[port] = f"{self._add(port, 'json-input', input=example)}:json"
            self.invented = True
        task_type = traits_of(task.description, self._brief.rules).task_type
        name = (
            block.id if block.id != GENERATE else "generate" if task_type == GENERIC else task_type
        )
        node = self._add(name, block.id, task.description)
        for port, output in feeds.items():
            self._connect(output, node, port)
        return f"{node}:output"

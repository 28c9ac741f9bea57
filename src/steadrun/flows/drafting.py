"""From a task graph to the nodes and edges of a flow."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import reduce

from pydantic import JsonValue

from steadrun.flows.blocks import BRANCH, COLLECT, FOR_EACH, GENERATE, JOIN, PICK, WHEN, Block
from steadrun.flows.brief import Brief
from steadrun.flows.document import MAX_ID_CHARACTERS, Definition, Edge, Flow, Node, edge, end_of
from steadrun.flows.manifests import GENERIC
from steadrun.flows.proposals import INPUT, Argument, Condition
from steadrun.flows.tasks import Task
from steadrun.flows.wording import traits_of
from steadrun.kernel.strategies.flow_values import OWN_PORTS

CONTENT_PORTS = ("prompt", "input", "body", "content", "text", "message", "reply", "query")


class FlowDraft:
    def __init__(self, brief: Brief, tasks: Sequence[Task], blocks: Mapping[str, str]) -> None:
        self._brief = brief
        self._nodes: list[Node] = []
        self._edges: list[Edge] = []
        self._names = Counter([*OWN_PORTS, "item", WHEN])  # A node's id may become a port's name.
        self._outputs: dict[str, str] = {}
        """By task or input, as are the loops."""
        self._loops: dict[str, str] = {}
        self._helpers: dict[tuple[object, ...], str] = {}
        self.node_of: dict[str, str] = {}
        """By task."""
        self.invented = False
        """Whether a tool was given a made-up argument."""
        for task in tasks:
            self._outputs[task.id] = self._add_task(task, brief.pool[blocks[task.id]])
            self.node_of[task.id] = end_of(self._outputs[task.id])[0]
        used = {name for task in tasks for name in task.reads}
        shown = [task for task in tasks if task.show or task.id not in used]
        for task in shown:
            name = f"{self.node_of[task.id]}-result" if len(shown) > 1 else "result"
            self._connect(self._outputs[task.id], self._add(name, "view"), "input")

    def flow(self, request: str) -> Flow:
        definitions, needed = list[Definition](), {node.block for node in self._nodes}
        for definition in reversed(self._brief.definitions):
            if definition.id in needed:
                definitions.insert(0, definition)
                needed.add(str(definition.base))
        nodes, edges = tuple(self._nodes), tuple(self._edges)
        return Flow(description=request, blocks=tuple(definitions), nodes=nodes, edges=edges)

    def _add(self, name: str, block: str, label: str | None = None, /, **config: JsonValue) -> str:
        self._names[name := name[: MAX_ID_CHARACTERS - 4]] += 1
        node_id = name if self._names[name] == 1 else f"{name}-{self._names[name]}"
        if any(node.id == node_id for node in self._nodes):
            return self._add(name, block, label, **config)
        self._nodes.append(Node(id=node_id, block=block, label=label, config=config))
        return node_id

    def _connect(self, output: str, node: str, port: str) -> None:
        self._edges.append(edge(output, f"{node}:{port}"))

    def _output_of(self, name: str) -> str:
        if name not in self._outputs:
            self._outputs[name] = f"{self._add(name, 'input')}:output"
        return self._outputs[name]

    def _through(self, block: str, source: str, **config: str) -> str:
        """Return the node of that block which takes this source. Tasks share one."""
        config = {name: value for name, value in config.items() if value or name == "value"}
        if (key := (block, source, *config.items())) not in self._helpers:
            self._helpers[key] = self._add(block, block, None, **config)
            self._connect(source, self._helpers[key], "input")
        return self._helpers[key]

    def _read(self, name: str, loop: str | None) -> str:
        """In a loop its list is one item, and outside one its results are a list."""
        output = self._output_of(name)
        if self._loops.get(name) not in (None, loop):
            output = f"{self._through(COLLECT, output)}:output"
        return f"{self._through(FOR_EACH, output)}:item" if name == loop else output

    def _side(self, when: Condition, loop: str | None) -> str:
        test, side = ("is", "else") if when.test == "is_not" else (when.test, "then")
        source = self._read(when.task, loop)
        return (
            f"{self._through(BRANCH, source, field=when.field, test=test, value=when.value)}:{side}"
        )

    def _picked(self, argument: Argument, loop: str | None) -> str:
        source = self._read(argument.task, loop)
        return (
            f"{self._through(PICK, source, field=argument.field)}:output"
            if argument.field
            else source
        )

    def _join(self, first: str, second: str) -> str:
        node = self._add(JOIN, JOIN)
        self._connect(first, node, "first")
        self._connect(second, node, "second")
        return f"{node}:output"

    def _add_task(self, task: Task, block: Block) -> str:
        loop = self._loops.get(task.for_each, task.for_each) or None
        names = list(task.depends_on)
        if loop:
            self._loops[task.id] = loop
            if not any(loop in (name, self._loops.get(name)) for name in names):
                names.insert(0, loop)
        if block.action == "join":
            sources = [self._read(name, loop) for name in names or [INPUT]]
            output = reduce(self._join, sources)
            if task.when:
                node = self._add("buffer", "buffer")
                self._connect(output, node, "input")
                self._connect(self._side(task.when, loop), node, WHEN)
            return f"{node}:output" if task.when else output
        config: dict[str, JsonValue] = {}
        if block.action in ("generate", "agent") and len(names) > 1:
            sources = [self._read(name, loop) for name in names]
            feeds = {self._port_for(n, loop): it for n, it in zip(names, sources, strict=True)}
        elif block.action == "tool" and task.arguments:
            config = {it.name: it.value for it in task.arguments if not it.task}
            feeds = {it.name: self._picked(it, loop) for it in task.arguments if it.task}
            feeds |= self._made_up(block, {*config, *feeds})
        else:
            feeds = self._plain_feeds(block, [self._read(name, loop) for name in names])
        if task.when:
            feeds[WHEN] = self._side(task.when, loop)
        elif unread := [name for name in names if not self._is_fed(name, feeds.values(), loop)]:
            # A tool that takes nothing from its sources must still come after them.
            feeds[WHEN] = reduce(self._join, [self._read(name, loop) for name in unread])
        task_type = traits_of(task.description, self._brief.rules).task_type
        usual = "generate" if task_type == GENERIC else task_type
        name = (task.name or usual) if block.id == GENERATE else block.id
        node = self._add(name, block.id, task.description, **config)
        for port, output in feeds.items():
            self._connect(output, node, port)
        return f"{node}:output"

    def _port_for(self, name: str, loop: str | None) -> str:
        return "item" if name == loop else end_of(self._output_of(name))[0]

    def _is_fed(self, name: str, feeds: Iterable[str], loop: str | None) -> bool:
        wanted, reached = self._read(name, loop), list(feeds)
        for output in reached:  # It grows, upstream.
            node = end_of(output)[0]
            reached += {it.from_ for it in self._edges if end_of(it.to)[0] == node} - set(reached)
        return wanted in reached

    def _plain_feeds(self, block: Block, sources: list[str]) -> dict[str, str]:
        """All of the sources go into the port that seems to take the content."""
        required = [key for key, it in block.config.items() if it.required and it.default is None]
        open_ports = required if block.action == "tool" else list(block.inputs)
        ports = open_ports or (list(block.inputs) if sources else [])
        texts = [port for port in ports if block.inputs[port] != "json"]
        main = next((port for port in CONTENT_PORTS if port in ports), None)
        main = main or next(iter(texts or (ports if sources else ())), None)
        feeds = {main: reduce(self._join, sources or [self._output_of(INPUT)])} if main else {}
        return feeds | self._made_up(block, set(feeds))

    def _made_up(self, block: Block, given: set[str]) -> dict[str, str]:
        feeds = {}
        for port, setting in block.config.items():
            if setting.required and setting.default is None and port in block.inputs.keys() - given:
                example, self.invented = setting.example, True
                if setting.kind == "text":
                    example = example if setting.options else f"sample {port}"
                    feeds[port] = f"{self._add(port, 'input', input=example)}:output"
                else:
                    feeds[port] = f"{self._add(port, 'json-input', input=example)}:json"
        return feeds

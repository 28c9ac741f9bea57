"""Registering tools and agents as blocks."""

import asyncio
import inspect
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from steadrun.errors import SetupError
from steadrun.events.flows import WAIT_TOOL
from steadrun.events.strategies import PortType
from steadrun.flows.blocks import BUILT_IN, Block, Setting
from steadrun.flows.document import Definition, read_flow
from steadrun.flows.validation import named
from steadrun.profiles.blueprint import Blueprint
from steadrun.profiles.documents import nearest, plain_key
from steadrun.profiles.modules import load_module, load_object
from steadrun.profiles.root import SUFFIXES
from steadrun.providers.scripted import smallest_value
from steadrun.tools.function import Tool, tool
from steadrun.tools.registry import ToolSet

AgentOf = Callable[[str, Path, tuple[Path, ...]], Blueprint]
"""Takes a REF, the folder that it is relative to, and the files that led to it."""


@tool(effect="read", name=WAIT_TOOL)
async def wait(seconds: float) -> str:
    """Wait."""
    await asyncio.sleep(seconds)
    return "waited"


def slug(name: str) -> str:
    return plain_key(name).replace("_", "-")


class Registry:
    """A pool, and the code behind those of its blocks that are not built in."""

    def __init__(self, agent_of: AgentOf, within: tuple[Path, ...] = ()) -> None:
        self._agent_of, self._within = agent_of, within
        self.pool: dict[str, Block] = dict(BUILT_IN)
        self.tools: dict[str, Tool[..., Any]] = {WAIT_TOOL: wait}
        self.agents: dict[str, Blueprint] = {}
        self.definitions: list[Definition] = []
        """With their paths made absolute, so that a document saved anywhere can hold them."""

    def add_file(self, path: Path) -> None:
        """Take a YAML file's `blocks`, or every tool and agent at the top of a Python file."""
        if path.suffix.lower() != ".py":
            found = list(read_flow(path).blocks)
        else:
            variables = vars(load_module(str(path), path.parent)).items()
            found = [
                Definition.model_validate({"id": slug(name), kind: f"{path}:{name}"})
                for name, value in variables
                for kind, form in (("tool", Tool), ("agent", Blueprint))
                if isinstance(value, form) and not name.startswith("_")
            ]
        if not found:
            raise SetupError(f"{path} holds no blocks, tools or agents")
        self.add_all(found, path)

    def add_all(self, definitions: Iterable[Definition], path: Path) -> None:
        for definition in definitions:
            try:
                self._add(definition, path)
            except SetupError as error:
                raise SetupError(f"{path}: block {definition.id!r}: {error}") from None

    def _add(self, given: Definition, path: Path) -> None:
        refs = {key: _anchored(getattr(given, key), path.parent) for key in ("tool", "agent")}
        given = given.model_copy(update=refs)
        if given in self.definitions:
            return
        if named(given.id, self.pool):
            raise SetupError("another block has that id")
        if given.tool:
            block = self._of_tool(given.tool, path.parent)
        elif given.agent:
            agent = self._agent_of(given.agent, path.parent, (*self._within, path))
            block = self._of_agent(given.id, agent)
        elif base := named(str(given.base), self.pool):
            block = self.pool[base]
        else:
            raise SetupError(f"no block {given.base!r}: {nearest(str(given.base), self.pool)}")
        self.pool[given.id] = _adjusted(block, given)
        self.definitions.append(given)

    def _of_tool(self, ref: str, folder: Path) -> Block:
        entry: Any = load_object(ref, folder) if ":" in ref else ref
        if len(found := ToolSet([entry], {}).resolve()) != 1:
            raise SetupError(f"{ref!r} is {len(found)} tools: name one")
        spec, function = found[0].spec, found[0].function
        if self.tools.setdefault(spec.name, found[0]).function is not function:
            raise SetupError(f"two tools are named {spec.name!r}")
        required = spec.parameters.get("required", ())
        config = {
            name: _setting(schema, spec.parameters.get("$defs", {}), name in required)
            for name, schema in spec.parameters.get("properties", {}).items()
        }
        is_text = inspect.signature(function).return_annotation in (str, "str")
        return Block(
            id=spec.name,
            description=spec.description,
            category="process",
            action="tool",
            capabilities=(slug(spec.name),),
            inputs={name: "text" if it.kind == "text" else "json" for name, it in config.items()},
            outputs={"output": "text" if is_text else "any"},
            config=config,
            target=spec.name,
        )

    def _of_agent(self, name: str, agent: Blueprint) -> Block:
        self.agents[part := f"block:{name}"] = agent
        return Block(
            id=name,
            description=agent._summary,
            category="ai",
            action="agent",
            capabilities=(),
            inputs={"prompt": "text"},
            outputs={"output": "any"},
            config={"prompt_template": Setting()},
            target=part,
        )


def _anchored(ref: str | None, folder: Path) -> str | None:
    if ref is None:
        return None
    is_file = ref.partition(":")[0].lower().endswith((".py", *SUFFIXES))
    return str(folder / Path(ref).expanduser()) if is_file else ref


def _setting(schema: dict[str, Any], shared: dict[str, Any], required: bool) -> Setting:
    forms = [
        shared.get(form.get("$ref", "").rpartition("/")[2], form)
        for form in schema.get("anyOf", [schema])
        if form.get("type") != "null"
    ]
    # A parameter without a type takes text as it is.
    is_text = any(form.get("type", "string") == "string" for form in forms)
    options = tuple(forms[0].get("enum", ())) if len(forms) == 1 else ()
    example = smallest_value({**forms[0], "$defs": shared}) if forms and required else None
    return Setting(
        kind="text" if is_text else "json", required=required, options=options, example=example
    )


def _adjusted(block: Block, given: Definition) -> Block:
    for what, names, known in (
        ("input", given.inputs, block.inputs),
        ("config key", given.config, block.config),
    ):
        for name in names:
            if name not in known:
                raise SetupError(f"it has no {what} {name!r}: {nearest(name, known)}")
    preset = {
        key: block.config[key].model_copy(update={"default": value})
        for key, value in given.config.items()
    }
    outputs: dict[str, PortType] = {
        port: given.output or gives for port, gives in block.outputs.items()
    }
    capabilities = (*map(slug, given.capabilities), slug(given.id), *block.capabilities)
    changes = {
        "id": given.id,
        "description": given.description or block.description,
        "category": given.category or block.category,
        "capabilities": tuple(dict.fromkeys(capabilities)),
        "inputs": block.inputs | given.inputs,
        "outputs": outputs,
        "config": block.config | preset,
    }
    return block.model_copy(update=changes)

"""Filling in each node's config, by the one strategy that suits it. What is set already stays."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from pydantic import BaseModel, JsonValue

from steadrun.events.base import Value
from steadrun.events.flows import CONFIGURER, DESIGNER
from steadrun.flows.blocks import GENERATE, WHEN, Block
from steadrun.flows.brief import Brief
from steadrun.flows.directing import Director
from steadrun.flows.document import Flow, Node, end_of
from steadrun.flows.manifests import filled
from steadrun.flows.probes import Probe, probe
from steadrun.flows.proposals import INPUT
from steadrun.flows.validation import named
from steadrun.flows.wording import Traits, traits_of
from steadrun.kernel.strategies.flow_values import PLACEHOLDER, as_text, placeholders_in
from steadrun.kernel.strategies.plan_format import as_data

JSON_PROBE: dict[str, JsonValue] = {
    "prompt": 'Reply with the JSON object {"ok": true}.',
    "json_output": True,
}
UNITS = {"ms": "ms", "milli": "ms", "s": "s", "초": "s", "m": "m", "분": "m", "h": "h"}

Config = dict[str, JsonValue]


class Prompts(BaseModel):
    id: str
    system_prompt: str
    prompt_template: str


class NodePrompts(BaseModel):
    nodes: list[Prompts]


class Suggestion(Value):
    node: str
    config: Config
    rationale: str


class Configured(Value):
    suggestions: tuple[Suggestion, ...]
    strategies: dict[str, str]
    probes: tuple[Probe, ...]
    probe_insights: tuple[str, ...]
    invented_sample: bool


@dataclass
class Configurer:
    director: Director
    brief: Brief
    flow: Flow
    request: str
    sample: str | None
    guidance: str = ""
    traits: Mapping[str, Traits] = field(default_factory=dict)
    notes: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Both by node. The notes are on the last attempt."""

    async def configure(self, key: str) -> tuple[Flow, Configured]:
        strategies = {node.id: self._strategy(node) for node in self.flow.nodes}
        asking = [node for node in self.flow.nodes if strategies[node.id] == "ai-generation"]
        wants_json = any(self._traits(node).format == "json" for node in asking)
        probes = (
            [await probe(self.director, self.brief.pool, GENERATE, JSON_PROBE)]
            if wants_json
            else []
        )
        shaky = any(it.observed != "json" for it in probes)
        written = await self._written(
            key, [n for n in asking if not self._has(n, "prompt_template")]
        )
        nodes, suggestions, invented = [], [], False
        for node in self.flow.nodes:
            strategy = strategies[node.id]
            proposed = self._config(strategy, node, written.get(node.id), shaky)
            new = {name: value for name, value in proposed.items() if not self._has(node, name)}
            nodes.append(node.model_copy(update={"config": node.config | new}))
            invented |= strategy == "prompt-input" and bool(new) and not self._sample_for(node)
            if new:
                why = self.brief.rules.notes.get(strategy, strategy)
                suggestions.append(Suggestion(node=node.id, config=new, rationale=why))
        insight = (
            "The model gave no JSON when probed, so the prompts spell the schema out."
            if shaky
            else "With json_output the block gives parsed data, so no step has to parse it."
        )
        return self.flow.model_copy(update={"nodes": tuple(nodes)}), Configured(
            suggestions=tuple(suggestions),
            strategies=strategies,
            probes=tuple(probes),
            probe_insights=(insight,) if probes else (),
            invented_sample=invented,
        )

    def _block(self, node: Node) -> Block:
        return self.brief.pool[named(node.block, self.brief.pool) or node.block]

    def _has(self, node: Node, key: str) -> bool:
        preset = self._block(node).config[key].default not in (None, False, "0ms")
        return preset or named(key, node.config) is not None

    def _fed(self, node: Node) -> list[tuple[Node, str]]:
        nodes = {other.id: other for other in self.flow.nodes}
        ends = (
            end_of(it.to) for it in self.flow.edges if named(end_of(it.from_)[0], nodes) == node.id
        )
        return [(nodes[named(name, nodes) or name], port.lower()) for name, port in ends]

    def _strategy(self, node: Node) -> str:
        block = self._block(node)
        if block.id == "input":
            ports = {port for _, port in self._fed(node)}
            return next((f"{p}-input" for p in ("system", "schema") if p in ports), "prompt-input")
        names = {"generate": "ai-generation", "buffer": "buffer", "view": "view", "agent": "agent"}
        return names.get(block.action, "as-given")

    def _task(self, node: Node) -> str:
        """A label is the node's task only where there are several to tell apart."""
        several = sum(self._block(other).action == "generate" for other in self.flow.nodes) > 1
        return node.label if node.label and (several or node.id in self.traits) else self.request

    def _traits(self, node: Node) -> Traits:
        return self.traits.get(node.id) or traits_of(self._task(node), self.brief.rules)

    def _reads(self, node: Node) -> str:
        ports = self._ports(node)
        return (
            "" if ports == ["prompt"] else f"It reads {', '.join('{{' + p + '}}' for p in ports)}."
        )

    async def _written(self, key: str, nodes: list[Node]) -> dict[str, Prompts]:
        if not nodes:
            return {}
        listed = (
            " ".join([f"- {n.id}: {self._task(n)}.", self._reads(n), *self.notes.get(n.id, ())])
            for n in nodes
        )
        prompt = "\n".join([f"Request: {self.request}", self.guidance, "Nodes:", *listed])
        skills = dict.fromkeys(
            [self.brief.skill if self.brief.skill == DESIGNER else CONFIGURER, CONFIGURER]
        )
        instructions = "\n\n".join(self.brief.instructions[skill] for skill in skills)
        said = await self.director.ask(key, instructions, prompt, NodePrompts)
        return {it.id: it for it in said.nodes if it.prompt_template.strip()} if said else {}

    def _config(self, strategy: str, node: Node, written: Prompts | None, shaky: bool) -> Config:
        reader = next((other for other, _ in self._fed(node)), node)
        traits = self._traits(reader)
        template = self.brief.templates.for_type(traits.task_type)
        match strategy:
            case "system-input":
                return {"input": template.system_prompt}
            case "schema-input":
                return {"input": json.dumps(traits.json_schema or {"type": "object"})}
            case "prompt-input":
                # A reader whose template is not ours to write learns the form from its input.
                is_fixed = self._block(reader).action == "generate" and self._has(
                    reader, "prompt_template"
                )
                text = self._sample_for(node) or template.sample
                return {"input": "\n\n".join([text, *([self._form(traits)] if is_fixed else [])])}
            case "ai-generation":
                return self._generation(node, written, shaky)
            case "agent" if self._ports(node) != ["prompt"]:
                return {"prompt_template": self._with_ports(node.label or "", node)}
            case "buffer":
                pattern = rf"(\d+(?:\.\d+)?) ?({'|'.join(UNITS)})"
                found = re.search(pattern, (node.label or self.request).lower())
                return {"wait": found[1] + UNITS[found[2]] if found else "0ms"}
        return {}

    def _form(self, traits: Traits) -> str:
        orders = self.brief.rules.orders_for(self.request)
        count = [filled(orders.count, count=traits.count)] if traits.count > 1 else []
        return " ".join([*count, orders.formats[traits.format]])

    def _sample_for(self, node: Node) -> str | None:
        """For several inputs, the sample is a JSON object by their names."""
        several = [it.id for it in self.flow.nodes if it.id.startswith(f"{INPUT}-")]
        if node.id not in several or self.sample is None:
            return self.sample
        if not isinstance(given := as_data(self.sample), dict):
            return self.sample if node.id == several[0] else None
        key = named(node.id, given) or named(node.id.removeprefix(f"{INPUT}-"), given)
        return as_text(given[key]) if key else None

    def _ports(self, node: Node) -> list[str]:
        """Those that its template must have a place for."""
        ends = (end_of(it.to) for it in self.flow.edges)
        fed = (port.lower() for name, port in ends if named(name, [node.id]))
        return [port for port in fed if port not in ("system", "schema", WHEN)] or ["prompt"]

    def _with_ports(self, text: str, node: Node) -> str:
        """No edge's value may be left out, and no placeholder left unfilled."""
        ports, heading = self._ports(node), self.brief.rules.orders_for(self.request).input
        if ports == ["prompt"]:
            text = PLACEHOLDER.sub("{{prompt}}", text)
        text = PLACEHOLDER.sub(lambda found: found[0] * (found[1].lower() in ports), text)
        lacking = (port for port in ports if port not in placeholders_in(text))
        places = (f"{heading if it == 'prompt' else it}:\n{{{{{it}}}}}" for it in lacking)
        return "\n\n".join(filter(None, [text.strip(), *places]))

    def _generation(self, node: Node, written: Prompts | None, shaky: bool) -> Config:
        traits, task = self._traits(node), self._task(node).rstrip(".")
        text = written.prompt_template if written else f"{task[:1].upper()}{task[1:]}."
        text = self._with_ports(text, node)
        demands = [self._form(traits), *self.notes.get(node.id, ())]
        if (schema := traits.json_schema) and shaky:
            demands.append(
                f"It must fit this JSON Schema: {json.dumps(schema, ensure_ascii=False)}"
            )
        standing = self.brief.templates.for_type(traits.task_type).system_prompt
        system = (written and written.system_prompt.strip()) or standing
        return {
            "system_prompt": "\n\n".join(filter(None, [system, "" if written else self.guidance])),
            "prompt_template": f"{text}\n\n{' '.join(demands)}",
            "json_output": traits.format == "json",
            **({"output_schema": schema} if schema else {}),
        }

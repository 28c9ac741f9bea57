"""A flow's file as the arguments of an agent, so that it runs wherever an agent does."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from steadrun.errors import SetupError
from steadrun.events.flows import WAIT_TOOL
from steadrun.events.strategies import FlowSpec
from steadrun.flows.document import read_flow
from steadrun.flows.registry import AgentOf, Registry
from steadrun.flows.validation import MODEL_PART, spec_of
from steadrun.profiles.blueprint import Blueprint
from steadrun.profiles.strategies import Wired
from steadrun.providers.endpoints import FAKE


def flow_arguments(path: Path, agent_of: AgentOf, within: tuple[Path, ...]) -> dict[str, Any]:
    if path in within:
        raise SetupError(f"{path} is a block of itself")
    flow, registry = read_flow(path), Registry(agent_of, within)
    registry.add_all(flow.blocks, path)
    spec = spec_of(flow, registry.pool, path)
    targets = {node.target for node in spec.nodes if node.target}
    targets |= {WAIT_TOOL for node in spec.nodes if node.action == "buffer"}
    agents = {key: agent for key, agent in registry.agents.items() if key in targets}
    agents |= model_parts(sorted(targets))
    return {
        "name": flow.name or path.stem,
        "model": _default_model(spec, agents),
        "tools": [tool for name, tool in registry.tools.items() if name in targets],
        "budget": flow.budget,
        "strategy": Wired(spec, agents),
    }


def model_parts(targets: Iterable[str]) -> dict[str, Blueprint]:
    return {
        target: Blueprint("generate", model=target.removeprefix(MODEL_PART))
        for target in targets
        if target.startswith(MODEL_PART)
    }


def _default_model(spec: FlowSpec, agents: dict[str, Blueprint]) -> str | None:
    """If no node would ask the run's own model, the user need not choose one."""
    asking = (node for node in spec.nodes if node.action in ("generate", "agent"))
    models = [agents[node.target].model if node.target else None for node in asking]
    if None in models:
        return None
    return next((model for model in models if isinstance(model, str)), FAKE)

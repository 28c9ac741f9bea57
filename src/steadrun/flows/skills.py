"""The flow skills as agents: their tools, their brief and the guard on their samples."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from steadrun.events.flows import CONFIGURER, DESIGNER, PREFLIGHT
from steadrun.events.strategies import DirectedSpec
from steadrun.flows.blocks import best_match
from steadrun.flows.brief import Brief, Knowledge
from steadrun.flows.directing import next_move
from steadrun.flows.document import Definition
from steadrun.flows.procedures import carry_out
from steadrun.flows.registry import AgentOf, Registry
from steadrun.flows.tasks import with_inferred_capabilities
from steadrun.flows.validation import named
from steadrun.profiles.policies import Policy
from steadrun.profiles.root import Root
from steadrun.profiles.skills import skills_of
from steadrun.profiles.strategies import Wired
from steadrun.settings import load_settings
from steadrun.tools.context import ToolContext
from steadrun.tools.function import tool

WEB_PAGE = Definition(
    id="web-page",
    tool="http_fetch",
    description="Reads the page or the API at a URL that it is given. It cannot search.",
    capabilities=("web-read",),
)
"""In the pool once the user has allowed some host."""


class SampleGuard(Policy):
    """Trying a design must not send, pay or write unless a person says so."""

    def __init__(self, reads: Iterable[str]) -> None:
        self._reads = frozenset(reads)

    def needs_approval(self, tool: str, arguments: Mapping[str, Any]) -> bool:
        return tool not in self._reads


@tool(effect="read")
def flow_director(context: ToolContext) -> str:
    """Say what comes next in the work on a flow."""
    return next_move(context, carry_out)


def skill_arguments(skill: str, files: list[Path], root: Root, agent_of: AgentOf) -> dict[str, Any]:
    registry, known = Registry(agent_of), Knowledge.of(root)
    for path in files:
        registry.add_file(path.resolve())
    is_open = load_settings().allowed_hosts.strip() and skill != CONFIGURER
    if is_open and not (
        named(WEB_PAGE.id, registry.pool) or best_match(registry.pool, ["web-read"])
    ):
        registry.add_all([WEB_PAGE], Path.cwd() / skill)
    texts = {
        name: found.loaded.instructions
        for name in (PREFLIGHT, DESIGNER, CONFIGURER)
        for found in skills_of([name], root).values()
    }
    brief = Brief(
        **dict(known),
        skill=skill,
        instructions=texts,
        pool={
            name: with_inferred_capabilities(it, known.rules) for name, it in registry.pool.items()
        },
        definitions=tuple(registry.definitions),
    )
    tools = [flow_director, *registry.tools.values()]
    below = [it for agent in registry.agents.values() for it in agent._toolset.resolve()]
    writers = {
        it.spec.name for it in (*tools, *below) if it.spec.effect != "read" or it.spec.screened
    }
    guard = SampleGuard({it.spec.name for it in (*tools, *below)} - writers)
    spec = DirectedSpec(director=flow_director.spec.name, brief=brief.model_dump(mode="json"))
    return {
        "name": skill,
        "tools": tools,
        "policies": [guard] if registry.definitions else [],
        "strategy": Wired(spec, registry.agents),
    }

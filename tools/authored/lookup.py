"""The tool behind a call that is none of the agent's own."""

from collections.abc import Mapping
from typing import Any

from steadrun.events.profile import ToolSpec
from steadrun.projections.calls import Call
from steadrun.tools.authored.effects import EFFECTS
from steadrun.tools.authored.running import run_authored
from steadrun.tools.capabilities import built_in
from steadrun.tools.context import ToolContext
from steadrun.tools.function import Tool
from steadrun.tools.parameters import Parameters


class _AsGiven(Parameters):
    """The schema is in the registry, so the arguments are checked once it has been read."""

    def bind(
        self, arguments: Mapping[str, Any], context: ToolContext | None
    ) -> tuple[list[Any], dict[str, Any]]:
        return [arguments, context], {}


def tool_for(call: Call) -> Tool[..., Any]:
    if call.revision is None:
        return EFFECTS.get(call.tool) or built_in(call.tool)
    return Tool(run_authored, ToolSpec(name=call.tool, description="", parameters={}), _AsGiven(()))

"""An agent's tools, made ready in one actor."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from steadrun.events.failures import Failure
from steadrun.events.profile import Effect
from steadrun.tools.context import ToolContext
from steadrun.tools.execution import Execution, refusal_of
from steadrun.tools.function import Tool
from steadrun.tools.workers import Workers


@dataclass(frozen=True)
class Screening:
    refusal: Failure | None = None
    effect: Effect | None = None
    """Replaces the tool's own, for this call."""
    approval: bool = False


class Toolbox:
    def __init__(self, tools: Sequence[Tool[..., Any]], resources: Any, workers: Workers) -> None:
        self._tools = {tool.spec.name: tool for tool in tools}
        self._workers = workers
        self.resources = resources

    def has(self, name: str) -> bool:
        return name in self._tools

    async def screen(
        self, name: str, arguments: Mapping[str, Any], context: ToolContext
    ) -> Screening:
        """Judge a call without running it."""
        if not self.has(name):
            return Screening(gone(name))
        checking = self._workers.call(lambda: refusal_of(self._tools[name], arguments))
        refusal = await asyncio.wrap_future(checking)
        return Screening(Failure(kind="invalid-input", message=refusal) if refusal else None)

    def start(self, name: str, arguments: Mapping[str, Any], context: ToolContext) -> Execution:
        return Execution(self._tools[name], arguments, context, self._workers)


def gone(name: str) -> Failure:
    """A resumed run keeps its profile, which may list a tool that today's agent has lost."""
    return Failure(kind="not-found", message=f"the tool {name!r} is no longer available.")

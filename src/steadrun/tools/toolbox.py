"""An agent's tools, made ready in one actor."""

import asyncio
import copy
from collections.abc import Callable, Mapping, Sequence
from contextvars import Context
from typing import Any, TypeVar

from steadrun.events.failures import Failure
from steadrun.events.store import Store
from steadrun.features import feature
from steadrun.projections.calls import Call
from steadrun.tools.context import ToolContext
from steadrun.tools.execution import Execution
from steadrun.tools.function import Tool
from steadrun.tools.screening import Screening, screen
from steadrun.tools.workers import Workers

T = TypeVar("T")


class Toolbox:
    def __init__(
        self,
        tools: Sequence[Tool[..., Any]],
        resources: Any,
        workers: Workers,
        store: Store,
        variables: Any = None,
    ) -> None:
        self._tools = {tool.spec.name: tool for tool in tools}
        self._workers = workers
        self.resources, self.store, self.variables = resources, store, variables

    def serving(self, call: Call) -> "Toolbox":
        """Return the box that holds a call's tool, which need not be one of the agent's."""
        if not (call.revision or (call.task and call.task.provided)):
            return self
        tool = feature("provided_tool")(call, self.store)
        return self.holding(tool.spec.name, tool)

    def holding(self, name: str, tool: Tool[..., Any]) -> "Toolbox":
        """Return a box with just that tool, under the name that its call gives."""
        box = copy.copy(self)
        box._tools = {name: tool}
        return box

    def has(self, name: str) -> bool:
        return name in self._tools

    def get(self, name: str) -> Tool[..., Any] | None:
        return self._tools.get(name)

    async def screen(
        self, name: str, arguments: Mapping[str, Any], context: ToolContext, may_run: bool = True
    ) -> tuple[Screening, dict[str, Any]]:
        """Judge a call without running it, and return the arguments that it would get."""
        if not self.has(name):
            return Screening(gone(name)), {}
        return await self.aside(lambda: screen(self._tools[name], arguments, context, may_run))

    async def aside(self, function: Callable[[], T]) -> T:
        """Run what calls a user's code on the tools' threads."""
        return await asyncio.wrap_future(self._workers.call(function))

    def start(
        self,
        name: str,
        arguments: Mapping[str, Any],
        judged: Mapping[str, Any] | None,
        context: ToolContext,
        variables: Context,
    ) -> Execution:
        return Execution(self._tools[name], arguments, judged, context, self._workers, variables)


def gone(name: str) -> Failure:
    """A resumed run keeps its profile, which may list a tool that today's agent has lost."""
    return Failure(kind="not-found", message=f"the tool {name!r} is no longer available.")

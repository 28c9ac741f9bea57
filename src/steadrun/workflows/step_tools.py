"""A tool as a workflow's step, whose result says enough for the code to get its value back."""

import inspect
from collections.abc import Awaitable
from dataclasses import replace
from typing import Any

from steadrun.events.scrub import Scrubber
from steadrun.projections.calls import RAN
from steadrun.tools.function import Tool
from steadrun.tools.results import ToolOutput, returned


def as_step(tool: Tool[..., Any], scrub: Scrubber) -> Tool[..., Any]:
    """The text "12" and the number 12 read the same to a model, but not to code."""

    def marked(value: object) -> ToolOutput:
        if isinstance(value, ToolOutput):
            return value
        output = returned(value, scrub)
        return replace(
            output, facts={**output.facts, RAN: "text" if isinstance(value, str) else "data"}
        )

    async def awaited(pending: Awaitable[object]) -> ToolOutput:
        return marked(await pending)

    def function(*args: Any, **kwargs: Any) -> object:
        value = tool.function(*args, **kwargs)
        return awaited(value) if inspect.isawaitable(value) else marked(value)

    async def coroutine(*args: Any, **kwargs: Any) -> object:
        return marked(await tool.function(*args, **kwargs))

    step = object.__new__(type(tool))
    vars(step).update(vars(tool))
    step.function = coroutine if inspect.iscoroutinefunction(tool.function) else function
    return step

"""Judging a call before it runs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ParamSpec, TypeVar

from steadrun.events.authored import GrantRequest
from steadrun.events.failures import Failure
from steadrun.events.profile import Effect
from steadrun.tools.context import ToolContext
from steadrun.tools.execution import refusal_of
from steadrun.tools.function import Tool
from steadrun.tools.results import raised

P = ParamSpec("P")
R = TypeVar("R")


@dataclass(frozen=True)
class Screening:
    refusal: Failure | None = None
    effect: Effect | None = None
    """Replaces the tool's own, for this call."""
    approval: bool = False
    reason: str = ""
    grants: GrantRequest | None = None
    question: bool = False


class ScreenedTool(Tool[P, R]):
    """A tool whose effect depends on its arguments. `judge` takes those as keywords."""

    def __init__(self, tool: Tool[P, R], judge: Callable[..., Screening]) -> None:
        spec = tool.spec.model_copy(update={"screened": True})
        super().__init__(tool.function, spec, tool.parameters)
        self.judge = judge


def screened_by(judge: Callable[..., Screening]) -> Callable[[Tool[P, R]], Tool[P, R]]:
    return lambda tool: ScreenedTool(tool, judge)


def screen(tool: Tool[..., Any], arguments: Mapping[str, Any], context: ToolContext) -> Screening:
    if refusal := refusal_of(tool, arguments):
        return Screening(Failure(kind="invalid-input", message=refusal))
    if not isinstance(tool, ScreenedTool):
        return Screening()
    try:
        return tool.judge(**tool.parameters.bind(arguments, context)[1])
    except Exception as error:
        return unjudged(error)


def unjudged(error: Exception) -> Screening:
    """A call that cannot be judged must not run."""
    output = raised(error)
    return Screening(Failure(kind=output.failure or "internal-error", message=output.text))

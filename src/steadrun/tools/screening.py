"""Judging a call before it runs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ParamSpec, TypeVar

from steadrun.events.authored import GrantRequest
from steadrun.events.failures import Failure
from steadrun.events.profile import Effect
from steadrun.tools.context import ToolContext
from steadrun.tools.execution import invalid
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


def screen(
    tool: Tool[..., Any], arguments: Mapping[str, Any], context: ToolContext, may_run: bool = True
) -> tuple[Screening, dict[str, Any]]:
    try:
        exact = tool.parameters.exact(arguments)
    except Exception as error:  # Users' validators may raise anything.
        return Screening(Failure(kind="invalid-input", message=invalid(error).text)), {}
    if not (may_run and isinstance(tool, ScreenedTool)):
        return Screening(), exact
    try:
        return tool.judge(**tool.parameters.bind(arguments, context)[1]), exact
    except Exception as error:
        return unjudged(error, context), exact


def unjudged(error: Exception, context: ToolContext) -> Screening:
    """A call that cannot be judged must not run."""
    output = raised(error, context._scrub)
    return Screening(Failure(kind=output.failure or "internal-error", message=output.text))

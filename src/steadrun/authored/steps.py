"""Writing a tool as plain code, although its subtasks take place between its attempts.

Each attempt starts from the top. A subtask that is in the log gives its result at once, and the
first that is not ends the attempt, for the kernel to make that call.
"""

from collections.abc import Callable, Mapping
from typing import Any

from steadrun.authored.nesting import require_shallow
from steadrun.events.authored import Chains, Subtask
from steadrun.events.profile import ToolSpec
from steadrun.events.store import Store
from steadrun.projections.calls import Call, subcalls
from steadrun.projections.outcomes import failure_of, value_of
from steadrun.projections.state import RunState
from steadrun.tools.context import ToolContext
from steadrun.tools.results import ToolError, ToolOutput

MAX_SUBTASKS = 500
MAX_NESTING = 8


class Suspended(Exception):
    def __init__(self, chains: Chains) -> None:
        self.chains = chains


class Steps:
    def __init__(self, context: ToolContext) -> None:
        self.context = context
        self.store, self.run = place_of(context)
        self.call = call_of(self.run, context.call_id)
        self.recorded = subcalls(self.run.calls, self.call.id)
        self.taken = 0

    def take(self, count: int) -> list[Call] | None:
        """Return the next subtasks, if they have taken place."""
        found = self.recorded[self.taken : self.taken + count]
        self.taken += len(found)
        return found if len(found) == count else None

    def suspension(self, chains: Chains) -> Exception:
        earlier = sum(call.root == self.call.root for call in self.run.calls) - 1
        if earlier + sum(map(len, chains)) > MAX_SUBTASKS:
            return ToolError(f"it is over the limit of {MAX_SUBTASKS} subtasks in one call.")
        if self.call.id.count("-") >= MAX_NESTING:
            return ToolError(f"tools call each other past the limit of {MAX_NESTING} levels.")
        return Suspended(chains)

    def attempt(self, task: Subtask) -> Call:
        if (found := self.take(1)) is None:
            raise self.suspension(((task,),))
        return found[0]

    def require(self, task: Subtask) -> Any:
        """Return the subtask's value, or fail as it did."""
        if failure := failure_of(call := self.attempt(task)):
            raise ToolError(failure.message, failure.kind)
        return value_of(call)


def stepwise(context: ToolContext, body: Callable[[Steps], ToolOutput]) -> ToolOutput:
    try:
        return body(Steps(context))
    except Suspended as suspended:
        return ToolOutput("", subtasks=suspended.chains)


def subtask(spec: ToolSpec, arguments: Mapping[str, Any], provided: bool = False) -> Subtask:
    require_shallow(dict(arguments), "a subtask")
    # No model sees a subtask's tool, so the log is spared its description.
    bare = spec.model_copy(update={"description": "", "parameters": {}})
    return Subtask(spec=bare, arguments=dict(arguments), provided=provided)


def place_of(context: ToolContext) -> tuple[Store, RunState]:
    if context._store is None or context._run is None:
        raise ToolError("this tool is available only inside a run.", "unavailable")
    return context._store, context._run


def call_of(run: RunState, call_id: str) -> Call:
    return next(call for call in run.calls if call.id == call_id)

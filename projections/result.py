"""A run as its caller sees it."""

from typing import Any, Literal

from pydantic import Field

from steadrun.events.base import Value
from steadrun.events.failures import Failure
from steadrun.events.run import Ending, RunEnded
from steadrun.events.spending import Usage
from steadrun.events.store import Store
from steadrun.events.tree import ChildEnded
from steadrun.projections.calls import PENDING_KINDS, Call, PendingKind
from steadrun.projections.runs import load_run
from steadrun.projections.state import RunState
from steadrun.projections.unsettled import warnings_of

Status = Literal["queued", "running", "waiting"] | Ending


class Pending(Value):
    """A call that waits for a person. In a child, its id begins with that child's number."""

    id: str
    kind: PendingKind
    tool: str
    arguments: dict[str, Any]
    reason: str | None = Field(default=None, exclude_if=lambda reason: reason is None)
    """Why it needs approval, if there is more to it than its tool."""


class Child(Value):
    run_id: str
    status: Status
    output: Any


class Result(Value):
    run_id: str
    status: Status
    output: Any = None
    """The reply. None until the run ends, and never empty after."""
    error: Failure | None = None
    pending: list[Pending]
    usage: Usage
    children: list[Child]
    reason: str | None = None
    """Why the run ended, as a stable word."""
    warnings: list[str]
    diagnostics: dict[str, int]


def result_of(store: Store, state: RunState) -> Result:
    """Covers the run's tree. The store is read only for children that have not reported."""
    ending, usage, children = state.ending, state.spend.usage, []
    pending = [_pending(call) for call in state.pending]
    for child in state.children.values():
        seen: Result | ChildEnded
        if child.ended:
            seen, output = child.ended, _output(child.ended)
        else:
            seen = result_of(store, load_run(store, child.run_id))
            output, prefix = seen.output, f"{child.started.number}."
            pending += [item.model_copy(update={"id": prefix + item.id}) for item in seen.pending]
        usage += seen.usage
        children.append(Child(run_id=child.run_id, status=seen.status, output=output))
    return Result(
        run_id=state.run_id,
        status=ending.status if ending else "waiting" if pending else _activity(state),
        output=_own_output(state),
        error=ending.error if ending else None,
        pending=pending,
        usage=usage,
        children=children,
        reason=ending.reason if ending else None,
        warnings=[*(ending.warnings if ending else ()), *warnings_of(state.unsettled)],
        diagnostics=dict(state.diagnostics),
    )


def _pending(call: Call) -> Pending:
    kind = PENDING_KINDS[call.phase]
    reason = call.screening.reason if call.screening and kind == "approval" else ""
    return Pending(
        id=call.id, kind=kind, tool=call.tool, arguments=call.arguments, reason=reason or None
    )


def _own_output(state: RunState) -> Any:
    if (ending := state.ending) is None:
        return None
    # A tool that is called directly may return None.
    is_returned = state.setup.started.direct and ending.status == "success"
    return ending.value if is_returned else _output(ending)


def _output(ending: RunEnded | ChildEnded) -> Any:
    return ending.output if ending.value is None else ending.value


def _activity(state: RunState) -> Status:
    return "running" if state.ownership.owner or state.children else "queued"

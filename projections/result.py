"""A run as its caller sees it."""

from typing import Any, Literal

from steadrun.events.base import Value
from steadrun.events.failures import Failure
from steadrun.events.run import Ending, RunEnded
from steadrun.events.spending import Usage
from steadrun.events.store import Store
from steadrun.events.tree import ChildEnded
from steadrun.projections.runs import load_run
from steadrun.projections.state import RunState

Status = Literal["queued", "running", "waiting"] | Ending


class Pending(Value):
    """A call that waits for a person. In a child, its id begins with that child's number."""

    id: str
    kind: Literal["approval", "in_doubt"]
    tool: str
    arguments: dict[str, Any]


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
    pending = [
        Pending(
            id=call.id,
            kind="in_doubt" if call.phase == "in_doubt" else "approval",
            tool=call.tool,
            arguments=call.arguments,
        )
        for call in state.pending
    ]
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
        output=_output(ending) if ending else None,
        error=ending.error if ending else None,
        pending=pending,
        usage=usage,
        children=children,
        reason=ending.reason if ending else None,
        warnings=list(ending.warnings) if ending else [],
        diagnostics=dict(state.diagnostics),
    )


def _output(ending: RunEnded | ChildEnded) -> Any:
    return ending.output if ending.value is None else ending.value


def _activity(state: RunState) -> Status:
    return "running" if state.ownership.owner or state.children else "queued"

"""A run as its caller sees it."""

from typing import Any, Literal

from steadrun.events.base import Value
from steadrun.events.failures import Failure
from steadrun.events.run import Ending
from steadrun.projections.budget import Usage
from steadrun.projections.state import RunState

Status = Literal["queued", "running", "waiting"] | Ending


class Pending(Value):
    """A call that waits for a person."""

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
    diagnostics: dict[str, int]


def result_of(state: RunState) -> Result:
    ending = state.ending
    return Result(
        run_id=state.run_id,
        status=_status(state),
        output=ending.output if ending else None,
        error=ending.error if ending else None,
        pending=[
            Pending(
                id=call.id,
                kind="in_doubt" if call.phase == "in_doubt" else "approval",
                tool=call.tool,
                arguments=call.arguments,
            )
            for call in state.pending
        ],
        usage=state.spend.usage,
        children=[],
        reason=ending.reason if ending else None,
        diagnostics=dict(state.diagnostics),
    )


def _status(state: RunState) -> Status:
    if state.ending:
        return state.ending.status
    if state.pending:
        return "waiting"
    return "running" if state.ownership.owner else "queued"

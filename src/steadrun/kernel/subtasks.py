"""The calls that a tool asks for: their order, and the child that answers a model call."""

from collections.abc import Sequence

from steadrun.events.authored import MODEL_ASK
from steadrun.events.failures import Failure
from steadrun.events.profile import OutputSpec
from steadrun.events.tree import Role
from steadrun.projections.calls import Call, subcalls
from steadrun.projections.state import RunState

INSTRUCTIONS = "A program asks, and reads your reply. Give what it asks for, and nothing else."
PLAIN_REPLY = OutputSpec(
    name="Reply",
    json_schema={
        "type": "object",
        "properties": {"reply": {"type": "string"}},
        "required": ["reply"],
        "additionalProperties": False,
    },
)


def is_held_up(calls: Sequence[Call], call: Call) -> bool:
    """Whether it waits for its subtasks, for its time, or for the task ahead of it."""
    if call.is_delayed:
        return True
    if call.phase == "suspended":
        return any(other.phase != "done" for other in subcalls(calls, call.id))
    return call.after is not None and _ahead_of(calls, call).phase != "done"


def broken_chain(calls: Sequence[Call], call: Call) -> Failure | None:
    result = _ahead_of(calls, call).result if call.after else None
    if result and result.is_error:
        return Failure(kind="cancelled", message=f"not run, since {call.after} failed.")
    return None


def _ahead_of(calls: Sequence[Call], call: Call) -> Call:
    return next(other for other in calls if other.id == call.after)


def asks_model(call: Call) -> bool:
    return call.task is not None and call.task.provided and call.tool == MODEL_ASK


def model_role(state: RunState) -> Role:
    # A child with no shape of its own would have to answer in its parent's.
    return Role(instructions=INSTRUCTIONS, output=PLAIN_REPLY if state.profile.output else None)

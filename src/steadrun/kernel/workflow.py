"""A workflow: its code stands where the model stands. Told each result, it asks for more steps.

Once it has returned, raised or been stopped, what is in flight is settled. Then, unless it
returned, its steps are undone, newest first.
"""

import json

from steadrun.events.failures import Failure, FailureKind
from steadrun.events.run import CallSkipped, RunEnded, RunParked
from steadrun.events.tree import MAX_CHILDREN, ChildStopped
from steadrun.events.workflows import ChildStep, Raised, Returned, ToolStep, UndoStarted
from steadrun.kernel import endings, rounds, subtasks
from steadrun.kernel.answers import with_warnings
from steadrun.kernel.checks import consult, objection_in
from steadrun.kernel.children import can_fund, start_child
from steadrun.kernel.commands import Advance, CallTool, Check, Command, Note, Wait
from steadrun.kernel.endings import Stop
from steadrun.kernel.file_order import must_wait
from steadrun.projections.calls import Call
from steadrun.projections.children import unfinished
from steadrun.projections.state import RunState
from steadrun.projections.workflow import WorkflowState

PARALLEL_STEPS = 100

_UNSTARTED = ("new", "screened", "cleared", "awaiting_approval", "awaiting_answer")
_CAN_MOVE = ("new", "screened", "cleared", "interrupted", "suspended")
_KINDS: dict[str, FailureKind] = {"invalid_output": "invalid-input", "step_failure": "partial"}


def proceed(state: RunState, flow: WorkflowState, late: Stop | None) -> Command:
    """`late` is set if its seconds are spent."""
    stop = _reason_to_stop(state, flow, late)
    is_over = bool(stop or flow.ending)
    seconds = None if is_over else state.spend.seconds_left(state.profile.budget)
    if state.progress.checking:
        return Wait(seconds)
    # Someone wants it to end now, and not only to go another way.
    is_urgent = flow.cancelled or (late is not None and stop is late)
    running = [call for call in state.calls if call.phase == "running"]
    for call in state.calls:
        if _is_unwanted(call, is_over) and (settling := _give_up(state, call, is_urgent)):
            return settling
        if step := _next_for(state, call, has_room=len(running) < PARALLEL_STEPS):
            return step
    has_a_group = any(getattr(call.step, "at_once", None) for call in state.calls)
    if not (is_over or has_a_group) and (flow.ready or not flow.turns):
        found = consult(state, "round", flow.turn) if state.profile.has_policy("round") else None
        return found if isinstance(found, Check) else Advance(flow.turn + 1)
    if running:
        unwanted = (call for call in running if _is_unwanted(call, is_over))
        stoppable = (
            c.id for c in unwanted if c.effect == "read" or (is_urgent and not _has_undo(c))
        )
        return Wait(seconds, stop_calls=tuple(stoppable))
    if state.calls or not is_over:
        return Note(RunParked())
    if stop:
        return Note(UndoStarted(step=flow.to_undo.top.id) if flow.to_undo else stop.ending())
    assert isinstance(flow.ending, Returned)
    value = flow.ending.value
    is_prose = isinstance(value, str) and value.strip()
    output = str(value) if is_prose else json.dumps(value, ensure_ascii=False)
    return with_warnings(
        state, RunEnded(status="success", reason="returned", output=output, value=value)
    )


def _reason_to_stop(state: RunState, flow: WorkflowState, late: Stop | None) -> Stop | None:
    if isinstance(raised := flow.ending, Raised):
        return Stop(
            "error", raised.reason, _KINDS.get(raised.reason, "internal-error"), raised.message
        )
    if flow.cancelled:
        return endings.CANCELLED
    if flow.ending:
        return None
    found = consult(state, "round", flow.turn) if state.profile.has_policy("round") else None
    return (None if found is None or isinstance(found, Check) else objection_in(found)) or late


def _is_unwanted(call: Call, is_over: bool) -> bool:
    return call.step is not None and not call.undoes and (is_over or call.dropped)


def _has_undo(call: Call) -> bool:
    return isinstance(call.step, ToolStep) and call.step.undo is not None


def _give_up(state: RunState, call: Call, is_urgent: bool) -> Note | None:
    """Return None if the step must come to its own end."""
    if call.phase == "delegated":
        child = state.children[call.id]
        return None if child.stopping else Note(ChildStopped(key=child.started.key))
    if call.phase in _UNSTARTED:
        fate = "was not tried again" if call.attempt else "was not run"
    elif call.phase in ("interrupted", "in_doubt") and not _has_undo(call):
        # Unless there is a hurry, a person first says what came of a write.
        if not is_urgent and (call.effect == "write" or call.cause == "error"):
            return None
        fate = "was interrupted and may have taken effect"
    else:
        return None
    failure = Failure(kind="cancelled", message=f"this step {fate}: its workflow gave it up.")
    return Note(CallSkipped(call=call.id, failure=failure))


def _next_for(state: RunState, call: Call, has_room: bool) -> Command | None:
    if call.phase not in _CAN_MOVE or subtasks.is_held_up(state.calls, call):
        return None
    if isinstance(call.step, ChildStep):
        return _start(state, call, call.step)
    has_room = has_room and not must_wait(state.calls, call)
    if not has_room and call.phase != "interrupted":
        return None
    command = rounds.next_step(state, call)
    return command if has_room or not isinstance(command, CallTool) else None


def _start(state: RunState, call: Call, step: ChildStep) -> Note | None:
    if len(state.children) >= MAX_CHILDREN:
        message = f"this run has started its limit of {MAX_CHILDREN:,} children."
        return Note(CallSkipped(call=call.id, failure=Failure(kind="unavailable", message=message)))
    # Short of funds, it waits for what its running children will give back.
    running = len(unfinished(state.children))
    if running and (running == step.at_once or not can_fund(state, step.part, step.prompt)):
        return None
    ways = sum(isinstance(one.step, ChildStep) and one.phase == "new" for one in state.calls)
    ways = min(ways, step.at_once - running) if step.at_once else ways
    return start_child(
        state, call.id, step.part, step.prompt, ways=ways, call=call.id, case=step.case
    )

"""`decide`: the next command for a run, given only its state.

The actor records the command's event, folds it and asks again, until it is told to wait. Running,
resuming, replaying and forking are all this.
"""

from steadrun.errors import StoreError
from steadrun.events.run import CancelRequested, HostFailed
from steadrun.kernel import endings
from steadrun.kernel.commands import Command, Note, Wait
from steadrun.kernel.react import react
from steadrun.kernel.rounds import abandon
from steadrun.projections.state import RunState

VERSION = 1
"""Recorded by each run. A change to any decision, or to its wording, raises this and applies only
to runs that recorded the new number, so that older ones still replay."""

MAX_TAKEOVERS = 3


def decide(state: RunState) -> Command:
    if state.at_rest:
        return Wait()
    stop = _reason_to_stop(state)
    if stop is None:
        return react(state)
    if state.progress.asking or any(call.phase == "running" for call in state.calls):
        return Wait(stop_work=True)
    return abandon(state.calls, stop) or Note(stop.ending())


def require_known_kernel(state: RunState) -> None:
    if state.setup.started.kernel > VERSION:
        raise StoreError(f"run {state.run_id} was started by a newer steadrun: upgrade first")


def _reason_to_stop(state: RunState) -> endings.Stop | None:
    """Find what ends the run at once, with no closing summary."""
    match state.halt:
        case CancelRequested():
            return endings.CANCELLED
        case HostFailed(message=message):
            return endings.Stop("error", "host_failure", "host-failure", message)
    if state.ownership.takeovers >= MAX_TAKEOVERS:
        return endings.crashing(MAX_TAKEOVERS)
    budget, progress = state.profile.budget, state.progress
    # A final reply in hand is never thrown away for being late, and nor is the reason for closing.
    has_final_reply = progress.reply and not progress.reply.message.tool_calls
    has_final_reply = has_final_reply and not progress.empty_replies
    if state.spend.seconds_left(budget) == 0 and not has_final_reply and not progress.closing:
        return endings.out_of_time(budget)
    return None

"""`decide`: the next command for a run, given only its state.

The actor records the command's event, folds it and asks again, until it is told to wait. Running,
resuming, replaying and forking are all this.
"""

from steadrun.errors import Unreadable
from steadrun.events.conversation import STEERED
from steadrun.events.run import CancelRequested, HostFailed, RunParked
from steadrun.events.tree import ChildStopped
from steadrun.kernel import direct, endings, strategies, workflow
from steadrun.kernel.commands import Command, Note, Wait
from steadrun.kernel.gating import gated
from steadrun.kernel.rounds import abandon, advance
from steadrun.projections.children import unfinished
from steadrun.projections.ownership import MAX_TAKEOVERS
from steadrun.projections.state import RunState

VERSION = 2
"""Recorded by each claim. A change to any decision, or to its wording, raises this and applies only
after a claim with the new number. So an old run goes on under today's rules, and still replays."""


def decide(state: RunState) -> Command:
    if state.at_rest:
        return Wait()
    progress = state.progress
    stop = _reason_to_stop(state)
    if state.awaits_turn:
        return Note(RunParked())
    if (answered := state.hearing.answered) and not stop:
        return Note(answered.model_copy(update={"reason": STEERED}))
    if state.workflow and (stop is None or stop.status == "timeout"):
        return workflow.proceed(state, state.workflow, stop)
    if stop:
        return _wind_down(state, stop)
    if progress.asking:
        return Wait()
    if progress.withheld:
        return Note(RunParked())
    if progress.checking:
        return Wait(state.spend.seconds_left(state.profile.budget))
    if state.calls:
        return advance(state)
    called = state.setup.started.direct
    return direct.proceed(state, called) if called else gated(state, strategies.proceed(state))


def _wind_down(state: RunState, stop: endings.Stop) -> Command:
    """Stop the work in flight, then the children, and close every call before the ending."""
    running = unfinished(state.children)
    if child := next((child for child in running if not child.stopping), None):
        return Note(ChildStopped(key=child.started.key))
    progress = state.progress
    if progress.asking or progress.checking or any(call.phase == "running" for call in state.calls):
        return Wait(stop_work=True)
    if unstarted := strategies.never_started(state):
        return unstarted
    if running:
        return Note(RunParked())
    return abandon(state.calls, stop) or Note(stop.ending())


def require_known_kernel(state: RunState) -> None:
    if max(state.kernel, state.setup.started.kernel) > VERSION:
        raise Unreadable(f"run {state.run_id} was carried on by a newer steadrun: upgrade first")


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
    has_final_reply = has_final_reply and not (progress.checking and state.spend.out_of_time)
    if state.spend.seconds_left(budget) == 0 and not has_final_reply and not progress.closing:
        return endings.out_of_time(budget)
    return None

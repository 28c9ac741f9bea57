"""Directed: a `read` tool says what comes next, and the run does it and asks again.

Designing a flow takes rules that users may change. They are applied in the tool, whose answers
are recorded, so a design resumes and replays like any other run.
"""

from collections.abc import Iterator
from itertools import count

from steadrun.events.flows import Closing, FlowChanged, Move
from steadrun.events.messages import ToolCall
from steadrun.events.run import RunEnded, RunParked
from steadrun.events.strategies import DirectedSpec
from steadrun.events.tree import StepStarted
from steadrun.kernel import endings
from steadrun.kernel.children import start_child
from steadrun.kernel.commands import Command, Note
from steadrun.kernel.strategies import flow
from steadrun.kernel.strategies.flow_survey import result_of, survey
from steadrun.projections.children import unfinished
from steadrun.projections.state import RunState

MAX_MOVES = 400


def proceed(state: RunState, spec: DirectedSpec) -> Command | RunEnded:
    steps = state.progress.steps
    made = next(number for number in count() if _step(number + 1) not in steps)
    if made:
        (call,) = steps[_step(made)]
        if call.result and call.result.is_error:
            return endings.check_failed("director", result_of(call)).ending()
        if due := _carry_out(state, Move.model_validate_json(result_of(call)), made):
            return due
    if made == MAX_MOVES:
        return endings.check_failed("director", f"no end after {MAX_MOVES} moves.").ending()
    asking = ToolCall(id=_step(made + 1), name=spec.director, arguments="{}")
    return Note(StepStarted(step=asking.id, calls=(asking,)))


def _step(number: int) -> str:
    return f"move #{number}"


def _carry_out(state: RunState, move: Move, number: int) -> Command | RunEnded | None:
    if change := _next_change(state, move, number):
        return Note(change)
    if move.closing:
        return _ending(move.closing)
    if move.trial:
        return flow.next_command(state, survey(state, move.trial.flow, {}, move.trial.key))
    waiting = [question for question in move.questions if question.key not in state.children]
    if waiting and not unfinished(state.children):
        # One at a time, so that a small local model answers each within its time.
        asked = waiting[0]
        return start_child(state, asked.key, asked.part, asked.prompt, ways=2, role=asked.role)
    return Note(RunParked()) if unfinished(state.children) else None


def _next_change(state: RunState, move: Move, number: int) -> FlowChanged | None:
    """A step without calls stays the open one until the next begins, which marks the place."""
    if list(state.progress.steps)[-1] != _step(number):
        return None
    names = [f"{_step(number)}.{index}" for index, _ in enumerate(move.changes, 1)]
    told = names.index(state.progress.step.step) + 1 if state.progress.step else 0
    if told == len(names):
        return None
    return FlowChanged(step=names[told], calls=(), change=move.changes[told])


def _ending(closing: Closing) -> RunEnded:
    if closing.shortfall is None:
        ending = RunEnded(status="success", reason="answered", output=closing.summary)
    else:
        stop = endings.Stop("blocked", "incomplete", "partial", closing.shortfall)
        ending = stop.ending(closing.summary)
    return ending.model_copy(update={"value": closing.value})


def moves_of(state: RunState) -> Iterator[Move]:
    for number in count(1):
        if (calls := state.progress.steps.get(_step(number))) is None:
            return
        yield Move.model_validate_json(result_of(calls[0]))

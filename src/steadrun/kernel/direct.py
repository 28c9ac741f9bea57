"""A run that is one call of a tool. It asks no model, and ends with what the tool returned."""

import json

from steadrun.events.authored import DirectCall
from steadrun.events.messages import ToolCall
from steadrun.events.run import RunEnded
from steadrun.events.tree import StepStarted
from steadrun.kernel.commands import Note
from steadrun.kernel.endings import Stop
from steadrun.projections.outcomes import failure_of, value_of
from steadrun.projections.state import RunState

STEP = "call"


def proceed(state: RunState, direct: DirectCall) -> Note:
    if STEP not in state.progress.steps:
        arguments = json.dumps(direct.arguments, ensure_ascii=False)
        source = ToolCall(id=STEP, name=direct.tool, arguments=arguments)
        return Note(StepStarted(step=STEP, calls=(source,)))
    (call,) = state.progress.steps[STEP]
    if failure := failure_of(call):
        return Note(Stop("error", "tool_failure", failure.kind, failure.message).ending())
    value = value_of(call)
    is_prose = isinstance(value, str) and value.strip()
    output = str(value) if is_prose else json.dumps(value, ensure_ascii=False)
    return Note(RunEnded(status="success", reason="returned", output=output, value=value))

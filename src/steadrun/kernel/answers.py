"""From the model's last word to an ending: its shape is checked, and then its quality."""

from steadrun.events.run import ModelReplied, Nudged, RunEnded
from steadrun.kernel import endings
from steadrun.kernel.checks import consult
from steadrun.kernel.commands import Check, Command, Note
from steadrun.kernel.remembering import with_judgement
from steadrun.kernel.steering import steering_of
from steadrun.projections.retries import RESHAPE
from steadrun.projections.state import RunState

RESHAPE_NUDGE = "That reply is not a valid {name}: {problem}\nReply again, with only the JSON."


def conclude(state: RunState, reply: ModelReplied) -> Command | None:
    """Return None if the reply is no answer, and the loop goes on."""
    message = reply.message
    if reply.finish == "refusal":
        return Note(endings.REFUSED.ending(message.text))
    if message.tool_calls:
        return None
    if reply.finish == "length":
        return Note(endings.CUT_OFF.ending(message.text))
    if message.is_empty:
        return None
    steering = steering_of(state)
    if held := steering.hold_back(state, message.text):
        return held
    if not steering.may_answer(state):
        return None
    return answer_with(state, message.text)


def answer_with(state: RunState, text: str) -> Command:
    ending = RunEnded(status="success", reason="answered", output=text)
    if shape := state.profile.output:
        is_judged = state.progress.purpose == "memory"  # Then the shape has passed already.
        calls = state.progress.findings["output"][0] if is_judged else state.spend.tally.model_calls
        found = consult(state, "output", calls, text=text)
        if isinstance(found, Check):
            return found
        if found.problem and RESHAPE in state.progress.nudges:
            return Note(endings.misshapen(shape.name, found.problem).ending())
        if found.problem:
            nudge = RESHAPE_NUDGE.format(name=shape.name, problem=found.problem)
            return Note(Nudged(reason=RESHAPE, text=nudge))
        ending = ending.model_copy(update={"value": found.value})
    judged = with_judgement(state, ending)
    return with_warnings(state, judged) if isinstance(judged, RunEnded) else judged


def with_warnings(state: RunState, ending: RunEnded) -> Command:
    if ending.status != "success" or not state.profile.has_policy("answer"):
        return Note(ending)
    found = consult(state, "answer", state.progress.sent_back or "", text=ending.output)
    if isinstance(found, Check):
        return found
    warnings = found.value if isinstance(found.value, list) else [found.problem]
    return Note(ending.model_copy(update={"warnings": tuple(map(str, warnings))}))

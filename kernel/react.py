"""The ReAct loop: ask the model, run its calls, and go round until it answers or must stop."""

from steadrun.events.request import ModelRequest
from steadrun.events.run import ModelReplied, ModelRequested, Nudged, RunEnded
from steadrun.kernel import endings
from steadrun.kernel.commands import CallModel, Command, Note, Wait
from steadrun.kernel.loops import repetitions
from steadrun.kernel.rounds import advance
from steadrun.projections.state import RunState

EMPTY_REPLY_RETRIES = 2
CUT_OFF_RETRIES = 2
REPETITIONS_BEFORE_NUDGE = 3

LOOP_NUDGE = (
    "You are repeating the same tool calls and getting the same results. "
    "Try something different, or give your answer."
)
SUMMARY_NUDGE = (
    "This run must stop now: {why} Call no more tools. In Markdown, sum up what you found and did, "
    "and say what is left undone."
)


def react(state: RunState) -> Command:
    progress = state.progress
    if progress.asking:
        return Wait()
    if state.calls:
        return advance(state)
    if progress.closing:
        return _close(state, endings.SUMMARISED[progress.closing])
    if progress.failure:
        return Note(endings.model_failed(progress.failure).ending())
    if progress.reply and (ending := _ending_of(progress.reply)):
        return Note(ending)
    if nudge := _nudge(state):
        return Note(nudge)
    return _ask(state, allow_tools=True)


def _ending_of(reply: ModelReplied) -> RunEnded | None:
    message = reply.message
    if reply.finish == "refusal":
        return endings.REFUSED.ending(message.text)
    if message.tool_calls:
        return None
    if reply.finish == "length":
        return endings.CUT_OFF.ending(message.text)
    if message.is_empty:
        return None
    return RunEnded(status="success", reason="answered", output=message.text)


def _nudge(state: RunState) -> Nudged | None:
    progress, rounds = state.progress, state.profile.budget.rounds
    repeats = repetitions(progress.recent_rounds)
    if progress.empty_replies > EMPTY_REPLY_RETRIES:
        stop = endings.SILENT
    elif progress.cut_off_replies > CUT_OFF_RETRIES:
        stop = endings.CUT_OFF
    elif repeats > REPETITIONS_BEFORE_NUDGE:
        stop = endings.LOOPING
    elif rounds is not None and state.spend.rounds >= rounds:
        stop = endings.OUT_OF_ROUNDS
    elif repeats == REPETITIONS_BEFORE_NUDGE and "repeating" not in progress.nudges:
        return Nudged(reason="repeating", text=LOOP_NUDGE)
    else:
        return None
    return Nudged(reason=stop.reason, text=SUMMARY_NUDGE.format(why=stop.message), stop=True)


def _close(state: RunState, stop: endings.Stop) -> Command:
    progress = state.progress
    if progress.reply and not progress.reply.message.is_empty:
        return Note(stop.ending(progress.reply.message.text))
    if progress.reply or progress.failure or state.spend.seconds_left(state.profile.budget) == 0:
        return Note(stop.ending_with_tally(progress.tools_used))
    return _ask(state, allow_tools=False)


def _ask(state: RunState, allow_tools: bool) -> CallModel:
    request = ModelRequest(
        model=state.profile.model,
        preamble=state.setup.preamble,
        messages=state.context,
        allow_tools=allow_tools,
        turn=state.spend.usage.model_calls,
    )
    event = ModelRequested(hash=request.hash, purpose="round" if allow_tools else "summary")
    return CallModel(event, request, state.spend.seconds_left(state.profile.budget))

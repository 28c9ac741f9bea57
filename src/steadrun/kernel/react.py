"""The ReAct loop: ask the model, run its calls, and go round until it answers or must stop."""

from collections.abc import Sequence

from steadrun.events.run import Nudged, RunEnded
from steadrun.kernel import endings
from steadrun.kernel.answers import conclude, with_warnings
from steadrun.kernel.asking import ask
from steadrun.kernel.checks import police
from steadrun.kernel.commands import Command, Note
from steadrun.kernel.compressing import make_room, overflowed
from steadrun.kernel.conversing import after_round, can_go_on, read_next
from steadrun.kernel.funds import funds_of
from steadrun.kernel.outages import sit_out
from steadrun.kernel.preparing import prepare
from steadrun.kernel.steering import steering_of
from steadrun.projections.state import RunState

EMPTY_REPLY_RETRIES = 2
CUT_OFF_RETRIES = 2
REPETITIONS_BEFORE_NUDGE = 3
LONGEST_CYCLE = 6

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
    if overflowed(state) and (room := make_room(state)):
        return room
    if progress.closing:
        stop = endings.SUMMARISED.get(progress.closing)
        return _close(state, stop) if stop else _sum_up(state)
    if progress.failure:
        return sit_out(state) or Note(endings.model_failed(progress.failure).ending())
    if progress.closed and (outcome := after_round(state)):
        return outcome
    if state.hearing.unread and can_go_on(state) and (reading := read_next(state)):
        return reading
    if progress.reply and (conclusion := conclude(state, progress.reply)):
        return conclusion
    first = police(state) or prepare(state) or read_next(state) or _nudge(state)
    if first is None and (nudge := steering_of(state).steer(state)):
        return Note(nudge)
    return first or make_room(state) or _round(state)


def _sum_up(state: RunState) -> Command:
    """Stopped by its steering, it answers with a summary. An empty one is asked for once more."""
    progress = state.progress
    if progress.failure:
        return sit_out(state) or Note(endings.model_failed(progress.failure).ending())
    if progress.reply and progress.reply.message.text.strip():
        ending = RunEnded(status="success", reason="answered", output=progress.reply.message.text)
        return with_warnings(state, ending)
    if (
        progress.reply
        and progress.empty_replies < 2
        and (again := ask(state, "summary", then_close=False))
    ):
        return again
    return _close(state, endings.SILENT)


def _round(state: RunState) -> Command:
    # Before the first round there is nothing to sum up, so it may have all that there is.
    asking = ask(state, "round", then_close=True)
    if asking is None and not state.spend.rounds:
        asking = ask(state, "round", then_close=False)
    if asking:
        return asking
    funds, limits = funds_of(state), state.profile.limits
    by_money = limits.input_usd and funds.usd / limits.input_usd < funds.tokens
    stop = endings.OUT_OF_MONEY if by_money else endings.OUT_OF_TOKENS
    return _ask_for_summary(stop) if state.spend.rounds else Note(stop.ending())


def _nudge(state: RunState) -> Note | None:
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
        return Note(Nudged(reason="repeating", text=LOOP_NUDGE))
    else:
        return None
    return _ask_for_summary(stop)


def _ask_for_summary(stop: endings.Stop) -> Note:
    return Note(Nudged(reason=stop.reason, text=SUMMARY_NUDGE.format(why=stop.message), stop=True))


def _close(state: RunState, stop: endings.Stop) -> Command:
    progress = state.progress
    if progress.reply and not progress.reply.message.is_empty:
        return Note(stop.ending(progress.reply.message.text))
    tally = Note(stop.ending_with_tally(progress.tools_used))
    if progress.reply or progress.failure or state.spend.seconds_left(state.profile.budget) == 0:
        return tally
    return make_room(state) or ask(state, "summary", then_close=False) or tally


def repetitions(rounds: Sequence[object]) -> int:
    """Count how often the latest cycle of rounds has come in a row: A B A B A B gives 3.

    A round includes its results, so polling that sees a change is no cycle.
    """
    best = min(1, len(rounds))
    for period in range(1, min(LONGEST_CYCLE, len(rounds) // 2) + 1):
        length = period
        while length < len(rounds) and rounds[-1 - length] == rounds[-1 - length + period]:
            length += 1
        best = max(best, length // period)
    return best

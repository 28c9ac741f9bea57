"""Between a run's rounds: a message to read, a hand-off, or a tool's result that ends it."""

from steadrun.events.conversation import HandedOff, MessageRead
from steadrun.kernel.answers import answer_with
from steadrun.kernel.checks import consult, objection_in
from steadrun.kernel.commands import Check, Command, Note
from steadrun.projections.state import RunState


def after_round(state: RunState) -> Command | None:
    """The first call that succeeded, of those that end the agent's part, has its way."""
    for call in state.progress.closed:
        spec = call.spec_in(state.profile)
        if spec is None or call.result is None or call.result.is_error:
            continue
        if spec.handoff:
            return Note(HandedOff(agent=spec.handoff))
        if spec.final:
            whole = call.returned and (call.returned.full or call.returned.output)
            return answer_with(state, whole or call.result.text)
    return None


def read_next(state: RunState) -> Command | None:
    """What is left unread is answered all the same, by the turn that was queued for it."""
    rounds = state.profile.budget.rounds
    if not state.hearing.unread or (rounds is not None and state.spend.rounds >= rounds):
        return None
    message = state.hearing.unread[0]
    if state.profile.has_policy("round"):
        found = consult(state, "message", message.turn, text=message.text)
        if isinstance(found, Check):
            return found
        if objection_in(found):
            return None
    return Note(MessageRead(turn=message.turn))


def can_go_on(state: RunState) -> bool:
    """Whether the reply in hand is a plain one, on which nothing has been done to end the run."""
    progress = state.progress
    is_plain = progress.reply is not None and progress.reply.finish == "stop"
    is_fresh = progress.purpose == "round" and "answer" not in progress.findings
    return is_plain and is_fresh and not state.profile.gated

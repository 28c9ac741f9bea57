"""The model's context: the conversation as the next request will carry it."""

from steadrun.events import run
from steadrun.events.base import Event
from steadrun.events.messages import AssistantMessage, UserMessage
from steadrun.events.transcript import Transcript
from steadrun.projections.calls import Call


def evolve_context(context: Transcript, event: Event, finished: tuple[Call, ...]) -> Transcript:
    """`finished` is the round that this event completed. Its results enter in the calls' order."""
    if finished:
        return context.plus(*(call.result for call in finished if call.result))
    match event:
        case run.ModelReplied() if not event.message.is_empty:
            return context.plus(event.message)
        case run.Nudged():
            return context.plus(UserMessage(text=event.text))
        case run.RunEnded() if not isinstance(context.last, AssistantMessage):
            # The next run of the session then follows an ordinary reply.
            return context.plus(AssistantMessage(text=event.output))
    return context

"""Whether a queued run has had its turn, and the messages that a run has yet to read."""

from typing import NamedTuple

from steadrun.events import run
from steadrun.events.base import Event
from steadrun.events.conversation import MessageRead, MessageReceived, TurnCame


class Hearing(NamedTuple):
    is_held: bool = False
    """Its turn has not come. That stays so if it ends first."""
    answered: run.RunEnded | None = None
    """Set if an earlier turn has read its prompt."""
    unread: tuple[MessageReceived, ...] = ()
    read: tuple[str, ...] = ()
    """The turns whose prompts it has read."""


def evolve_hearing(hearing: Hearing, event: Event) -> Hearing:
    match event:
        case TurnCame():
            return hearing._replace(is_held=False, answered=event.answered)
        case MessageReceived():
            return hearing._replace(unread=(*hearing.unread, event))
        case MessageRead():
            return hearing._replace(unread=hearing.unread[1:], read=(*hearing.read, event.turn))
        case run.RunForked():
            return hearing._replace(is_held=False, answered=None)
    return hearing

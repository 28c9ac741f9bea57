"""What the kernel asks of the actor. A command's event is committed before it is carried out."""

from collections.abc import Mapping
from dataclasses import dataclass

from pydantic import JsonValue

from steadrun.events.base import Decision
from steadrun.events.checks import CheckStarted
from steadrun.events.request import ModelRequest
from steadrun.events.run import ModelRequested, ToolStarted
from steadrun.projections.calls import Call


@dataclass(frozen=True, slots=True)
class Note:
    """Record a decision that needs nothing else done: a nudge, a question, the ending."""

    event: Decision


@dataclass(frozen=True, slots=True)
class CallModel:
    event: ModelRequested
    request: ModelRequest
    seconds: float | None


@dataclass(frozen=True, slots=True)
class CallTool:
    event: ToolStarted
    call: Call
    timeout: float | None
    delay: float = 0


@dataclass(frozen=True, slots=True)
class Check:
    """Have the actor find something out. It changes nothing, so a crash only repeats it."""

    event: CheckStarted
    question: Mapping[str, JsonValue]


@dataclass(frozen=True, slots=True)
class ScreenCall:
    """Have the user's code check a call. It changes nothing, so only its outcome is recorded."""

    call: Call


@dataclass(frozen=True, slots=True)
class Advance:
    """Give a workflow's code its next turn. That does nothing, so only its outcome is recorded."""

    turn: int


@dataclass(frozen=True, slots=True)
class Wait:
    """Nothing more to decide until an outcome or a signal comes."""

    seconds: float | None = None
    """Record that the deadline has passed if nothing comes for this long."""
    stop_work: bool = False
    """Stop whatever is in flight, which then reports how it ended."""
    stop_calls: tuple[str, ...] = ()
    """Stop only these."""


Work = CallModel | CallTool | Check
Command = Note | Work | ScreenCall | Advance | Wait

"""What the runtime, the supervisor and the run actors say to one another.

Commands go down and replies come up, in order. None of it is truth: that is in the log.
A run goes by its `key`, which is its id scoped by its tenant.
"""

import asyncio
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, Protocol

from steadrun.actors.code import PickledCode
from steadrun.actors.workspace import Workspace
from steadrun.errors import SteadrunError
from steadrun.profiles.code import Code
from steadrun.projections.result import Result
from steadrun.providers.model import Model

HEARTBEAT_SECONDS = 1


@dataclass(frozen=True)
class Job:
    """Carry a run on until it ends or waits."""

    key: str
    code: Code | PickledCode
    models: Mapping[str, Model]
    """All but the scripted one, which the code holds."""
    workspace: Workspace | None
    stream: bool = False
    shares: bool = False
    """It runs no tool, so it needs no isolation from others of its tree that run none."""


@dataclass(frozen=True)
class Prefetch:
    """A job for this long run is likely to follow: fold its log meanwhile."""

    key: str


@dataclass(frozen=True)
class WarmUp:
    """Have an actor ready for the first job."""


@dataclass(frozen=True)
class Release:
    """Stop working on a run, and leave it to be resumed."""

    key: str
    drain: float = 0
    """How long the calls in flight may take to finish. No new one starts."""
    for_writes: float = math.inf
    """A write that is cut short is left in doubt, so only a process that must end sets this."""


@dataclass(frozen=True)
class Withdraw:
    """Take a run out of the queue, if it is still there."""

    key: str


@dataclass(frozen=True)
class Stop:
    """Release every run, give writes that outlived their runs this long, and report `Stopped`."""

    grace: float = 0


Command = Job | Prefetch | WarmUp | Release | Withdraw | Stop


@dataclass(frozen=True)
class Ready:
    owner: str | None = None
    """A run actor's name in the claims that it makes."""


@dataclass(frozen=True)
class Heartbeat:
    """A busy actor's event loop still turns."""


@dataclass(frozen=True)
class JobDone:
    """A job is over. `ending` spares a read of the log, if the run ended."""

    key: str
    ending: Result | None = None
    error: SteadrunError | None = None
    may_pass: bool = False
    """The error is of the agent's resources, and a later try may succeed."""


@dataclass(frozen=True)
class Resized:
    nodes: int


@dataclass(frozen=True)
class Retiring:
    """The actor should take no more runs."""


@dataclass(frozen=True)
class Stopped:
    pass


@dataclass(frozen=True)
class Printed:
    channel: Literal["stdout", "stderr"]
    text: str


@dataclass(frozen=True)
class Wrote:
    """A piece of the reply to the request at `seq`."""

    key: str
    seq: int
    offset: int
    text: str


Reply = Ready | Heartbeat | JobDone | Resized | Retiring | Stopped | Printed | Wrote


class Lost(Exception):
    """The actor behind a mailbox has died."""


class Mailbox(Protocol):
    """A run actor or a supervisor, in this process or another."""

    def send(self, command: Command) -> None: ...

    async def news(self) -> list[Reply]:
        """Wait for news, and take all that there is. Raise Lost if none can ever come."""
        ...

    def kill(self) -> None: ...


class Outbox:
    def __init__(self, owner: str | None = None) -> None:
        self._items: list[Reply] = [Ready(owner)]
        self._posted = asyncio.Event()

    def post(self, item: Reply) -> None:
        self._items.append(item)
        self._posted.set()

    async def take(self) -> list[Reply]:
        while not self._items:
            self._posted.clear()
            await self._posted.wait()
        items, self._items = self._items, []
        return items

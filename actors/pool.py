"""The pool of run actors: which one takes a run, and when to grow or shrink. Starts nothing."""

import math
import time
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from steadrun.actors.messages import Job, Mailbox
from steadrun.actors.workspace import Workspace
from steadrun.events.tree import root_of
from steadrun.machine import cores
from steadrun.tenancy import unscoped

IDLE_SECONDS = 60
MOST_SHARING = 32
FEWEST_LINGERING = 8
"""Retired actors that may wait for their late writes, however low the limit on actors is."""


@dataclass(frozen=True)
class Limits:
    max_actors: int
    """For each node."""
    runs_per_actor: int = 1
    starting_at_once: int = field(default_factory=cores)


@dataclass(eq=False)
class Ticket:
    job: Job
    crashes: int = 0
    fruitless_crashes: int = 0
    """In a row, with nothing added to the run's log."""
    seq: int = 0
    """Where the log stood at the last crash."""
    crashed_at: float = -math.inf
    released: bool = False

    @cached_property
    def tenant(self) -> str:
        return unscoped(self.job.key)[0]

    @property
    def alone(self) -> bool:
        """A run that may be what kills its actor must not take others with it a third time.

        One crash proves little: when a node dies, all its runs need actors at once.
        """
        return self.crashes > 1


@dataclass(eq=False)
class Member:
    mailbox: Mailbox
    workspace: Workspace | None
    tickets: dict[str, Ticket] = field(default_factory=dict)
    started_at: float = field(default_factory=lambda: time.monotonic())
    owner: str | None = None
    heard_at: float = 0
    unused: bool = False
    """It was started ahead of any job, and takes the workspace of its first."""
    ready: bool = False
    spent: bool = False
    stopping: bool = False
    idle_since: float = field(default_factory=time.monotonic)

    @property
    def reserved(self) -> bool:
        """A run that must be alone is its actor's first."""
        return bool(self.tickets) and next(iter(self.tickets.values())).alone

    @property
    def can_share(self) -> bool:
        return len(self.tickets) < MOST_SHARING and all(t.job.shares for t in self.tickets.values())


class Pool:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self.members: list[Member] = []
        self.nodes = 1
        self.seconds_to_start = 0.0
        """What the latest actor took."""
        self._handovers: deque[tuple[float, Workspace | None]] = deque()

    def note_handover(self, member: Member) -> None:
        """A place has come free while runs were queued."""
        self._handovers.append((time.monotonic(), member.workspace))

    def _places_coming(self) -> Counter[Workspace | None]:
        """Expect as many to come free during an actor's start as did during the last such span."""
        since = time.monotonic() - self.seconds_to_start
        while self._handovers and self._handovers[0][0] <= since:
            self._handovers.popleft()
        return Counter(workspace for _, workspace in self._handovers)

    @property
    def _in_service(self) -> int:
        """One that only waits for a hung write keeps no place from other runs."""
        return sum(not member.stopping for member in self.members)

    def lingering_too_long(self) -> list[Member]:
        """Return the oldest of the retired, if there are more than memory should hold."""
        lingering = sorted((m for m in self.members if m.stopping), key=lambda m: m.idle_since)
        return lingering[: -max(FEWEST_LINGERING, self.nodes * self._limits.max_actors)]

    def with_room(self) -> list[Member]:
        return [
            member
            for member in self.members
            if member.ready
            and not member.spent
            and (self._has_a_place(member) or member.can_share)
            and not member.reserved
        ]

    def _has_a_place(self, member: Member) -> bool:
        return len(member.tickets) < self._limits.runs_per_actor

    def fit(self, ticket: Ticket, members: Iterable[Member]) -> Member | None:
        for member in members:
            suits = member.unused or member.workspace == ticket.job.workspace
            if suits and not self._has_a_place(member):
                theirs = root_of(next(iter(member.tickets)))
                suits = ticket.job.shares and root_of(ticket.job.key) == theirs
            if suits and not (ticket.alone and member.tickets):
                return member
        return None

    def to_start(self, queue: Iterable[Ticket]) -> Iterator[Workspace | None]:
        """Yield a workspace for each actor that the queue calls for and the limits allow.

        A run that will get a place sooner by waiting calls for none.
        """
        starting = Counter(member.workspace for member in self.members if not member.ready)
        allowed = min(
            self.nodes * self._limits.starting_at_once - starting.total(),
            self.nodes * self._limits.max_actors - self._in_service,
        )
        places: Counter[Workspace | None] = Counter()
        places.subtract(self._places_coming())
        for ticket in queue:
            if allowed <= 0:
                return
            workspace, per_actor = ticket.job.workspace, self._limits.runs_per_actor
            places[workspace] += per_actor if ticket.alone else 1
            if math.ceil(places[workspace] / per_actor) > starting[workspace]:
                starting[workspace] += 1
                allowed -= 1
                yield workspace

    def to_stop(self, runs_are_queued: bool) -> list[Member]:
        """Choose among actors with no run: the spent, the long idle, and one that is in the way."""
        empty = [m for m in self.members if m.ready and not m.tickets and not m.stopping]
        warm = sorted((member for member in empty if not member.spent), key=lambda m: m.idle_since)
        if runs_are_queued and self._in_service >= self.nodes * self._limits.max_actors:
            surplus = warm[:1]
        else:
            surplus = [m for m in warm[:-1] if time.monotonic() - m.idle_since > IDLE_SECONDS]
        return [member for member in empty if member.spent] + surplus

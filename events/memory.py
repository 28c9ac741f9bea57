"""The events of a memory namespace's stream, and what the `memory` tools record in a run's."""

from typing import ClassVar

from steadrun.events.base import Event, Value, rare


def memory_stream(namespace: str) -> str:
    return f"memory:{namespace}"


class MemoryForgotten(Event):
    """Names what goes by id, so that the stream holds nothing that a run said."""

    kind: ClassVar = "memory_forgotten"
    mentions: tuple[str, ...] = ()
    everything: bool = False


class MemoryLimitSet(Event):
    """The limit decides evictions, so a rebuild must find it in the log and not in a setting."""

    kind: ClassVar = "memory_limit_set"
    entries: int


class Claim(Value):
    """Something offered to persistent memory."""

    text: str
    type: str = "fact"
    importance: int = 5
    key: str | None = None
    tags: tuple[str, ...] = ()
    evidence: tuple[str, ...] = ()
    lifetime_days: float | None = None


class Judgement(Value):
    kept: tuple[Claim, ...] = ()
    outdated: tuple[str, ...] = ()
    """The ids of entries that no longer hold."""


class NotedFinding(Value):
    text: str
    importance: int
    evidence: tuple[str, ...]
    dimension: str
    details: dict[str, str]


class MemoryFacts(Value):
    """Stored under `FACTS_KEY` in a `tool_returned`, whose commit makes it happen exactly once."""

    saved: Claim | None = None
    noted: NotedFinding | None = None
    used: tuple[str, ...] = ()
    forgotten: tuple[str, ...] = rare(())
    """The ids of mentions."""


FACTS_KEY = "memory"

"""The events of a memory namespace's stream, and what the `memory` tools record in a run's."""

from typing import ClassVar

from steadrun.credentials import discloses_a_secret
from steadrun.events.base import Event, Value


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

    @property
    def is_a_secret(self) -> bool:
        label = (self.key or "").replace("_", " ")
        # "wifi_password" names what a bare value is.
        is_bare = len(self.text.split()) <= 2
        return discloses_a_secret(f"{label}: {self.text}" if is_bare else self.text)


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


FACTS_KEY = "memory"

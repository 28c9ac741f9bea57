"""The events by which the kernel consults what it cannot compute: users' code, files, memory."""

from typing import ClassVar

from pydantic import JsonValue

from steadrun.events.base import Decision, Outcome, rare


class CheckStarted(Decision):
    kind: ClassVar = "check_started"
    check: str
    subject: str = ""
    """Tells apart the occasions on which one check is made."""


class Finding(Outcome):
    """What came of the check in flight."""


class CheckReturned(Finding):
    kind: ClassVar = "check_returned"
    is_progress: ClassVar = True
    value: JsonValue = None
    problem: str | None = None


class SkillLoaded(Finding):
    kind: ClassVar = "skill_loaded"
    name: str
    instructions: str
    allowed_tools: tuple[str, ...] | None = None
    unmatched: tuple[str, ...] = rare(())
    """Those of its `allowed-tools`, as written, that the agent has nothing like."""


class MemoryRecalled(Finding):
    kind: ClassVar = "memory_recalled"
    text: str
    """Joins the instructions, for the rest of the run."""
    entries: tuple[str, ...] = ()

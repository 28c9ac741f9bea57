"""The events of a session's stream. A session lists its runs and copies nothing from them."""

from typing import ClassVar

from steadrun.events.base import Event


def session_stream(name: str) -> str:
    return f"session:{name}"


class SessionContinued(Event):
    kind: ClassVar = "session_continued"
    run_id: str

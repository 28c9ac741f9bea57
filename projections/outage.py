"""The outage that a run is sitting out, if any."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Literal

from steadrun.events import run
from steadrun.events.base import Record

Subject = Literal["model", "resources"]


@dataclass(frozen=True, slots=True)
class Outage:
    of: Subject
    since: datetime
    message: str = ""
    lasted: float = 0
    """Until its latest failure."""
    worked: float = 0
    """The seconds that the latest failed call took."""
    deferrals: int = 0
    due_at: datetime | None = None
    """Set while the run waits."""
    brief: bool = False


def evolve_outage(outage: Outage | None, record: Record) -> Outage | None:
    match event := record.event:
        case run.ModelFailed() if event.failure.retryable:
            return _failed(outage, "model", record, event.failure.message, event.seconds)
        case run.HostDeferred():
            outage = replace(_failed(outage, "resources", record, event.message), brief=event.brief)
    if outage is None:
        return None
    match event:
        case run.Deferral():
            due_at = record.at + timedelta(seconds=event.seconds)
            return replace(outage, deferrals=outage.deferrals + 1, due_at=due_at)
        case run.TimeReached():
            return replace(outage, due_at=None)
        case run.RunClaimed() if outage.of == "resources":
            return None
        case run.ModelReplied() | run.RunForked() | run.CancelRequested() | run.RunEnded():
            return None
    return outage


def _failed(
    outage: Outage | None, of: Subject, record: Record, message: str, worked: float = 0
) -> Outage:
    outage = outage if outage and outage.of == of else Outage(of, record.at)
    lasted = (record.at - outage.since).total_seconds()
    return replace(outage, message=message, lasted=lasted, worked=worked)

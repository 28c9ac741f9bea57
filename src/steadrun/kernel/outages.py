"""Sitting out an outage: how long to wait before the next try, and when to give up."""

from datetime import datetime

from steadrun.events.run import HostDeferred, HostFailed, ModelDeferred, RunParked
from steadrun.kernel.commands import Note
from steadrun.projections.state import RunState

FIRST_PAUSE, LONGEST_PAUSE = 5, 300
BRIEF_PAUSES = 5
"""Every run's resources get these. Only a run with `outage`, or with work behind it, gets more."""


def sit_out(state: RunState) -> Note | None:
    """For a run whose model call has failed. None if it must end."""
    outage, limit, failure = state.outage, state.profile.outage, state.progress.failure
    if not (limit and outage and outage.of == "model" and failure and failure.retryable):
        return None
    if outage.due_at:
        return Note(RunParked())
    if (left := limit - outage.lasted) <= 0:
        return None
    seconds, again = min(_pause(FIRST_PAUSE, outage.deferrals), left), outage.deferrals > 0
    return Note(ModelDeferred(seconds=max(seconds, 0.001), again=again, excused=outage.worked))


def resources_failed(
    state: RunState, message: str, now: datetime, first_pause: float, caller_stays: bool
) -> HostDeferred | HostFailed:
    outage = state.outage if state.outage and state.outage.of == "resources" else None
    tries, lasted = (outage.deferrals, (now - outage.since).total_seconds()) if outage else (0, 0)
    is_early = tries < BRIEF_PAUSES
    if not (is_early or state.ownership.claims or lasted < (state.profile.outage or 0)):
        return HostFailed(message=message)
    return HostDeferred(
        message=message,
        seconds=_pause(max(first_pause, 0.001), tries),
        brief=is_early and caller_stays,
        again=outage is not None and not outage.brief,
    )


def _pause(first: float, earlier: int) -> float:
    return float(min(first * 2 ** min(earlier, 30), LONGEST_PAUSE))

"""When a schedule falls due."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import islice, takewhile
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from cronsim import CronSim, CronSimError

from steadrun.errors import SetupError
from steadrun.events.schedules import ScheduleSet

MOST_COUNTED = 100_000
"""Of the times that a cron schedule has missed."""


def zone_named(name: str) -> str:
    try:
        return ZoneInfo(name.strip()).key
    except (ZoneInfoNotFoundError, ValueError, OSError):
        for known in available_timezones():
            if known.lower() == name.strip().lower():
                return known
    raise SetupError(f"there is no time zone {name[:100]!r}: give one such as Europe/Oslo")


def first_after(schedule: ScheduleSet, moment: datetime) -> datetime:
    """An interval counts from `moment`."""
    if schedule.every is not None:
        return moment + timedelta(seconds=schedule.every)
    try:
        return next(_cron_times(schedule, moment))
    except CronSimError as error:
        raise SetupError(f"{schedule.cron!r} is no cron expression: {error}") from None
    except StopIteration:
        raise SetupError(f"the cron expression {schedule.cron!r} never falls due") from None


def due_by(schedule: ScheduleSet, first: datetime, now: datetime) -> tuple[datetime, int]:
    """Return the latest due time from `first` until `now`, and how many came before it."""
    if schedule.every is not None:
        earlier = (now - first) // (period := timedelta(seconds=schedule.every))
        return first + earlier * period, earlier
    passed = takewhile(lambda due: due <= now, _cron_times(schedule, first))
    later = list(islice(passed, MOST_COUNTED))
    if len(later) == MOST_COUNTED:
        zone = ZoneInfo(schedule.timezone)
        back = CronSim(str(schedule.cron), (now + timedelta(microseconds=1)).astimezone(zone), True)
        later[-1] = next(back).astimezone(UTC)
    return later[-1] if later else first, len(later)


def _cron_times(schedule: ScheduleSet, after: datetime) -> Iterator[datetime]:
    """As in Debian's cron, a fixed time runs once, and one that the clocks skip straight after."""
    times = CronSim(str(schedule.cron), after.astimezone(ZoneInfo(schedule.timezone)))
    return (due for local in times if (due := local.astimezone(UTC)) > after)

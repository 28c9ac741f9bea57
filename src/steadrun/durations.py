"""Durations, as people write them."""

import math
import re
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta

from steadrun.errors import SetupError

Duration = float | timedelta | str
"""Seconds, or text such as "90s", "10m", "2h" or "3d"."""

LONGEST_SECONDS = 100 * 366 * 86_400

_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_NUMBER = r"[0-9]+(?:\.[0-9]+)?"
_WRITTEN = re.compile(rf"{_NUMBER}|(?:{_NUMBER} ?[smhdw] ?){{1,5}}")


def seconds_in(duration: object, what: str) -> float:
    seconds = math.nan
    if isinstance(duration, timedelta):
        seconds = duration.total_seconds()
    elif isinstance(duration, int | float) and not isinstance(duration, bool):
        seconds = duration
    elif isinstance(duration, str) and (found := _WRITTEN.fullmatch(duration.strip().lower())):
        seconds = sum(
            float(n) * _UNITS[unit] for n, unit in re.findall(rf"({_NUMBER}) ?(\w?)", found[0])
        )
    if not 0 <= seconds <= LONGEST_SECONDS:
        raise SetupError(
            f"{what} must be a duration of up to 100 years, such as 90s, 10m, 2h or 3d, "
            f"and not {str(duration)[:50]!r}"
        )
    return float(seconds)


def moment_in(given: object, what: str, now: datetime) -> datetime:
    """Read a date, a time, or a duration before `now`. One with no zone is in UTC."""
    if isinstance(given, date | str):
        with suppress(ValueError):
            found = datetime.fromisoformat(str(given).strip())
            return found if found.tzinfo else found.replace(tzinfo=UTC)
    try:
        return now - timedelta(seconds=seconds_in(given, what))
    except SetupError:
        raise SetupError(
            f"{what} must be a date such as 2030-01-31, a time in that form, or an age such as "
            f"30d, and not {str(given)[:50]!r}"
        ) from None

"""Turning a person's approval into a grant that outlasts the call."""

import re
from datetime import UTC, datetime, timedelta

from steadrun.errors import Refused
from steadrun.events.store import Store
from steadrun.kernel import signals
from steadrun.projections.state import RunState
from steadrun.tools.authored import changes

FOR_GOOD = "always"
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}


def lifetime_of(written: str) -> timedelta | None:
    """None is for good."""
    if (text := written.strip().lower()) == FOR_GOOD:
        return None
    found = re.fullmatch(r"([0-9]{1,5}) ?([smhd])", text)
    if found is None or not int(found[1]):
        raise Refused(f"{written[:50]!r} is no time for a grant: write 90s, 30m, 2h, 7d or always")
    return timedelta(seconds=int(found[1]) * _SECONDS[found[2]])


def end_of(lifetime: timedelta | None) -> datetime | None:
    return None if lifetime is None else datetime.now(UTC) + lifetime


def grant_pending(
    store: Store, lifetime: timedelta | None, state: RunState, call_id: str | None
) -> None:
    chosen = signals.approve(state, call_id, None).call
    screening = next(call.screening for call in state.pending if call.id == chosen)
    if screening is None or screening.grants is None:
        raise Refused(f"call {chosen} asks for no grant: approve it without one")
    changes.grant(store, screening.grants, allow=True, until=end_of(lifetime))

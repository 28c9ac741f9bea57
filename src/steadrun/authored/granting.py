"""Turning a person's approval into a grant that outlasts the call."""

import re
from datetime import UTC, datetime, timedelta

from steadrun.errors import Refused
from steadrun.events.authored import GrantRequest
from steadrun.kernel import signals
from steadrun.projections.state import RunState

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


def grant_asked_for(state: RunState, approval: signals.Approve) -> GrantRequest:
    if approval.arguments is not None:
        raise Refused("a grant is for the call as it was asked: give a grant or an edit")
    call = approval.pending_in(state, "awaiting_approval")
    if call.screening is None or call.screening.grants is None:
        raise Refused(f"call {call.id} asks for no grant: approve it without one")
    return call.screening.grants

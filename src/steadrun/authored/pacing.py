"""Keeping a tool's requests to its source's rate, across calls, runs and processes."""

import re
from datetime import datetime, timedelta

from steadrun.events.authored import Definition, TurnTaken
from steadrun.events.base import Record
from steadrun.events.store import Conflict, Store

LATE_SECONDS = 1
"""A turn missed by more is lost, or requests would leave all at once after a stop."""

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}
_RATE = re.compile(
    r"(?<![\d.,])(\d[\d,]{0,11}(?:\.\d+)?) ?(?:(?:api )?(?:req\w*|calls?|quer\w+) ?)?"
    r"(?:/|per|an?|every) ?(\d{1,5})? ?(s|sec|second|m|min|minute|h|hr|hour|d|day)s?\b"
)


def gap_of(definition: Definition) -> tuple[float, float] | None:
    """Return the seconds that each request uses up, and how far ahead of time they may leave.

    Without a `rate`, the first that `limits` states counts. A limit by the hour or the day is an
    allowance, which may be spent at once; a shorter one is kept by even spacing.
    """
    source = definition.source
    found = source and _RATE.search((source.rate or source.limits).lower())
    if not found or not (requests := float(found[1].replace(",", ""))):
        return None
    period = max(int(found[2] or 1), 1) * _SECONDS[found[3][0]]
    if period < 3600 or requests < 2:
        return period / requests, 0
    # Half at once and half spread out, so that no stretch of that length holds more than all.
    gap = period / (requests / 2)
    return gap, (requests // 2 - 1) * gap


def take_turn(store: Store, origin: str, gap: float, ahead: float) -> datetime:
    """Return when the request may leave. All tools share an origin's turns."""
    stream = f"turns:{origin}"
    while True:
        last, turn = store.last(stream), store.now()
        if last and isinstance(last.event, TurnTaken):
            turn = max(turn, last.event.leaves + timedelta(seconds=gap))
        try:
            store.append([Record.new(stream, last.seq + 1 if last else 1, TurnTaken(leaves=turn))])
        except Conflict:
            continue
        return turn - timedelta(seconds=ahead)

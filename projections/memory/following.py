"""Keeping memory's tables level with the log. Every reader does it first.

An event that changes memory gets a commit of its own, and the next event is folded against the
tables. So the result cannot depend on who caught up, or when.
"""

import secrets
import threading
from collections import defaultdict
from contextlib import suppress

from steadrun.errors import Unreadable
from steadrun.events.store import Conflict, Statement, Store
from steadrun.projections.memory import tables
from steadrun.projections.memory.fold import KINDS, OPENING_KINDS, Fold
from steadrun.projections.memory.tables import NAME

EVENTS_PER_STRETCH = 2000

_turns: dict[str, threading.Lock] = defaultdict(threading.Lock)
"""Spares the threads of one process a race that all but one would lose."""


def rebuild(store: Store) -> int:
    """Recreate memory from the log, and return the number of persistent entries."""
    _reset(store)
    catch_up(store)
    return int(store.query("SELECT count(*) FROM memory_entries")[0][0])


def catch_up(store: Store) -> None:
    newest = store.position()
    with _turns[store.address.location]:
        while (start := store.checkpoint(NAME)) is None or start < newest:
            if start is None:
                _reset(store)
                continue
            with suppress(Conflict):  # Another process did this stretch.
                _follow(store, start, min(newest, start + EVENTS_PER_STRETCH))


def _reset(store: Store) -> None:
    store.project(NAME, None, 0, list(tables.creation(secrets.token_hex(8))))


def _follow(store: Store, start: int, end: int) -> None:
    build, fold = tables.build_token(store), Fold(store)
    if store.checkpoint(NAME) != start:
        raise Conflict

    def commit(position: int, statements: list[Statement]) -> int:
        # A rebuild can bring the checkpoint back to `start`, so the commit's own check does not
        # prove that the tables stood still while they were read. These two, in this order, do.
        if store.checkpoint(NAME) != start or tables.build_token(store) != build:
            raise Conflict
        store.project(NAME, start, position, statements)
        return position

    openings = {change.position for change in store.changes(start, end, OPENING_KINDS)}
    for change in store.changes(start, end, KINDS):
        with suppress(Unreadable):  # That run's loss, and no other's.
            if statements := fold.statements(change, change.position in openings):
                start = commit(change.position, statements)
    if start < end:
        commit(end, [])

"""Keeping memory's tables level with the log. Every reader does it first.

An event that changes memory gets a commit of its own, and the next event is folded against the
tables. So the result cannot depend on who caught up, or when.
"""

import secrets
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

from steadrun.errors import Unreadable
from steadrun.events.follower import Commit, Follower
from steadrun.events.store import Conflict, Statement, Store
from steadrun.projections.memory import tables
from steadrun.projections.memory.fold import KINDS, OPENING_KINDS, Fold
from steadrun.projections.memory.tables import NAME

EVENTS_PER_STRETCH = 2000

_turns: dict[str, threading.Lock] = defaultdict(threading.Lock)
"""Spares the threads of one process a race that all but one would lose."""


def rebuild(store: Store) -> int:
    """Recreate memory from the log, and return the number of persistent entries."""
    with _turns[store.address.location]:
        _FOLLOWER.rebuild(store)
    return int(store.query("SELECT count(*) FROM memory_entries")[0][0])


def catch_up(store: Store) -> None:
    with _turns[store.address.location]:
        _FOLLOWER.catch_up(store)


def _commits(store: Store, start: int, end: int) -> Iterator[Commit]:
    build, fold_of = tables.build_token(store), cache(lambda name: Fold(store.of_tenant(name)))

    def require_unmoved() -> None:
        # A rebuild can bring the checkpoint back to `start`, so the commit's own check does not
        # prove that the tables stood still while they were read. These two, in this order, do.
        if store.checkpoint(NAME) != start or tables.build_token(store) != build:
            raise Conflict

    require_unmoved()
    openings = {change.position for change in store.changes(start, end, OPENING_KINDS)}
    for change in store.changes(start, end, KINDS):
        statements: list[Statement] = []
        with suppress(Unreadable):  # That run's loss, and no other's.
            statements = fold_of(change.tenant).statements(change, change.position in openings)
        if statements:
            require_unmoved()
            yield (start := change.position), statements
    if start < end:
        require_unmoved()
        yield end, []


_FOLLOWER = Follower(
    NAME, _commits, lambda: tables.creation(secrets.token_hex(8)), EVENTS_PER_STRETCH
)

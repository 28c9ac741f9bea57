"""What is due: a row for each tree or schedule that has work now, or will have at a known time.

A tree that waits for a person, with no deadline, has no row and costs nothing.
"""

from collections.abc import Collection, Iterator
from contextlib import suppress

from steadrun.errors import UnknownRun, Unreadable
from steadrun.events.follower import Commit, Follower
from steadrun.events.kinds import KNOWN, SCHEDULING_KINDS
from steadrun.events.run import RunEnded, run_stream
from steadrun.events.store import Appended, Statement, Store
from steadrun.events.tree import root_of
from steadrun.projections.children import unfinished
from steadrun.projections.runs import read_run
from steadrun.projections.schedules import schedule_of
from steadrun.projections.state import RunState, fold

NOW = 0.0
"""Due whatever the clock says."""
EVENTS_PER_COMMIT = 20_000
SCHEDULE_MARK = "\t"
"""Sets a schedule's name apart from the ids of runs, which are printable."""

_TABLE = f"due_runs_{KNOWN}"
"""Two releases share a store during a deploy, and one may not know what wakes the other's runs."""
_SCHEMA = (
    f"DROP TABLE IF EXISTS {_TABLE}",
    f"CREATE TABLE {_TABLE} (run_id TEXT PRIMARY KEY, agent TEXT NOT NULL, "
    "due DOUBLE PRECISION NOT NULL, position BIGINT NOT NULL)",
    f"CREATE INDEX {_TABLE}_by_agent ON {_TABLE} (agent, due, position)",
    f"CREATE INDEX {_TABLE}_by_time ON {_TABLE} (due, position)",
)
_UPSERT = (
    f"INSERT INTO {_TABLE} VALUES (?, ?, ?, ?) ON CONFLICT (run_id) DO UPDATE "
    "SET agent = excluded.agent, due = excluded.due"
)


def due_time(store: Store, state: RunState, unread: frozenset[str] = frozenset()) -> float | None:
    """Return when a run or one below it next needs a scheduler, as a timestamp. None is never.

    `unread` names the signals that the runs above it hold.
    """
    if not state.ownership.parked or state.ending:
        return None if state.ending else NOW
    if any(wait.signal in unread for wait in state.waits):
        return NOW
    unread |= {signal.name for signal in state.inbox}
    times = [state.due_at.timestamp()] if state.due_at else []
    for child in unfinished(state.children):
        below = fold(read_run(store, child.run_id))
        is_halted = not getattr(state.halt, "undo", True) and not below.halt
        is_owed = below.ending or is_halted or (child.stopping and not below.is_cancelled)
        due = NOW if is_owed else due_time(store, below, unread)
        if due == NOW:
            return NOW
        times += [] if due is None else [due]
    return min(times, default=None)


def unreserved(
    store: Store, agents: Collection[str] | None, by: float, limit: int
) -> list[tuple[str, float]]:
    """Return the roots that are due by then and that no scheduler has, each with its time.

    Those with a time come first, so that a long queue makes no timer late.
    """
    FOLLOWER.catch_up(store)
    selects, parameters = [], list[object]()
    for agent in [None] if agents is None else agents:
        for times in (f"due > {NOW} AND due <= ?", f"due = {NOW}"):
            selects.append(
                f"SELECT * FROM (SELECT run_id, due, position FROM {_TABLE} AS d "
                f"WHERE {'' if agent is None else 'agent = ? AND '}{times} "
                "AND NOT EXISTS (SELECT 1 FROM reservations AS r WHERE r.run_id = d.run_id) "
                "ORDER BY due, position LIMIT ?) AS part"
            )
            parameters += [agent] * (agent is not None) + [by] * ("?" in times) + [limit]
    rows = store.query(" UNION ALL ".join(selects), parameters)
    rows.sort(key=lambda row: (row[1] == NOW, row[1], row[2]))
    return [(run_id, due) for run_id, due, _ in rows]


def _commits(store: Store, start: int, end: int) -> Iterator[Commit]:
    latest: dict[str, Appended] = {}
    for change in store.changes(start, end, SCHEDULING_KINDS):
        latest[key_of(change.stream)] = change
    yield end, [_row(store, key, change) for key, change in latest.items()]


def key_of(stream: str) -> str:
    """Return the id of the tree's root, or the schedule's name behind its mark."""
    family, _, name = stream.partition(":")
    return root_of(name) if family == "run" else SCHEDULE_MARK + name


def _row(store: Store, key: str, latest: Appended) -> Statement:
    with suppress(Unreadable, UnknownRun):  # The index lists such a run as unreadable.
        if key.startswith(SCHEDULE_MARK):
            if (found := schedule_of(store, key.removeprefix(SCHEDULE_MARK))) and found.next_at:
                return _UPSERT, (key, found.agent, found.next_at.timestamp(), latest.position)
        elif (latest.stream, latest.kind) != (run_stream(key), RunEnded.kind):
            state = fold(read_run(store, key))
            if (due := due_time(store, state)) is not None:
                return _UPSERT, (key, state.profile.name, due, latest.position)
    return f"DELETE FROM {_TABLE} WHERE run_id = ?", (key,)


FOLLOWER = Follower(_TABLE, _commits, lambda: [(sql, ()) for sql in _SCHEMA], EVENTS_PER_COMMIT)

"""What is due: a table with a row for each tree that has work now, or will have at a known time.

A tree that waits for a person, with no deadline, has no row and costs nothing.
"""

from collections.abc import Collection, Iterator

from steadrun.errors import UnknownRun, Unreadable
from steadrun.events.follower import Commit, Follower
from steadrun.events.kinds import KNOWN, SCHEDULING_KINDS
from steadrun.events.run import RunEnded, run_stream
from steadrun.events.store import Appended, Statement, Store
from steadrun.events.tree import root_of
from steadrun.projections.children import unfinished
from steadrun.projections.runs import read_run
from steadrun.projections.state import RunState, fold

NOW = 0.0
"""Due whatever the clock says."""
EVENTS_PER_COMMIT = 20_000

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


def due_time(store: Store, state: RunState) -> float | None:
    """Return when a run or one below it next needs a scheduler, as a timestamp. None is never."""
    if not state.ownership.parked or state.ending:
        return None if state.ending else NOW
    times = [state.due_at.timestamp()] if state.due_at else []
    for child in unfinished(state.children):
        below = fold(read_run(store, child.run_id))
        due = NOW if below.ending or (child.stopping and not below.halt) else due_time(store, below)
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
        latest[root_of(change.stream.partition(":")[2])] = change
    yield end, [_row(store, root, change) for root, change in latest.items()]


def _row(store: Store, root: str, latest: Appended) -> Statement:
    if (latest.stream, latest.kind) != (run_stream(root), RunEnded.kind):
        try:
            state = fold(read_run(store, root))
            if (due := due_time(store, state)) is not None:
                return _UPSERT, (root, state.profile.name, due, latest.position)
        except (Unreadable, UnknownRun):
            pass  # The index lists it as unreadable.
    return f"DELETE FROM {_TABLE} WHERE run_id = ?", (root,)


FOLLOWER = Follower(_TABLE, _commits, lambda: [(sql, ()) for sql in _SCHEMA], EVENTS_PER_COMMIT)

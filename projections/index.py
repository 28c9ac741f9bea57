"""The run index: a table with a row for each run. Every reader first brings it up to date."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cache

from pydantic import TypeAdapter
from pydantic_core import to_json

from steadrun.errors import Unreadable
from steadrun.events.follower import Follower
from steadrun.events.kinds import KNOWN
from steadrun.events.run import RunReleased, run_stream
from steadrun.events.spending import Usage
from steadrun.events.store import Statement, Store
from steadrun.events.tree import CHILD_MARK, ChildEnded, is_child
from steadrun.projections import usage
from steadrun.projections.filters import EVERY_RUN, Condition, Filter, column_text, where_of
from steadrun.projections.result import Result, result_of, unreadable
from steadrun.projections.state import RunState, fold

NAME = f"run_index.6.{KNOWN}"

EVENTS_PER_COMMIT = 20_000
PROMPT_PREVIEW = 200
UNFINISHED = ("queued", "running", "waiting")

_SCHEMA = (
    "DROP TABLE IF EXISTS run_index",
    f"DELETE FROM checkpoints WHERE projection LIKE 'run_index.%' AND projection <> '{NAME}'",
    "CREATE TABLE run_index (run_id TEXT PRIMARY KEY, position BIGINT NOT NULL, "
    "status TEXT NOT NULL, pending INTEGER NOT NULL, words TEXT NOT NULL, "
    "summary TEXT NOT NULL, agent TEXT NOT NULL, session TEXT, is_root INTEGER NOT NULL, "
    "started DOUBLE PRECISION NOT NULL)",
    "CREATE INDEX run_index_by_agent ON run_index (agent, position)",
    "CREATE INDEX run_index_by_session ON run_index (session, position)",
    "CREATE INDEX run_index_by_position ON run_index (position)",
    "CREATE INDEX run_index_by_status ON run_index (status, position)",
    "DROP TABLE IF EXISTS run_tags",
    "CREATE TABLE run_tags (run_id TEXT NOT NULL, name TEXT NOT NULL, value TEXT NOT NULL, "
    "PRIMARY KEY (run_id, name))",
    "CREATE INDEX run_tags_by_value ON run_tags (name, value, run_id)",
    *usage.SCHEMA,
)
_UPSERT = (
    "INSERT INTO run_index VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (run_id) DO UPDATE "
    "SET status = excluded.status, pending = excluded.pending, summary = excluded.summary, "
    "agent = excluded.agent, started = excluded.started"
)
_TAG = "INSERT INTO run_tags VALUES (?, ?, ?) ON CONFLICT DO NOTHING"


@dataclass(frozen=True)
class Listing:
    result: Result
    agent: str
    prompt: str
    updated_at: datetime
    owner: str | None
    started_at: datetime
    under_way: bool = False
    """Someone was working on it, when it was last written to."""

    @classmethod
    def of(cls, store: Store, state: RunState) -> "Listing":
        result, ownership = result_of(store, state), state.ownership
        was_left = isinstance(state.trail.record.event, (RunReleased, ChildEnded))
        under_way = ownership.owner is not None or ownership.parked or was_left
        times = state.trail.record.at, ownership.owner, state.setup.first.at
        return cls(result, result.agent, result.prompt[:PROMPT_PREVIEW], *times, under_way)


def list_runs(
    store: Store,
    status: str | None = None,
    limit: int | None = None,
    offset: int = 0,
    where: Filter = EVERY_RUN,
) -> list[Listing]:
    """Return the runs, newest first. The filter's times are of their starts."""
    catch_up(store)
    of_status: list[Condition] = [("status = ?", [status])] if status else []
    conditions, values = where_of([*of_status, *where.conditions("started")])
    rows = store.query(
        f"SELECT summary FROM run_index {conditions} ORDER BY position DESC LIMIT ? OFFSET ?",
        [*values, 2**62 if limit is None else limit, offset],
    )
    return _listings(rows)


def usage_by(store: Store, by: str, where: Filter) -> dict[str, Usage]:
    """The filter's times are of the calls, to the minute."""
    catch_up(store)
    return usage.sums_by(store, by, where)


def inbox(store: Store, limit: int, offset: int = 0) -> tuple[int, list[Listing]]:
    """Return how many calls wait for a person, and a page of their roots, oldest first."""
    catch_up(store)
    where = "FROM run_index WHERE status = 'waiting' AND pending > 0"
    rows = store.query(
        f"SELECT summary {where} ORDER BY position LIMIT ? OFFSET ?", [limit, offset]
    )
    return int(store.query(f"SELECT sum(pending) {where}")[0][0] or 0), _listings(rows)


def _listings(rows: list[tuple[str]]) -> list[Listing]:
    return [_reader().validate_json(summary) for (summary,) in rows]


@cache
def _reader() -> TypeAdapter[Listing]:
    return TypeAdapter(Listing)


def count_unfinished(store: Store) -> dict[str, int]:
    catch_up(store)
    sql = "SELECT status, count(*) FROM run_index WHERE status IN (?, ?, ?) GROUP BY status"
    return dict.fromkeys(UNFINISHED, 0) | dict(store.query(sql, UNFINISHED))


def rebuild(store: Store) -> int:
    """Recreate the index from the log, and return the number of runs."""
    _FOLLOWER.rebuild(store)
    return int(store.query("SELECT count(*) FROM run_index")[0][0])


def catch_up(store: Store) -> None:
    _FOLLOWER.catch_up(store)


def _rows(store: Store, start: int, end: int) -> Iterator[Statement]:
    positions: dict[str, int] = {}
    for change in store.changes(start, end):
        if change.stream.startswith(run_stream("")):
            positions.setdefault(change.stream, change.position)
    for stream, position in list(positions.items()):
        # A parent's row shows what its children wait for, and have spent.
        while (stream := stream.rpartition(CHILD_MARK)[0]) and stream not in positions:
            positions[stream] = position
    for stream, position in positions.items():
        try:
            yield from _row(store, stream, position)
        except Unreadable as problem:
            yield _unreadable_row(store, stream, position, problem)


def _row(store: Store, stream: str, position: int) -> Iterator[Statement]:
    # A whole stream, even past `end`: those events only cause the same row to be written again.
    if records := store.read(stream):
        state = fold(records)
        yield _upsert(Listing.of(store, state), position, state.setup.started.tree_session)
        yield from ((_TAG, (state.run_id, *tag)) for tag in state.setup.started.tags.items())
        yield from usage.rows_of(records)


def _unreadable_row(store: Store, stream: str, position: int, problem: Unreadable) -> Statement:
    times = [one.at for one in store.salvage(stream).values() if one] or [datetime.now(UTC)]
    result = unreadable(stream.partition(":")[2], problem)
    return _upsert(Listing(result, "", "", times[-1], None, times[0]), position)


def _upsert(row: Listing, position: int, session: str | None = None) -> Statement:
    run_id = row.result.run_id
    pending = 0 if is_child(run_id) else len(row.result.undecided)
    row = replace(row, result=row.result.model_copy(update={"files": []}))
    words, summary = column_text(f"{run_id} {row.agent} {row.prompt}".casefold()), to_json(row)
    started = (row.result.started_at or row.started_at).timestamp()
    sought = column_text(row.agent), session, int(not is_child(run_id)), started
    return _UPSERT, (run_id, position, row.result.status, pending, words, summary.decode(), *sought)


_FOLLOWER = Follower(
    NAME,
    fold=lambda store, start, end: [(end, list(_rows(store, start, end)))],
    schema=lambda: [(sql, ()) for sql in _SCHEMA],
    stretch=EVENTS_PER_COMMIT,
)

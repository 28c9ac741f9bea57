"""The run index: a table with a row for each run. Every reader first brings it up to date."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

from pydantic_core import from_json, to_json

from steadrun.errors import Unreadable
from steadrun.events.kinds import KINDS
from steadrun.events.run import run_stream
from steadrun.events.store import UNSET, Conflict, Statement, Store
from steadrun.events.transcript import digest_of
from steadrun.events.tree import CHILD_MARK, is_child
from steadrun.projections.result import Result, result_of, unreadable
from steadrun.projections.state import RunState, fold

_KNOWN = digest_of(repr(sorted((kind, event.version) for kind, event in KINDS.items())).encode())
NAME = f"run_index.4.{_KNOWN.hex()[:8]}"
"""A new name has every store build it afresh, so an upgrade reads the runs that were too new."""

EVENTS_PER_COMMIT = 20_000
PROMPT_PREVIEW = 200
UNFINISHED = ("queued", "running", "waiting")

_SCHEMA = (
    "DROP TABLE IF EXISTS run_index",
    f"DELETE FROM checkpoints WHERE projection LIKE 'run_index.%' AND projection <> '{NAME}'",
    "CREATE TABLE run_index (run_id TEXT PRIMARY KEY, position BIGINT NOT NULL, "
    "status TEXT NOT NULL, has_work INTEGER NOT NULL, due DOUBLE PRECISION, "
    "pending INTEGER NOT NULL, words TEXT NOT NULL, summary TEXT NOT NULL)",
    "CREATE INDEX run_index_by_position ON run_index (position)",
    "CREATE INDEX run_index_by_status ON run_index (status, position)",
    "CREATE INDEX run_index_by_work ON run_index (has_work)",
    "CREATE INDEX run_index_by_due ON run_index (due)",
)
_UPSERT = (
    "INSERT INTO run_index VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (run_id) DO UPDATE "
    "SET status = excluded.status, has_work = excluded.has_work, "
    "due = excluded.due, pending = excluded.pending, summary = excluded.summary"
)


@dataclass(frozen=True)
class Listing:
    result: Result
    agent: str
    prompt: str
    updated_at: datetime
    owner: str | None
    started_at: datetime


def list_runs(
    store: Store,
    status: str | None = None,
    limit: int | None = None,
    offset: int = 0,
    text: str = "",
) -> list[Listing]:
    """Return the runs, newest first. Each word of `text` is sought in the id, agent and prompt."""
    catch_up(store)
    patterns = [
        f"%{re.sub(r'[!%_]', lambda sign: '!' + sign[0], word)}%" for word in _plain(text).split()
    ]
    conditions = ["status = ?"] * bool(status) + ["words LIKE ? ESCAPE '!'"] * len(patterns)
    where = f"WHERE {' AND '.join(conditions)}" if conditions else ""
    rows = store.query(
        f"SELECT summary FROM run_index {where} ORDER BY position DESC LIMIT ? OFFSET ?",
        [*([status] if status else []), *patterns, 2**62 if limit is None else limit, offset],
    )
    return _listings(rows)


def with_work(store: Store) -> list[Listing]:
    """Return the runs that need an actor, or whose children do, oldest first."""
    catch_up(store)
    return _oldest_first(store, "has_work = 1")


def due_by(store: Store, moment: datetime) -> list[Listing]:
    """Return the runs with an approval that has lapsed by then, oldest first."""
    catch_up(store)
    return _oldest_first(store, "due <= ?", moment.timestamp())


def inbox(store: Store, limit: int, offset: int = 0) -> tuple[int, list[Listing]]:
    """Return how many calls wait for a person, and a page of their roots, oldest first."""
    catch_up(store)
    where = "FROM run_index WHERE status = 'waiting' AND pending > 0"
    rows = store.query(
        f"SELECT summary {where} ORDER BY position LIMIT ? OFFSET ?", [limit, offset]
    )
    return int(store.query(f"SELECT sum(pending) {where}")[0][0] or 0), _listings(rows)


def _oldest_first(store: Store, condition: str, *parameters: float) -> list[Listing]:
    # An ORDER BY would tempt the database to walk the index of all runs.
    rows = store.query(f"SELECT summary FROM run_index WHERE {condition}", parameters)
    return sorted(_listings(rows), key=lambda row: row.started_at)


def _listings(rows: list[tuple[str]]) -> list[Listing]:
    when = datetime.fromisoformat
    return [
        Listing(Result.model_validate(result), agent, prompt, when(at), owner, when(began))
        for result, agent, prompt, at, owner, began in (from_json(summary) for (summary,) in rows)
    ]


def _plain(text: str) -> str:
    return text.casefold().replace("\0", " ").encode(errors="replace").decode()


def count_unfinished(store: Store) -> dict[str, int]:
    catch_up(store)
    sql = "SELECT status, count(*) FROM run_index WHERE status IN (?, ?, ?) GROUP BY status"
    return dict.fromkeys(UNFINISHED, 0) | dict(store.query(sql, UNFINISHED))


def rebuild(store: Store) -> int:
    """Recreate the index from the log, and return the number of runs."""
    _reset(store, None)
    catch_up(store)
    return int(store.query("SELECT count(*) FROM run_index")[0][0])


def catch_up(store: Store) -> None:
    newest = store.position()
    while (start := store.checkpoint(NAME)) is None or start < newest:
        with suppress(Conflict):  # Another reader did this stretch.
            if start is None:
                _reset(store, UNSET)
            else:
                end = min(newest, start + EVENTS_PER_COMMIT)
                store.project(NAME, start, end, list(_rows(store, start, end)))


def _reset(store: Store, start: int | None) -> None:
    store.project(NAME, start, 0, [(sql, ()) for sql in _SCHEMA])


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
        result, prompt = result_of(store, state), state.setup.started.prompt[:PROMPT_PREVIEW]
        times = records[-1].at, state.ownership.owner, records[0].at
        listing = Listing(result, state.profile.name, prompt, *times)
        yield _upsert(listing, position, _has_work(state, result))


def _unreadable_row(store: Store, stream: str, position: int, problem: Unreadable) -> Statement:
    times = [one.at for one in store.salvage(stream).values() if one] or [datetime.now(UTC)]
    result = unreadable(stream.partition(":")[2], problem)
    return _upsert(Listing(result, "", "", times[-1], None, times[0]), position, False)


def _upsert(row: Listing, position: int, has_work: bool) -> Statement:
    run_id = row.result.run_id
    pending = 0 if is_child(run_id) else len(row.result.pending)
    due = min((item.due_at.timestamp() for item in row.result.pending if item.due_at), default=None)
    facts = row.result.status, int(has_work), due, pending
    words, summary = _plain(f"{run_id} {row.agent} {row.prompt}"), to_json([*vars(row).values()])
    return _UPSERT, (run_id, position, *facts, words, summary.decode())


def _has_work(state: RunState, result: Result) -> bool:
    if result.status != "waiting":
        return result.status in UNFINISHED
    below = (child.status in ("queued", "running") for child in result.children)
    return state.ownership.owner is not None or any(below)

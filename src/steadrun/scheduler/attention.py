"""Telling a reader when nothing is going to move a run, which its log alone cannot say."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from steadrun.events.store import Store
from steadrun.events.tree import is_child, root_of
from steadrun.projections.index import Listing
from steadrun.scheduler.reservations import reserved, served_agents


def with_liveness(store: Store, rows: Sequence[Listing]) -> list[Listing]:
    roots = {store.scoped(root_of(row.result.run_id)) for row in rows if _needs_a_scheduler(row)}
    if not (neglected := roots - reserved(store, sorted(roots))):
        return list(rows)
    is_alive, served = cache(store.is_alive), served_agents(store)

    def marked(row: Listing) -> Listing:
        result = row.result
        if store.scoped(root_of(result.run_id)) not in neglected or not _needs_a_scheduler(row):
            return row
        if row.owner and is_alive(row.owner):
            return row
        unserved = row.agent not in served and not is_child(result.run_id)
        changes = {
            "interrupted": result.status != "waiting" and row.under_way,
            "unserved": unserved,
        }
        return replace(row, result=result.model_copy(update=changes))

    return list(map(marked, rows))


def _needs_a_scheduler(row: Listing) -> bool:
    """An approval's deadline does not count: a person is what it waits for."""
    timed = any(item.due_at and item.kind != "approval" for item in row.result.pending)
    return timed or row.result.status in ("queued", "running")

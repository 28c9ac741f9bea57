"""Reading a run out of the store."""

from contextlib import suppress

from steadrun.errors import Refused, UnknownRun, Unreadable
from steadrun.events.base import Record
from steadrun.events.erasure import RunErased
from steadrun.events.run import RunStarted, run_stream
from steadrun.events.store import Store
from steadrun.events.transcript import EMPTY, Transcript
from steadrun.garbage import collector_paused
from steadrun.projections.state import RunState, fold
from steadrun.projections.turns import conversation_after
from steadrun.tenancy import DEFAULT_TENANT


def read_run(store: Store, run_id: str) -> list[Record]:
    if not (run_id.isprintable() and (records := store.read(run_stream(run_id)))):
        raise _unknown(store, run_id)
    return records


def require_run(store: Store, run_id: str) -> None:
    if not (run_id.isprintable() and store.last(run_stream(run_id))):
        raise _unknown(store, run_id)


def _unknown(store: Store, run_id: str) -> UnknownRun:
    is_default = store.tenant == DEFAULT_TENANT
    where = f"in {store.address.shown}" if is_default else f"for the tenant {store.tenant!r}"
    return UnknownRun(f"there is no run {run_id!r} {where}")


def read_until(store: Store, run_id: str, seq: int | None) -> list[Record]:
    """Return events 1 to `seq`, or all of them."""
    records = read_run(store, run_id)
    if seq is not None and not 1 <= seq <= len(records):
        raise Refused(f"run {run_id} has events 1 to {len(records)}, and no event {seq}")
    return records[:seq]


def load_run(store: Store, run_id: str) -> RunState:
    # One pause for both, so that the collector does not walk the records between them.
    with collector_paused():
        records = read_run(store, run_id)
        return fold(records, history_before(store, records[0]))


def history_before(store: Store, first: Record) -> Transcript:
    """Rebuild the conversation of the session's earlier runs, less those that were erased."""
    if isinstance(first.event, RunErased):
        raise UnknownRun(f"run {first.run_id} was erased")
    earlier: list[list[Record]] = []
    started = first.event
    leaves_out = isinstance(started, RunStarted) and started.session and started.kernel >= 2
    while isinstance(first.event, RunStarted) and first.event.follows:
        earlier.append(read_run(store, first.event.follows))
        first = earlier[-1][0]
    history = EMPTY
    for records in reversed(earlier):
        if not isinstance(records[0].event, RunErased):
            turn = fold(records, history)
            history = conversation_after(turn, history) if leaves_out else turn.context
    return history


def is_owned(store: Store, state: RunState) -> bool:
    """Whether a living owner holds the run."""
    return state.ownership.owner is not None and store.is_alive(state.ownership.owner)


def is_erased(store: Store, run_id: str) -> bool:
    with suppress(Unreadable):
        return any(isinstance(r.event, RunErased) for r in store.read(run_stream(run_id), limit=1))
    return False

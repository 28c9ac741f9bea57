"""Copies of a store. A copy may lack steps that its unfinished runs went on to take."""

import os
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from steadrun.errors import SetupError, Unreadable
from steadrun.events.base import Record
from steadrun.events.run import FAILED, RunRestored, run_stream
from steadrun.events.sqlite import SqliteStore
from steadrun.events.store import Conflict, Store, StoreAddress
from steadrun.projections import index


def back_up(store: Store, path: Path) -> int:
    """Write the whole copy or nothing, and return how many of its runs are unfinished."""
    if os.path.lexists(path := path.expanduser().absolute()):
        raise SetupError(f"{path} exists: choose another name")
    try:
        with TemporaryDirectory(prefix=".steadrun-", dir=path.parent) as folder:
            store.copy_to(draft := Path(folder, "copy.sqlite"))
            with closing(SqliteStore(StoreAddress(str(draft)))) as copy:
                unfinished = mark_restored(copy)
            draft.chmod(0o600)
            with draft.open("rb") as file:
                os.fsync(file.fileno())
            draft.rename(path)
    except OSError as error:
        raise SetupError(f"cannot write {path}: {error.strerror}") from None
    return unfinished


def mark_restored(store: Store) -> int:
    """Have each unfinished run ask before it writes, and return how many there are."""
    return sum(_mark_restored(store.of_tenant(tenant)) for tenant in index.tenants(store))


def _mark_restored(store: Store) -> int:
    rows = [row for status in index.UNFINISHED for row in index.list_runs(store, status)]
    # A run that had failed may have been retried since, with the children that it had stopped.
    failed = [row for status in FAILED for row in index.list_runs(store, status)]
    stopped = [row for row in index.list_runs(store, "aborted") if row.result.parent]
    for row in (*rows, *failed, *stopped):
        stream = run_stream(row.result.run_id)
        while True:
            with suppress(Conflict):
                with suppress(Unreadable):
                    if last := store.last(stream):
                        store.append([Record.new(stream, last.seq + 1, RunRestored())])
                break
    return len(rows)


def notice_a_restore(store: Store) -> None:
    if store.was_restored():
        mark_restored(store)
    store.adopted()

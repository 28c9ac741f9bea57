"""The SQLite store: one file in WAL mode, with every commit synced to disk."""

import fcntl
import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from operator import attrgetter
from pathlib import Path
from typing import Any

from eventsourcing.persistence import PersistenceError, StoredEvent
from eventsourcing.sqlite import (
    SQLiteApplicationRecorder,
    SQLiteConnection,
    SQLiteConnectionPool,
    SQLiteCursor,
    SQLiteDatastore,
)

from steadrun.errors import StoreBusy, StoreError
from steadrun.events.codec import HEAD_BYTES
from steadrun.events.file_leases import FileLease, is_locked
from steadrun.events.store import (
    PATIENCE_SECONDS,
    STALL_SECONDS,
    Conflict,
    Lease,
    Statement,
    Store,
    StoreAddress,
    require_present,
)

APPLICATION_ID = int.from_bytes(b"stdr")
FORMAT = 1
CONNECTIONS = 64
ROWS_PER_STATEMENT = 200
QUICK_REWRITE_BYTES = 32 * 2**20

PASSING_FAULTS = {
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_LOCKED,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_PROTOCOL,
}
DAMAGE = {sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB}

_columns = attrgetter("originator_id", "originator_version", "topic", "state")


class _Pool(SQLiteConnectionPool):
    def __init__(self, uri: str, sync: str) -> None:
        super().__init__(db_name=uri, max_overflow=CONNECTIONS)
        self._sync = sync

    def _create_connection(self) -> SQLiteConnection:
        connection = super()._create_connection()
        connection.cursor().execute(f"PRAGMA synchronous={self._sync}")
        connection.cursor().execute("PRAGMA secure_delete=ON")
        return connection


class _Recorder(SQLiteApplicationRecorder):
    def _insert_events(
        self, c: SQLiteCursor, stored_events: Sequence[StoredEvent], **options: Any
    ) -> None:
        # After each statement this thread waits for the GIL, while it holds the write lock.
        for start in range(0, len(stored_events), ROWS_PER_STATEMENT):
            rows = stored_events[start : start + ROWS_PER_STATEMENT]
            values = [value for row in rows for value in _columns(row)]
            c.execute(f"INSERT INTO events VALUES {','.join(['(?,?,?,?)'] * len(rows))}", values)
        # After the write, since a transaction that has read is refused the lock without a wait.
        wanted = list(options["predecessors"].items())
        for start in range(0, len(wanted), ROWS_PER_STATEMENT):
            some = dict(wanted[start : start + ROWS_PER_STATEMENT])
            c.execute(
                f"SELECT column1, column2, substr(state, 1, {HEAD_BYTES}) "
                f"FROM (VALUES {','.join(['(?,?)'] * len(some))}) CROSS JOIN events "
                "ON originator_id = column1 AND originator_version = column2",
                [part for place in some for part in place],
            )
            require_present(some, c.fetchall())


class SqliteStore(Store):
    shared = False

    def __init__(self, address: StoreAddress) -> None:
        self._path = Path(address.location)
        self._owners = self._path.with_name(f"{self._path.name}-owners")
        self._guard, self._users, self._closed = threading.Condition(), 0, False
        uri = self._path.as_uri()
        self._database = SQLiteDatastore(uri, originator_id_type="text")
        self._unsynced = SQLiteDatastore(uri, originator_id_type="text")
        self._make_pools()
        recorder = _Recorder(self._database, "events")
        super().__init__(address, recorder)
        with self._explaining_errors():
            self._open(recorder.create_table_statements)
        _open_stores.add(self)

    def _make_pools(self) -> None:
        # FULL is SQLite's default, but some builds lower it for WAL.
        self._database.pool = _Pool(self._path.as_uri(), "FULL")
        self._unsynced.pool = _Pool(self._path.as_uri(), "NORMAL")

    def _close_pools(self) -> None:
        self._database.close()
        self._unsynced.close()

    def _open(self, event_tables: Sequence[str]) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        # A plain connection first: the pool would switch a stranger's database to WAL.
        with _locked(self._path.parent), closing(sqlite3.connect(self._path, timeout=30)) as db:
            application, version, tables = db.execute(
                "SELECT *, (SELECT count(*) FROM sqlite_master) "
                "FROM pragma_application_id, pragma_user_version"
            ).fetchone()
            if tables == 0:
                db.execute("PRAGMA journal_mode=WAL")
                db.executescript(
                    f"BEGIN; {'; '.join(event_tables)};"
                    "CREATE TABLE checkpoints (projection TEXT PRIMARY KEY, position INTEGER);"
                    f"PRAGMA application_id={APPLICATION_ID}; PRAGMA user_version={FORMAT}; COMMIT"
                )
            elif application != APPLICATION_ID:
                raise StoreError(f"{self._path} is another program's database, not a store")
            elif version > FORMAT:
                raise StoreError(
                    f"{self._path} has format {version}, from a newer steadrun: upgrade to open it"
                )

    def lease(self) -> Lease:
        with self._explaining_errors():
            return FileLease(self._owners)

    def is_alive(self, owner: str, stall: float = STALL_SECONDS) -> bool:
        with self._explaining_errors():
            return is_locked(self._owners, owner)

    def is_surely_quiet(self) -> bool:
        with suppress(OSError):
            # A commit becomes visible only once its write has been synced, hence the margin.
            return time.time() - os.stat(f"{self._path}-wal").st_mtime > 1
        return False

    def note(self, sql: str, parameters: Sequence[Any]) -> int:
        def attempt() -> int:
            with self._unsynced.transaction(commit=True) as cursor:
                cursor.execute(sql, parameters)
                return _rows_changed(cursor)

        return self._patiently(attempt, PATIENCE_SECONDS)

    def project(
        self, projection: str, start: int | None, end: int, statements: Iterable[Statement]
    ) -> None:
        with self._explaining_errors(), self._database.transaction(commit=True) as cursor:
            # Write first: a transaction that has read is refused the lock without a wait.
            cursor.execute(
                "INSERT INTO checkpoints VALUES (:name, :end) ON CONFLICT (projection) DO UPDATE "
                "SET position=:end WHERE :start IS NULL OR position=:start",
                {"name": projection, "start": start, "end": end},
            )
            if not _rows_changed(cursor):
                raise Conflict
            for sql, parameters in statements:
                cursor.execute(sql, parameters)

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
        with self._explaining_errors(), self._database.transaction(commit=False) as cursor:
            cursor.execute(sql, parameters)
            return [tuple(row) for row in cursor.fetchall()]

    def require_sound(self) -> None:
        verdict = self.query("PRAGMA quick_check(1)")[0][0]
        if verdict != "ok":
            raise StoreError(f"the store {self._path} is corrupt ({verdict}): restore a backup")

    def require_writable(self) -> None:
        self.query(f"PRAGMA user_version={FORMAT}")  # A write, which the query rolls back.
        self.lease().release()

    def copy_to(self, path: Path) -> None:
        # SQLite's own backup starts again at each outside write, and may never end.
        with self._explaining_errors():
            with closing(sqlite3.connect(self._path, PATIENCE_SECONDS)) as db:
                db.execute("VACUUM INTO ?", [str(path)])
            with closing(sqlite3.connect(path)) as copy:
                copy.execute("PRAGMA journal_mode=WAL")

    @property
    def is_purged_whole(self) -> bool:
        sql = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        return bool(self.query(sql)[0][0] <= QUICK_REWRITE_BYTES)

    def _vacuum(self, thoroughly: bool) -> None:
        # Deleted rows are zeroed, but a row that once moved to another page may have left a copy.
        rewrites = thoroughly or self.is_purged_whole
        with (
            self._explaining_errors(),
            closing(sqlite3.connect(self._path, PATIENCE_SECONDS)) as db,
        ):
            if rewrites:
                # Positions are rowids, which a vacuum keeps in a table that has an index.
                db.execute("VACUUM")
            if db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                raise StoreBusy(
                    f"a reader of {self._path} keeps the erased content in its write-ahead log: "
                    "close it, and erase again"
                )

    def close(self) -> None:
        with suppress(StoreError), self._in_use():
            self._closed = True

    def _pause(self) -> None:
        self._guard.acquire()
        if self._guard.wait_for(lambda: not self._users, PATIENCE_SECONDS) and not self._closed:
            self._close_pools()
            self._make_pools()

    @contextmanager
    def _in_use(self) -> Iterator[None]:
        """The last user closes the pool: closing a connection under a thread crashes Python."""
        with self._guard:
            if self._closed:
                raise StoreError(f"the store {self._path} is closed")
            self._users += 1
        try:
            yield
        finally:
            with self._guard:
                self._users -= 1
                self._guard.notify_all()
                if self._closed and not self._users:
                    self._close_pools()

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            with self._in_use():
                yield
        except (PersistenceError, sqlite3.Error) as error:
            cause = error.__cause__ if isinstance(error, PersistenceError) else error
            code = getattr(cause, "sqlite_errorcode", sqlite3.SQLITE_BUSY) & 0xFF
            if code in PASSING_FAULTS:
                raise StoreBusy(f"the store {self._path} is unavailable: {error}") from None
            if code in DAMAGE:
                problem = f"is corrupt ({error}): restore a backup, or set STEADRUN_STORE"
            elif code == sqlite3.SQLITE_READONLY:
                problem = "is read-only: make it writable, or set STEADRUN_STORE"
            elif code == sqlite3.SQLITE_CANTOPEN:
                problem = "cannot be opened: it must be a file in a folder that is not read-only"
            else:
                problem = f"cannot be used: {error}"
            raise StoreError(f"the store {self._path} {problem}") from None
        except OSError as error:
            raise StoreError(f"the store {self._path} cannot be used: {error}") from None


def _rows_changed(cursor: SQLiteCursor) -> int:
    # Not RETURNING, which the SQLite of RHEL 9 and Debian 11 lacks.
    return cursor.sqlite_cursor.rowcount


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Let one process at a time create the schema."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


_open_stores: weakref.WeakSet[SqliteStore] = weakref.WeakSet()
_paused: list[SqliteStore] = []
_forking = threading.Lock()


def _disconnect_for_a_fork() -> None:
    """SQLite in the child would think that it holds its parent's locks, and lose commits."""
    _forking.acquire()
    for store in list(_open_stores):
        store._pause()
        _paused.append(store)


def _go_on() -> None:
    while _paused:
        _paused.pop()._guard.release()
    _forking.release()


os.register_at_fork(before=_disconnect_for_a_fork, after_in_parent=_go_on, after_in_child=_go_on)

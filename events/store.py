"""The store: what steadrun needs from a database, and the part that is the same for all."""

import re
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Protocol, TypeVar
from urllib.parse import unquote

from eventsourcing.persistence import ApplicationRecorder, IntegrityError, StoredEvent

from steadrun.errors import StoreBusy, StoreError
from steadrun.events.base import Record
from steadrun.events.codec import decode, encode
from steadrun.events.scrub import Scrubber
from steadrun.garbage import collector_paused

T = TypeVar("T")

PATIENCE_SECONDS = 20
PAGE = 1000

_REMNANTS = "remnants"
"""A checkpoint that is 1 from an overwrite until the purge that follows it."""

UNSET = -1
"""As the `start` of `Store.project`: only if nobody has set the projection up."""

# Both are greedy, to cover a password whose special characters were not encoded.
_PASSWORD_OPTION = re.compile(r"[?&\s]\w*password\s*=.*", re.DOTALL | re.IGNORECASE)
_PASSWORD_AFTER_USER = re.compile(r"(://[^:/]*):(.*)@", re.DOTALL)

Statement = tuple[str, Sequence[Any]]
"""SQL that every supported database accepts, with `?` for each of its parameters."""


class Conflict(Exception):
    """Another writer got to that place in the stream first. Nothing was appended."""


@dataclass(frozen=True, repr=False)
class StoreAddress:
    """All that another process needs to open the same store."""

    location: str
    """May hold a password: people and logs get `shown`."""
    secrets: tuple[str, ...] = ()

    @property
    def shown(self) -> str:
        return _PASSWORD_AFTER_USER.sub(r"\1@", _PASSWORD_OPTION.sub("", self.location))

    @property
    def passwords(self) -> tuple[str, ...]:
        """Those in the location, as written and as meant."""
        written = re.findall(r"[?&]\w*password=([^&]*)", self.location)
        if found := _PASSWORD_AFTER_USER.search(_PASSWORD_OPTION.sub("", self.location)):
            written.append(found[2])
        return (*written, *map(unquote, written))

    def __repr__(self) -> str:
        return f"StoreAddress({self.shown!r})"


@dataclass(frozen=True, slots=True)
class Change:
    """Where an event landed: in the sequence of all events, and in its stream."""

    position: int
    stream: str
    seq: int


class Lease(Protocol):
    """Proof that an owner lives. It lapses by itself when the owner's process dies."""

    owner: str

    def release(self) -> None: ...


class Store(ABC):
    """Streams of events, the liveness of their owners, and tables for projections."""

    shared: ClassVar[bool]
    """Whether processes on several machines can use it."""
    _read_patience: ClassVar[float] = 0

    def __init__(self, address: StoreAddress, recorder: ApplicationRecorder) -> None:
        self.address = address
        self.scrub = Scrubber({*address.secrets, *address.passwords})
        self._recorder = recorder

    def append(self, records: Sequence[Record], patience: float = PATIENCE_SECONDS) -> None:
        """Commit all the records or none, exactly once. Raise Conflict if a `seq` is taken."""
        rows = [encode(record) for record in records]
        self._patiently(partial(self._insert_once, records, rows), patience)

    def _patiently(self, attempt: Callable[[], T], patience: float | None = None) -> T:
        """Try until the store's fault has passed. The attempt must be safe to repeat."""
        patience = self._read_patience if patience is None else patience
        give_up_at, pause = time.monotonic() + patience, 0.01
        while True:
            try:
                with self._explaining_errors():
                    return attempt()
            except StoreBusy:
                if time.monotonic() >= give_up_at:
                    raise
                time.sleep(pause)
                pause = min(2 * pause, 0.5)

    def _insert_once(self, records: Sequence[Record], rows: Sequence[StoredEvent]) -> None:
        try:
            self._recorder.insert_events(rows)
        except IntegrityError:
            # An earlier try may have committed and lost its reply: then the rival is ourselves.
            first = records[0]
            found = self.read(first.stream, after=first.seq - 1, limit=1)
            if not found or found[0].id != first.id:
                raise Conflict from None

    def read(self, stream: str, after: int = 0, limit: int | None = None) -> list[Record]:
        rows = self._patiently(partial(self._recorder.select_events, stream, gt=after, limit=limit))
        for seq, row in enumerate(rows, after + 1):
            if row.originator_version != seq:
                raise StoreError(f"the store is corrupt: event {seq} of {stream} is missing")
        with collector_paused():
            return [decode(row) for row in rows]

    def last(self, stream: str) -> Record | None:
        rows = self._patiently(partial(self._recorder.select_events, stream, desc=True, limit=1))
        return decode(rows[0]) if rows else None

    def position(self) -> int:
        """Return the newest event's place in the sequence of all events."""
        return self._patiently(self._recorder.max_notification_id) or 0

    def changes(self, after: int, until: int, kinds: Sequence[str] = ()) -> Iterable[Change]:
        """Yield the events in that stretch of the sequence of all events, in order."""
        while after < until:
            page = partial(self._recorder.select_notifications, after + 1, PAGE, until, kinds)
            rows = self._patiently(page)
            for row in rows:
                yield Change(row.id, str(row.originator_id), row.originator_version)
            after = rows[-1].id if len(rows) == PAGE else until

    def overwrite(self, records: Sequence[Record]) -> None:
        """Replace stored events, all or none, each in its place. Only erasing may do this."""
        sql = "UPDATE events SET topic=?, state=? WHERE originator_id=? AND originator_version=?"
        rows = map(encode, records)
        updates = [(sql, (r.topic, r.state, r.originator_id, r.originator_version)) for r in rows]
        self.project(_REMNANTS, None, 1, updates)

    def has_remnants(self) -> bool:
        """Whether projections and the database's files may still hold what was overwritten."""
        return bool(self.checkpoint(_REMNANTS))

    def purge(self) -> None:
        """Rid the database's files of overwritten and deleted rows."""
        self._vacuum()
        self.project(_REMNANTS, None, 0, [])

    def _vacuum(self) -> None:
        # Not FULL, which would stop every run for as long as it takes to copy the table.
        self.query("VACUUM events")

    @abstractmethod
    def lease(self) -> Lease:
        """Become a new owner, alive until released."""

    @abstractmethod
    def is_alive(self, owner: str) -> bool: ...

    def checkpoint(self, projection: str) -> int | None:
        """Return the position that a projection has reached, or None if it was never set up."""
        rows = self.query("SELECT position FROM checkpoints WHERE projection=?", [projection])
        return int(rows[0][0]) if rows else None

    @abstractmethod
    def project(
        self, projection: str, start: int | None, end: int, statements: Iterable[Statement]
    ) -> None:
        """Run the statements and move the checkpoint from `start` to `end`, atomically.

        Raise Conflict if it is not at `start`. A `start` of None sets it wherever it is.
        """

    @abstractmethod
    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
        """Read from projections' tables."""

    @abstractmethod
    def require_sound(self) -> None:
        """Raise StoreError if the database is damaged. May read all of it."""

    @abstractmethod
    def require_writable(self) -> None:
        """Raise StoreError if a run could not be carried on. Changes nothing."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _explaining_errors(self) -> AbstractContextManager[None]:
        """Turn the database's errors into StoreBusy or StoreError."""

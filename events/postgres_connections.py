"""A process's connections to PostgreSQL: few, made on demand, and dropped together when one breaks.

psycopg's own pool reconnects in the background with growing pauses, and hides why it could not.
"""

import math
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from psycopg.pq import TransactionStatus
from psycopg.rows import dict_row

from steadrun.errors import SetupError, StoreBusy, StoreError
from steadrun.events.store import PATIENCE_SECONDS, StoreAddress

SCHEMA = "steadrun"
CONNECTIONS = 2

Connection = psycopg.Connection[Any]

# A machine that vanishes closes no socket, so both ends probe. The URL may override these.
_CLIENT_DEFAULTS = {
    "application_name": "steadrun",
    "connect_timeout": 5,
    "keepalives_idle": 2,
    "keepalives_interval": 1,
    "keepalives_count": 3,
    "tcp_user_timeout": 10_000,
}
# libpq gives no code for a refused connection, and its ping would hold the interpreter's lock.
_NOT_READY = re.compile("the database system is|too many (clients|connections)|connection slots")
_SESSION = f"""
    SET search_path = {SCHEMA};
    SET default_transaction_isolation = 'read committed';
    SET lock_timeout = '10s';
    SET idle_in_transaction_session_timeout = '5s';
    SET tcp_keepalives_idle = 1; SET tcp_keepalives_interval = 1; SET tcp_keepalives_count = 3;
    SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') = 'off'
"""


class Connections:
    def __init__(self, address: StoreAddress) -> None:
        self._address = address
        self._conninfo = _conninfo_of(address)
        self._turns = threading.BoundedSemaphore(CONNECTIONS)
        self._guard = threading.Lock()
        self._idle: list[Connection] = []
        self._closed = False
        self.failed_at = -math.inf
        """When the server was last out of reach, on the monotonic clock."""
        self.losses = 0

    def wait_while_starting(self) -> None:
        """Make the first connection. Wait only for a server that says it is not ready yet."""
        give_up_at = time.monotonic() + PATIENCE_SECONDS
        while True:
            try:
                with self.borrowed():
                    return
            except StoreBusy as error:
                if not _NOT_READY.search(str(error)) or time.monotonic() >= give_up_at:
                    raise
                time.sleep(0.1)

    def connect(self, **options: Any) -> Connection:
        """Return a connection that is the caller's to close."""
        connection = psycopg.connect(
            self._conninfo, autocommit=True, row_factory=dict_row, client_encoding="utf8", **options
        )
        try:
            connection.execute(_SESSION)
        except BaseException:
            connection.close()
            raise
        return connection

    @contextmanager
    def borrowed(self) -> Iterator[Connection]:
        connection = None
        with self._turns:
            try:
                yield (connection := self._take())
            except psycopg.Error as error:
                if connection is not None and _is_standby(error):
                    connection.close()  # The address may lead to the new primary by now.
                if connection is None or connection.closed:
                    self.failed_at, self.losses = time.monotonic(), self.losses + 1
                    self._drop_idle()
                    raise self.explained(error, lost=True) from None
                raise
            finally:
                if connection is not None:
                    self._give_back(connection)

    def explained(self, error: BaseException, lost: bool = False) -> StoreError:
        store = f"the store {self._address.shown}"
        # Later lines hold hints, and the values of rows.
        cause = " ".join(str(error).partition("\n")[0].split())
        if isinstance(error, (psycopg.errors.DataCorrupted, psycopg.errors.IndexCorrupted)):
            return StoreError(f"{store} is corrupt ({cause}): restore a backup")
        if _is_standby(error):
            return StoreBusy(
                f"{store} is read-only: promote it, or set STEADRUN_STORE to the primary server"
            )
        too_large = isinstance(error, psycopg.errors.ProgramLimitExceeded)
        if lost or (isinstance(error, psycopg.OperationalError) and not too_large):
            return StoreBusy(f"{store} is unavailable: {cause}")
        return StoreError(f"{store} cannot be used: {cause}")

    def close(self) -> None:
        self._closed = True
        self._drop_idle()

    def _take(self) -> Connection:
        with self._guard:
            if self._closed:
                raise StoreError(f"the store {self._address.shown} is closed")
            if self._idle:
                return self._idle.pop()
        return self.connect()

    def _give_back(self, connection: Connection) -> None:
        with self._guard:
            at_rest = connection.pgconn.transaction_status == TransactionStatus.IDLE
            if at_rest and not self._closed:
                self._idle.append(connection)
            else:
                connection.close()

    def _drop_idle(self) -> None:
        with self._guard:
            while self._idle:
                self._idle.pop().close()


def _is_standby(error: BaseException) -> bool:
    """During a failover, the address leads to one for a while."""
    # The second is for reading an unlogged table, and nothing else of ours is unsupported.
    errors = psycopg.errors
    return isinstance(error, (errors.ReadOnlySqlTransaction, errors.FeatureNotSupported))


def _conninfo_of(address: StoreAddress) -> str:
    # libpq's own complaints quote the URL, or the piece of a password that it took for a host.
    malformed = SetupError(
        f"STEADRUN_STORE ({address.shown}) is not a valid PostgreSQL URL: "
        "check its options, and percent-encode any of @ / % & in its password"
    )
    try:
        given = conninfo_to_dict(address.location)
    except (psycopg.Error, UnicodeError):
        raise malformed from None
    read = given.get("password") or given.get("sslpassword")
    if any(address.passwords) and read not in address.passwords:
        raise malformed
    options: dict[str, Any] = {**_CLIENT_DEFAULTS, **given}
    if "," in str(given.get("host")):
        options.setdefault("target_session_attrs", "read-write")
    return make_conninfo(**options)

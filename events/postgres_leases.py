"""Liveness in PostgreSQL: an owner lives while a thread renews its row, on the database's clock.

Silence that is not the owner's fault does not count against it: while the database was away, or
while a tool holds the interpreter's lock and the owner's session is still connected.
"""

import logging
import math
import os
import secrets
import threading
import time
import weakref
from contextlib import suppress

import psycopg

from steadrun.events.postgres_connections import Connection, Connections

LEASE_SECONDS = 3.5
RENEW_SECONDS = 0.5
TRUSTED_SECONDS = LEASE_SECONDS - 1
"""How long after a renewal its owner counts on it, with room to begin what it then begins."""

TABLES = (
    "CREATE TABLE leases (owner text PRIMARY KEY, renewed timestamptz NOT NULL)",
    # Unlogged, so that recovery from a crash, and a standby's promotion, empty it.
    "CREATE UNLOGGED TABLE uptimes (started timestamptz PRIMARY KEY, serving timestamptz NOT NULL)",
)

_RENEW = "INSERT INTO leases VALUES (%s, now()) ON CONFLICT (owner) DO UPDATE SET renewed = now()"
_SWEEP = "DELETE FROM leases WHERE renewed < now() - interval '1 day'"
_NOTE_UPTIME = (
    "INSERT INTO uptimes VALUES (pg_postmaster_start_time(), now()) ON CONFLICT DO NOTHING"
)
_SILENCE = """
    SELECT extract(epoch FROM now() - renewed) AS silent,
        (SELECT extract(epoch FROM now() - serving) FROM uptimes
         WHERE started = pg_postmaster_start_time()) AS serving
    FROM leases WHERE owner = %s
"""
_SESSION_OF = "SELECT 1 FROM pg_stat_activity WHERE application_name = %s"

log = logging.getLogger(__name__)


class PostgresLease:
    def __init__(self, connections: Connections) -> None:
        self.owner = f"{os.getpid()}-{secrets.token_hex(6)}"
        self._connections = connections
        # Its own, so that no queue of reads and appends delays a renewal.
        self._connection: Connection | None = None
        self._released = threading.Event()
        self._unbroken = (-math.inf, -math.inf)
        """The latest stretch with no lapse: from its first renewal to its last."""
        with connections.borrowed() as connection:
            connection.execute(_SWEEP)
            connection.execute(_NOTE_UPTIME)
            connection.execute(_RENEW, [self.owner])
        self._renew()
        self._thread = threading.Thread(target=self._keep, name="steadrun-lease", daemon=True)
        self._thread.start()
        _held.add(self)

    def held_since(self, moment: float) -> bool:
        first, last = self._unbroken
        return first <= moment and time.monotonic() - last < TRUSTED_SECONDS

    def _renew(self) -> None:
        sent = time.monotonic()
        self._execute(_RENEW)
        (first, last), now = self._unbroken, time.monotonic()
        self._unbroken = first if now - last < TRUSTED_SECONDS else now, sent

    def release(self) -> None:
        self._released.set()
        self._thread.join(LEASE_SECONDS)  # After that it has lapsed anyway.

    def _keep(self) -> None:
        while not self._released.wait(RENEW_SECONDS):
            try:
                self._renew()
            except psycopg.Error as error:
                log.info("cannot renew a lease just now: %s", self._connections.explained(error))
        with suppress(psycopg.Error):
            self._execute("DELETE FROM leases WHERE owner = %s")
        self._disconnect()

    def _execute(self, sql: str) -> None:
        try:
            if self._connection is None:
                self._connection = self._connections.connect(application_name=_label(self.owner))
                # A slow disk must not delay a renewal, and one lost in a crash is forgiven.
                self._connection.execute("SET synchronous_commit = off")
                self._connection.execute(_NOTE_UPTIME)
            self._connection.execute(sql, [self.owner])
        except psycopg.Error:
            self._disconnect()
            raise

    def _disconnect(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            connection.close()


def is_renewed(connections: Connections, owner: str, stall: float) -> bool:
    with connections.borrowed() as connection:
        if (row := connection.execute(_SILENCE, [owner]).fetchone()) is None:
            return False
        if row["serving"] is None:
            # The server's start is no measure, since recovery takes any time before it serves.
            connection.execute(_NOTE_UPTIME)
            return True
        reachable = time.monotonic() - connections.failed_at
        if min(float(row["silent"]), float(row["serving"]), reachable) < LEASE_SECONDS:
            return True
        session = connection.execute(_SESSION_OF, [_label(owner)]).fetchone()
        return session is not None and row["silent"] < stall


def _label(owner: str) -> str:
    return f"steadrun lease {owner}"


_held: weakref.WeakSet[PostgresLease] = weakref.WeakSet()


def _close_inherited() -> None:
    """A process that a tool forked would otherwise keep its dead parent's session open."""
    for lease in _held:
        if lease._connection is not None and not lease._connection.closed:
            # Not `close`, which would say goodbye to the server in the parent's name.
            with open(os.devnull) as nothing:
                os.dup2(nothing.fileno(), lease._connection.fileno(), inheritable=False)


os.register_at_fork(after_in_child=_close_inherited)

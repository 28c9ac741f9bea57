"""A real PostgreSQL server on loopback."""

import atexit
import os
import shutil
import socket
import subprocess
import tempfile
import threading
from functools import cache
from glob import glob
from itertools import count
from pathlib import Path

import psycopg
import pytest

USER, PASSWORD = "tester", "made-up-password-1"


def programs():
    """The folder of the server's programs. Debian keeps them off the PATH."""
    found = shutil.which("pg_ctl") or max(glob("/usr/lib/postgresql/*/bin/pg_ctl"), default=None)
    if found is None:
        give_up = pytest.fail if os.environ.get("TESTS_NEED_POSTGRES") else pytest.skip
        give_up("PostgreSQL is not installed")
    return Path(found).resolve().parent


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Postgres:
    """`with Postgres() as server`, then `server.new_database()` for a store's URL."""

    def __init__(self, max_connections=300, fsync=False):
        self._programs, self._numbers = programs(), count(1)
        self._max_connections, self._fsync = max_connections, fsync
        self.port, self.running, self._data = free_port(), False, "data"

    def __enter__(self):
        # Not under pytest's folder, which is closed to the user that stands in for root.
        self._folder = Path(tempfile.mkdtemp(prefix="steadrun-postgres-"))
        self._user = "nobody" if os.geteuid() == 0 else None
        (self._folder / "password").write_text(PASSWORD)
        if self._user:
            for path in (self._folder, self._folder / "password"):
                shutil.chown(path, self._user)
        options = "-D data -A password --pwfile password -E UTF8 --no-locale --no-sync"
        self._run("initdb", "-U", USER, *options.split())
        with (self._folder / "data/postgresql.conf").open("a") as settings:
            settings.write(
                f"listen_addresses = '127.0.0.1'\nport = {self.port}\nfsync = {self._fsync}\n"
                f"unix_socket_directories = ''\nmax_connections = {self._max_connections}\n"
            )
        self.start()
        return self

    def __exit__(self, *_):
        if self.running:
            self.stop("immediate")
        shutil.rmtree(self._folder)

    def start(self):
        self._run("pg_ctl", "start", "-D", self._data, "-l", "log", "-w")
        self.running = True

    def stop(self, mode="fast"):
        """The mode `immediate` is a crash: the next start recovers from the write-ahead log."""
        self._run("pg_ctl", "stop", "-D", self._data, "-m", mode, "-w")
        self.running = False

    def restart(self, mode="fast"):
        self.stop(mode)
        self.start()

    def make_a_lagging_standby(self):
        """It has all that is committed by now, and gets nothing later."""
        self._run("pg_basebackup", "-d", self.url(), "-D", "standby", "-c", "fast", "--no-sync")
        (self._folder / "standby/standby.signal").touch()

    def fail_over(self, promote_after):
        """The standby takes the primary's address, and is read-only for some seconds."""
        self.stop("immediate")
        self._data = "standby"
        self.start()
        threading.Timer(
            promote_after, self._run, ["pg_ctl", "promote", "-W", "-D", "standby"]
        ).start()

    def url(self, database="postgres"):
        return f"postgresql://{USER}:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def new_database(self, options=""):
        name = f"store{next(self._numbers)}"
        sql(self.url(), f"CREATE DATABASE {name} {options}")
        return self.url(name)

    def _run(self, program, *arguments):
        done = subprocess.run(
            [self._programs / program, *arguments],
            cwd=self._folder,
            user=self._user,
            capture_output=True,
            text=True,
        )
        log = self._folder / "log"
        assert done.returncode == 0, done.stderr + (log.read_text() if log.exists() else "")


def sql(url, statement):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


@cache
def shared_server():
    """One server for all the tests of this process. A test that stops it starts it again."""
    server = Postgres().__enter__()
    atexit.register(server.__exit__)
    return server

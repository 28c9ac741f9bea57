"""Record the golden runs on SQLite and PostgreSQL, under a name. See docs/testing.md."""

import gzip
import json
import os
import re
import sqlite3
import subprocess
import sys
from contextlib import chdir, closing
from pathlib import Path
from tempfile import TemporaryDirectory

from promises import golden

from steadrun import Runtime
from steadrun.scheduler.backends import LocalBackend
from support.postgres import Postgres, programs


def sqlite_dump(path):
    with closing(sqlite3.connect(path)) as database:
        marks = [
            f"PRAGMA {name}={database.execute(f'PRAGMA {name}').fetchone()[0]};"
            for name in ("application_id", "user_version")
        ]
        return "\n".join(["PRAGMA journal_mode=WAL;", *marks, *database.iterdump()])


def postgres_dump(url):
    command = [programs() / "pg_dump", "--inserts", "--no-owner", url]
    return re.sub(r"(?m)^\\.*\n", "", subprocess.check_output(command, text=True))


def save(name, store, dump):
    with TemporaryDirectory() as folder, chdir(folder):
        golden.record(store)
        with closing(Runtime(store=store)) as runtime:
            results = [result.model_dump(mode="json") for result in runtime.list()]
        files = {f"{name}.sql": dump(store), f"{name}.json": json.dumps(results)}
        # The recorded working directory is of no use to anyone else.
        here, neutral = os.getcwd().encode(), b"/project"
    for file, text in files.items():
        text = re.sub(here.hex(), neutral.hex(), text, flags=re.IGNORECASE)
        content = text.encode().replace(here, neutral)
        (target / f"{file}.gz").write_bytes(gzip.compress(content, mtime=0))


target = Path(__file__).resolve().with_name("golden_logs") / sys.argv[1]
target.mkdir(parents=True)
Runtime._backend = lambda self: LocalBackend()
save("sqlite", "store.sqlite", sqlite_dump)
with Postgres() as server:
    save("postgres", server.new_database(), postgres_dump)

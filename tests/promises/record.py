"""Record a release: its public surface, and a store that it wrote. See docs/testing.md."""

import os
import sqlite3
import sys
from contextlib import chdir, closing
from pathlib import Path
from tempfile import TemporaryDirectory

from steadrun.cli.main import exit_code
from steadrun.server.service import LocalService
from steadrun.testing import LocalRuntime
from support.crashes import dying
from support.promises import agents, surface

TOOL = """
name: add_tax
description: Add tax.
parameters: {type: object}
code: |
  def run():
      return 120
"""

release = Path(__file__).resolve().with_name("releases") / sys.argv[1]
release.mkdir(parents=True)
with TemporaryDirectory() as folder, chdir(folder):
    os.environ["STEADRUN_STORE"] = "store.sqlite"
    Path("tax.py").write_text("RATE = 20\n")
    Path("tool.yaml").write_text(TOOL)
    assert exit_code(["tools", "install", "tool.yaml"]) == 0
    with dying("store.sqlite", commit=5) as doomed:
        doomed.run(agents()["in-doubt"], "Go.", "in-doubt")
    with LocalRuntime(store="store.sqlite") as runtime:
        for run_id, agent in agents().items():
            runtime.run(agent, "Go.", run_id, session=run_id)
        lines = surface(LocalService(runtime._control))
    with closing(sqlite3.connect("store.sqlite")) as database:
        marks = ("application_id", "user_version")
        header = [
            f"PRAGMA {name}={database.execute(f'PRAGMA {name}').fetchone()[0]};" for name in marks
        ]
        dump = "\n".join(["PRAGMA journal_mode=WAL;", *header, *database.iterdump()])
    # The recorded working directory is of no use to anyone else.
    dump = dump.replace(os.getcwd().encode().hex().upper(), b"/project".hex().upper())
(release / "store.sql").write_text(f"{dump}\n", encoding="utf-8")
(release / "surface.txt").write_text("\n".join(lines) + "\n", encoding="utf-8")

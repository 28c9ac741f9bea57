import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from steadrun.authored import registry
from steadrun.knowledge import Knowledge
from steadrun.projections.memory import persistent
from steadrun.server.service import LocalService
from steadrun.testing import LocalRuntime
from support.promises import agents, surface

RELEASES = sorted(Path(__file__).with_name("releases").iterdir())


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_nothing_public_has_gone(runtime, release):
    promised = set((release / "surface.txt").read_text(encoding="utf-8").splitlines())
    assert len(promised) > 500
    assert promised - set(surface(LocalService(runtime.local))) == set()


def test_the_first_store_opens_whole_replays_and_resumes():
    with closing(sqlite3.connect("store.sqlite")) as database:
        database.executescript((RELEASES[0] / "store.sql").read_text(encoding="utf-8"))
    with LocalRuntime(store="store.sqlite") as runtime:
        listed, store = runtime.list(), runtime.store
        assert {result.run_id: result.status for result in listed} == {
            "finished": "success",
            "waiting": "waiting",
            "in-doubt": "waiting",
            "parent": "waiting",
            "parent~1": "waiting",
        }
        assert (runtime.rebuild(), runtime.list()) == (len(listed), listed)
        then = runtime.events("finished")[-1].at.timestamp()
        assert [
            entry.content for entry in persistent.list_entries(store, "default", then, None)
        ] == ["Use metric units."]
        assert [recipe.title for recipe in Knowledge(runtime).recipes()] == ["Add tax last"]
        assert "return 120" in registry.find(store, "add_tax").definition.code

        code = agents()
        resumed = [runtime.approve(run_id, agent=code[run_id]) for run_id in ("waiting", "parent")]
        resumed.append(runtime.resolve("in-doubt", result="paid", agent=code["in-doubt"]))
        assert [result.status for result in resumed] == ["success"] * 3
        assert [runtime.replay(result.run_id).diverged for result in listed] == [None] * len(listed)

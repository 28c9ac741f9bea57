"""One run that cannot be read stops nothing else, and a copy of a store knows that it is one."""

import shutil
import subprocess
import threading
from pathlib import Path

import pytest

from steadrun import FanOut, StoreError, tool
from steadrun.cli import doctor
from steadrun.testing import LocalRuntime, call
from support.postgres import programs, shared_server
from support.runs import scripted

DAMAGE = {
    "cut": "UPDATE events SET state = substr(state, 1, 40)",
    "too new": "UPDATE events SET topic = 'from_the_future'",
    "missing": "DELETE FROM events",
}


@pytest.mark.parametrize("victim", ["bad", "bad~1"])
@pytest.mark.parametrize(("damage", "seq"), [*((it, 3) for it in DAMAGE), ("cut", 1)])
def test_it_is_listed_found_and_erased(location, cli, monkeypatch, damage, seq, victim):
    monkeypatch.setenv("STEADRUN_STORE", location)
    monkeypatch.setattr(doctor, "_ray", lambda: "not tried")
    with LocalRuntime(store=location) as runtime:
        store, saving = runtime.store, call("memory_save", key="k", content="Tea.")
        runtime.run(scripted("Private.", memory=True, strategy=FanOut(["a"])), "Private.", "bad")
        runtime.run(scripted(saving, "Done.", memory=True), "Go.", "sound")
        where = f"WHERE originator_id = 'run:{victim}' AND originator_version = {seq}"
        store.project("test", None, 0, [(f"{DAMAGE[damage]} {where}", [])])

        assert runtime.rebuild() == 3
        assert [it.run_id for it in runtime.list(status="unreadable")] == [victim]
        runtime.run(later := scripted("Hi.", memory=True), "Tea?")
        assert "Tea." in later.model.requests[0].preamble.instructions
        with pytest.raises(StoreError, match=f"run:{victim}"):
            runtime.show(victim)
        checked = cli("doctor")
        assert checked.code == 2 and f"run:{victim}" in checked.out

        assert runtime.erase("sound").erased == ["sound"]
        assert sorted(runtime.erase("bad").erased) == ["bad", "bad~1"]
        assert runtime.list(status="unreadable") == []
        assert not any(
            b"Private" in bytes(row) for (row,) in store.query("SELECT state FROM events")
        )
        assert cli("doctor").code == 0


def payer(paid, began=None, go_on=None):
    def look() -> str:
        return str(began and (began.set() or go_on.wait(20)))

    tools = [tool(look, effect="read"), tool(lambda: paid.append(1), name="pay")]
    return scripted(call("look"), call("pay"), "Done.", tools=tools)


def assert_asks_before_writing(location, paid):
    with LocalRuntime(store=location) as restored:
        (pending,) = restored.resume("r", agent=payer(paid)).pending
        assert (pending.kind, pending.tool, paid) == ("approval", "pay", [1])
        assert "restored" in pending.reason
        assert restored.reject("r").status == "success"
        assert restored.replay("r").diverged is None
        assert restored.run(payer(paid), "Go.").status == "success"


def while_a_run_is_live(runtime, copy):
    paid, began, go_on = [], threading.Event(), threading.Event()
    handle = runtime.start(payer(paid, began, go_on), "Go.", "r")
    assert began.wait(20)
    copy()
    go_on.set()
    assert (handle.result().status, paid) == ("success", [1])
    return paid


def test_a_backup_of_a_live_store_asks_before_it_writes(runtime, cli):
    paid = while_a_run_is_live(runtime, lambda: cli("backup", "copy.sqlite"))
    assert Path("copy.sqlite").stat().st_mode & 0o077 == 0
    cli("backup", "copy.sqlite").assert_refused("exists")
    cli("backup", "nowhere/copy.sqlite").assert_refused("cannot write")
    assert_asks_before_writing(shutil.move("copy.sqlite", "restored.sqlite"), paid)


def test_a_copy_made_by_other_means_can_be_declared_one(runtime, cli, monkeypatch):
    paid = while_a_run_is_live(runtime, lambda: runtime.store.copy_to(Path("copy")))
    monkeypatch.setenv("STEADRUN_STORE", "copy")
    assert cli("restored", "--json").json == {"unfinished": 1}
    assert_asks_before_writing("copy", paid)


def test_a_restored_postgresql_dump_is_noticed():
    source, target = shared_server().new_database(), shared_server().new_database()

    def copy():
        dump = subprocess.check_output([programs() / "pg_dump", source])
        subprocess.run([programs() / "psql", "-q", target], input=dump, check=True)

    with LocalRuntime(store=source) as runtime:
        paid = while_a_run_is_live(runtime, copy)
    assert_asks_before_writing(target, paid)

import json
import sqlite3
import subprocess
import threading
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import pytest

from steadrun import Refused, StoreError, UnknownRun, tool
from steadrun.cli.main import exit_code
from steadrun.events import sqlite
from steadrun.events.base import Record
from steadrun.events.memory import MemoryForgotten
from steadrun.runtime.archive import export_run, import_lines
from steadrun.runtime.erasing import erase_older_than, erase_run
from steadrun.testing import LocalRuntime, call
from support.runs import scripted, seq_of, until

SECRET = "Zebediah-of-Quux"


@tool(approval=True)
def refund(cents: int) -> str:
    """Refund."""
    return f"refunded {cents}"


def delegating(words=SECRET):
    helper = scripted(f"{words} " * 2000, name="helper", instructions=words)
    return scripted(call("helper", prompt=words), f"Done, {words}.", tools=[helper.as_tool()])


def files_that_hold_the_secret():
    files = (path for path in Path(".steadrun").rglob("*") if path.is_file())
    # Not from this process: closing any descriptor of a database drops SQLite's locks on it.
    found = subprocess.run(["grep", "-l", SECRET, *files], capture_output=True, text=True)
    return found.stdout.split()


def test_an_erased_run_keeps_its_places_and_its_session_goes_on(location):
    with LocalRuntime(store=location) as runtime:
        store = runtime.store
        runtime.run(scripted("Hello."), "hi", id="before", session="s")
        runtime.run(delegating(), SECRET, id="r", session="s", sender=SECRET)
        runtime.list()
        places = list(store.changes(0, store.position()))
        assert erase_run(store, "r").erased == ["r", "r~1"]
        assert list(store.changes(0, store.position()))[:-1] == places
        for table in ("events", "run_index"):
            assert SECRET not in str(store.query(f"SELECT * FROM {table}"))
        assert [result.reason for result in runtime.list()][:2] == ["erased", "erased"]
        for reading in (runtime.show, runtime.replay, runtime.resume):
            with pytest.raises(UnknownRun, match="run r was erased"):
                reading("r")
        runtime.run(agent := scripted("Hi."), "next", id="after", session="s")
        assert [one.text for one in agent.model.requests[0].messages] == ["hi", "Hello.", "next"]
        assert (runtime.replay("after").diverged, runtime.rebuild()) == (None, 4)
        with LocalRuntime() as other:
            import_lines(other.store, map(str.encode, export_run(store, "after")))
            assert other.replay("after").diverged is None


def test_no_trace_stays_in_sqlites_files_while_others_have_them_open(runtime):
    runtime.run(delegating(), SECRET, id="r")
    runtime.run(delegating("kept"), "go", id="other")
    runtime.rebuild()
    assert files_that_hold_the_secret()
    with LocalRuntime(home=".steadrun") as eraser:
        erase_run(eraser.store, "r")
    assert (files_that_hold_the_secret(), runtime.replay("other").diverged) == ([], None)


def test_an_erase_that_a_reader_held_up_is_finished_by_the_next(runtime, monkeypatch):
    monkeypatch.setattr(sqlite, "PATIENCE_SECONDS", 0.05)
    runtime.run(delegating(), SECRET, id="r")
    with closing(sqlite3.connect(".steadrun/store.sqlite")) as reader:
        reader.execute("BEGIN").execute("SELECT * FROM events").fetchall()
        with pytest.raises(StoreError, match="erase again"):
            erase_run(runtime.store, "r")
    assert erase_older_than(runtime.store, timedelta(days=1)).erased == []
    assert files_that_hold_the_secret() == []


def test_the_runs_that_quote_it_are_listed_and_left_alone(runtime):
    runtime.run(scripted("Hello."), "hi", id="before", session="s")
    runtime.run(agent := delegating(), "go", id="r", session="s")
    runtime.run(scripted("Yes."), "more", id="later", session="s")
    runtime.fork("r", at=seq_of(runtime, "r", "child_ended"), agent=agent, id="fork")
    store = runtime.store
    assert erase_run(store, "fork", dry_run=True).erased == ["fork"]
    quotes = {(q.run_id, q.how, q.source) for q in erase_run(store, "r~1").quoted_by}
    assert quotes == {("r", "parent", "r~1"), ("later", "session", "r"), ("fork", "fork", "r")}
    assert [runtime.show(run).status for run in ("r", "later", "fork")] == ["success"] * 3
    assert {quote.run_id for quote in erase_run(store, "r").quoted_by} == {"later", "fork"}


@pytest.mark.parametrize("forgotten", [False, True])
def test_memory_loses_it_and_those_who_recalled_it_are_listed(location, forgotten):
    def remembering(*steps):
        return scripted(*steps, "Done.", tools=["memory"], memory="chat")

    with LocalRuntime(store=location) as runtime:
        store = runtime.store
        runtime.run(remembering(call("memory_save", key="pet", content="Owns a cat")), "a", id="a")
        save = call("memory_save", key="name", content=f"Is called {SECRET}")
        runtime.run(remembering(save), "go", id="r")
        runtime.run(told := remembering(), "go", id="recalls")
        assert SECRET in str(told.model.requests[0].preamble)
        runtime.run(remembering(), "go", id="apart", namespace="other")
        if forgotten:
            store.append([Record.new("memory:default", 1, MemoryForgotten(everything=True))])
        quotes = erase_run(store, "r").quoted_by
        assert [(quote.run_id, quote.how) for quote in quotes] == [("recalls", "memory")]
        left = str(store.query("SELECT * FROM memory_entries"))
        assert (SECRET in left, "Owns a cat" in left) == (False, not forgotten)


def test_a_live_run_and_an_awaited_child_are_refused(runtime):
    began, go_on = threading.Event(), threading.Event()

    def slow() -> str:
        """Wait."""
        began.set()
        return str(go_on.wait(30))

    helper = scripted(call("slow"), call("refund", cents=5), name="helper", tools=[slow, refund])
    agent = scripted(call("helper", prompt="go"), tools=[helper.as_tool()])
    handle, store = runtime.start(agent, SECRET, id="r"), runtime.store
    until(began.is_set)
    with pytest.raises(Refused, match="is live"):
        erase_run(store, "r")
    go_on.set()
    assert handle.result().status == "waiting"
    with pytest.raises(Refused, match="run r waits for r~1"):
        erase_run(store, "r~1")
    erase_run(store, "r")
    assert [(one.status, one.pending) for one in runtime.list()] == [("aborted", [])] * 2


def test_an_erased_run_cannot_be_imported_back(runtime):
    runtime.run(scripted("Hello."), SECRET, id="r")
    lines = export_run(store := runtime.store, "r")
    erase_run(store, "r")
    with pytest.raises(Refused, match="which was erased"):
        import_lines(store, map(str.encode, lines))


def test_retention_takes_only_what_has_ended_and_needs_a_yes(runtime, capsys):
    runtime.run(delegating(), "go", id="ended")
    runtime.run(scripted(call("refund", cents=5), tools=[refund]), "go", id="waits")
    for misuse in ("", "ended", "--older-than 0s", "--older-than 9 --yes", "absent --yes"):
        assert exit_code(["erase", *misuse.split()]) == 2
    assert "would erase 2 runs" in capsys.readouterr().err
    for age, erased in [("1h", []), ("0s", ["ended", "ended~1"]), ("0s", [])]:
        assert exit_code(["erase", "--older-than", age, "--yes", "--json"]) == 0
        assert json.loads(capsys.readouterr().out)["erased"] == erased
    assert exit_code(["show", "ended"]) == 0
    assert "This run was erased." in capsys.readouterr().out

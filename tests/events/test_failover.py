"""A store that loses its latest commits, or that lets an owner's lease lapse."""

import signal
import sqlite3
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

from steadrun.events import watcher
from steadrun.events.base import Record
from steadrun.events.postgres_leases import TRUSTED_SECONDS
from steadrun.events.run import HookFailed
from steadrun.events.store import Conflict
from steadrun.testing import LocalRuntime, call
from support.postgres import Postgres, shared_server, sql
from support.runs import kinds, results_seen, scripted, until
from support.shell import spawn, write

NOTE = HookFailed(hook="h", message="m")


def test_an_append_goes_only_straight_after_the_event_that_was_seen(store):
    store.append([first := Record.new("a", 1, NOTE)])
    for stray in (Record.new("a", 3, NOTE), Record.new("a", 2, NOTE, after="another")):
        with pytest.raises(Conflict):
            store.append([Record.new("b", 1, NOTE), stray])
    store.append([Record.new("a", 2, NOTE, after=first.id)])
    assert (len(store.read("a")), store.read("b")) == (2, [])


def test_events_that_another_writer_put_back_do_not_pass_for_the_whole_append(store):
    store.append([first := Record.new("a", 1, NOTE)])
    with pytest.raises(Conflict):
        store.append([first, Record.new("a", 2, NOTE)])


@pytest.mark.parametrize("lag_from", ["the run's start", "before the run"])
def test_a_promoted_standby_that_lagged_gets_the_lost_events_back(lag_from):
    paid = []
    with Postgres() as server:

        def pay(number: int) -> str:
            paid.append(number)
            if number == 1 and lag_from == "the run's start":
                server.make_a_lagging_standby()
            if number == 3:
                server.fail_over(promote_after=1)
            return f"paid {number}"

        agent = scripted(*(call("pay", number=n) for n in (1, 2, 3, 4)), "Done.", tools=[pay])
        with LocalRuntime(store=server.url()) as runtime:
            if lag_from == "before the run":
                server.make_a_lagging_standby()
            assert runtime.run(agent, "Pay.", "r", session="s").status == "success"
            assert (paid, results_seen(agent)) == ([1, 2, 3, 4], [f"paid {n}" for n in paid])
        with LocalRuntime(store=server.url()) as later:
            assert kinds(later, "r").count("tool_returned") == 4
            assert later.replay("r").diverged is None
            later.run(scripted("Hi."), "Hello.", "next", session="s")
            assert later.events("next")[0].event.follows == "r"


def test_a_write_that_cannot_be_put_back_is_repeated_only_by_a_person(monkeypatch):
    monkeypatch.setattr(watcher, "POLL_SECONDS", 60)
    paid = []

    def pay(number: int) -> str:
        paid.append(number)
        if paid == [1, 2]:
            with closing(sqlite3.connect("store")) as database, database:
                database.execute("DELETE FROM events WHERE originator_version > 3")
            runtime.store.append([Record.new("run:r", 4, NOTE)])
        return "paid"

    agent = scripted(call("pay", number=1), call("pay", number=2), "Done.", tools=[pay])
    with LocalRuntime(store="store") as runtime:
        (pending,) = runtime.run(agent, "Pay.", "r").pending
        assert (pending.kind, paid) == ("approval", [1, 2])
        assert "pay({'number': 1})" in pending.reason and "pay({'number': 2})" in pending.reason
        assert runtime.replay("r").diverged is None


PAYER = """
    import pathlib, sys, time
    from steadrun import Agent
    from steadrun.actors.runner import Runner
    from steadrun.testing import LocalRuntime, ScriptedModel, call

    def pause():
        pathlib.Path("paused").touch()
        while not pathlib.Path("go-on").exists():
            time.sleep(0.02)

    def pay() -> str:
        if sys.argv[2] == "during":
            pause()
        pathlib.Path("paid").touch()
        return "receipt 4711"

    agent = Agent("payer", model=ScriptedModel(call("pay"), "Done."), tools=[pay])

    if __name__ == "__main__":
        start = Runner._start

        def start_late(runner, seq, command, *more):
            if sys.argv[2] == "before" and command.event.kind == "tool_started":
                pause()
            start(runner, seq, command, *more)

        Runner._start = start_late
        with LocalRuntime(store=sys.argv[1]) as runtime:
            runtime.run(agent, "Go.", id="r")
            time.sleep(20)
    """


@pytest.mark.parametrize(
    ("moment", "said"), [("during", "receipt 4711"), ("before", "was not run")]
)
def test_a_deposed_owner_begins_no_write_and_reports_one_that_it_had_begun(moment, said):
    url = shared_server().new_database()
    with spawn(write("payer.py", PAYER), url, moment, program=[sys.executable]) as owner:
        try:
            until(Path("paused").exists)
            owner.send_signal(signal.SIGSTOP)
            sql(url, "DELETE FROM steadrun.leases")
            with LocalRuntime(store=url) as runtime:
                assert runtime.resume("r", agent="payer.py").pending[0].kind == "in_doubt"
                time.sleep(TRUSTED_SECONDS)
                Path("go-on").touch()
                owner.send_signal(signal.SIGCONT)
                until(lambda: "tool_returned_late" in kinds(runtime, "r"))
                late = next(r for r in runtime.events("r") if r.kind == "tool_returned_late")
        finally:
            owner.kill()
    assert said in late.event.output
    assert Path("paid").exists() == (moment == "during")

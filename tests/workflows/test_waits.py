"""Sleeps and signals: no actor, no deadline that moves, and no signal lost or taken twice."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from pydantic import BaseModel

from steadrun import Refused, Run, SetupError, tool, workflow
from steadrun.kernel import signals
from steadrun.projections.runs import is_owned, load_run
from steadrun.testing import LocalRuntime, call
from support.runs import results_seen, scripted, until
from workflows.shop import NOON, waits


@workflow
async def payment(run: Run, timeout: str):
    try:
        return await run.wait_for("paid", timeout=timeout)
    except TimeoutError:
        return "unpaid"


def test_a_caller_stays_for_a_short_sleep_and_not_for_a_long_one(runtime):
    @workflow
    async def nap(run: Run, length: str) -> str:
        await run.sleep(length)
        return "awake"

    assert runtime.run(nap, "0.2s").output == "awake"
    asleep = runtime.run(nap, "3d", id="r")
    assert (asleep.status, waits(asleep)) == ("waiting", [("timer", "sleep")])
    assert abs(asleep.pending[0].due_at - asleep.started_at - timedelta(days=3)).seconds < 30
    until(lambda: not is_owned(runtime.store, load_run(runtime.store, "r")))


def test_signals_that_come_before_the_wait_are_read_in_order(location):
    @workflow
    async def collect(run: Run) -> list:
        return [await run.wait_for(name, timeout=0) for name in "aba"]

    with LocalRuntime(store=location) as runtime:
        runtime.submit(collect, None, id="r")
        for name, payload, id in ("b", 1, "x"), ("a", 2, "y"), ("a", 9, "y"), ("a", 3, None):
            runtime.signal("r", name, payload, id=id)
        assert runtime.resume("r").output == [2, 1, 3]
        # Its sender may not have heard that it came.
        assert runtime.signal("r", "a", 2, id="y").status == "success"
        with pytest.raises(Refused, match="has ended"):
            runtime.signal("r", "a", 4)


def test_each_of_many_signals_sent_at_once_is_taken_once(location):
    @workflow
    async def collect(run: Run) -> list[int]:
        return [await run.wait_for("n") for _ in range(40)]

    with LocalRuntime(store=location) as runtime, ThreadPoolExecutor(4) as pool:
        runtime.run(collect, None, id="r")
        list(pool.map(lambda n: runtime.signal("r", "n", n // 2, id=str(n // 2)), range(80)))
        assert sorted(runtime.wait("r", 60).output) == list(range(40))


def test_a_signal_that_comes_during_a_step_is_kept(runtime):
    @tool
    def ask() -> None:
        runtime.signal("r", "paid", "early")

    @workflow
    async def flow(run: Run):
        await run.call(ask)
        return await run.wait_for("paid", timeout="1d")

    assert runtime.run(flow, None, id="r").output == "early"


def test_a_deadline_outlasts_restarts(tmp_path):
    for hours, status in (0, "waiting"), (71, "waiting"), (72, "success"):
        with LocalRuntime(store=tmp_path / "s", now=NOON + timedelta(hours=hours)) as runtime:
            result = runtime.run(payment, "3d", id="r")
            assert result.status == status
            assert all(item.due_at == NOON + timedelta(days=3) for item in result.pending)
    assert result.output == "unpaid"


@pytest.mark.parametrize("sent_at, output", [(71, "paid"), (73, "unpaid")])
def test_the_first_of_signal_and_deadline_wins_though_nobody_was_there(tmp_path, sent_at, output):
    def at(hours):
        return LocalRuntime(store=tmp_path / "s", now=NOON + timedelta(hours=hours))

    with at(0) as runtime:
        runtime.run(payment, "3d", id="r")
    with at(sent_at) as runtime:
        runtime.signal("r", "paid", "paid")
    with at(100) as runtime:
        assert runtime.resume("r", agent=payment).output == output


def test_a_signal_that_loses_a_race_is_left_for_the_next_wait(runtime):
    @workflow
    async def flow(run: Run) -> list:
        racers = [asyncio.create_task(run.wait_for(name)) for name in "ab"]
        (won,), (lost,) = await asyncio.wait(racers, return_when="FIRST_COMPLETED")
        lost.cancel()
        return [won.result(), await run.wait_for("b", timeout=0)]

    runtime.submit(flow, None, id="r")
    runtime.signal("r", "a", 1)
    runtime.signal("r", "b", 2)
    assert runtime.resume("r").output == [1, 2]


def test_an_agent_waits_by_calling_a_workflow(clocked):
    clerk = scripted(call("payment", timeout="3d"), "It is paid.", tools=[payment])
    assert waits(clocked.run(clerk, "Wait for it.", id="r")) == [("signal", "paid")]
    clocked.advance("2d")
    clocked.signal("r", "paid", {"cents": 5})
    assert clocked.wait("r", 30).output == "It is paid."
    assert results_seen(clerk) == ['{"cents": 5}']


def test_a_signal_to_the_root_waits_for_a_child_that_comes_later(runtime):
    @workflow
    async def parent(run: Run) -> list:
        return [(await run.agent(payment, "1d")).output for _ in range(2)]

    runtime.submit(parent, None, id="r")
    runtime.signal("r", "paid", 1)
    assert waits(runtime.resume("r")) == [("signal", "paid")]
    runtime.signal("r", "paid", 2)
    assert runtime.wait("r", 30).output == [1, 2]


def test_a_payload_that_does_not_fit_is_passed_over_and_moves_no_deadline(clocked):
    class Paid(BaseModel):
        cents: int

    @workflow
    async def flow(run: Run) -> int:
        return (await run.wait_for("paid", timeout="3d", type=Paid)).cents

    clocked.run(flow, id="r")
    clocked.advance("1d")
    clocked.signal("r", "paid", {"cents": "many"})
    waiting = clocked.resume("r")
    assert waiting.pending[0].due_at == NOON + timedelta(days=3)
    assert "passed over: cents" in waiting.warnings[0]
    clocked.signal("r", "paid", Paid(cents=5))
    assert clocked.resume("r").output == 5


def test_a_sleep_takes_a_time_even_one_that_has_passed(clocked):
    replaying = []

    @workflow
    async def flow(run: Run):
        replaying.append(run.is_replaying)
        for due in (NOON - timedelta(days=1), NOON + timedelta(days=8)):
            await run.sleep(due)
        return run.now()

    clocked.run(flow, id="r")
    clocked.advance("1w 1d")
    assert (clocked.show("r").output, replaying[:2]) == ("2030-01-09T12:00:00Z", [False, True])


def test_signals_past_a_limit_or_to_no_workflow_are_refused(runtime, monkeypatch):
    monkeypatch.setattr(signals, "MAX_UNREAD_SIGNALS", 2)
    runtime.submit(payment, "1d", id="r")
    runtime.submit(scripted("Hi."), "Hello", id="agent")
    for payload in ("x" * 256_001, threading.Lock()):
        with pytest.raises(SetupError, match="the payload cannot be stored"):
            runtime.signal("r", "paid", payload)
    runtime.signal("r", "other")
    runtime.signal("r", "other")
    for run_id, words in ("r", "2 unread signals"), ("agent", "no workflow"):
        with pytest.raises(Refused, match=words):
            runtime.signal(run_id, "other")

"""A crash at every commit boundary: nothing lost, and nothing silently repeated."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from steadrun import ToolContext, tool
from steadrun.errors import StoreBusy
from steadrun.events.base import Record
from steadrun.events.run import RunClaimed
from steadrun.testing import LocalRuntime, call
from support.crashes import dying, see_through
from support.runs import events_of, kinds, results_seen, scripted, until


class Shop:
    """An agent with a tool of each effect and an approval, and the world that they change."""

    def __init__(self):
        self.writes, self.keys = [], []

        @tool(effect="read")
        def look() -> str:
            return "looked"

        @tool(effect="idempotent")
        def reserve(context: ToolContext) -> str:
            self.keys.append(context.idempotency_key)
            return "reserved"

        def write(what: str) -> str:
            self.writes.append(what)
            return f"wrote {what}"

        self.agent = scripted(
            call("look"),
            call("reserve"),
            call("write", what="note"),
            call("refund", what="money"),
            "All done.",
            tools=[look, reserve, write, tool(write, name="refund", approval=True)],
        )

    def finish(self, runtime):
        def took_effect(item):
            what = item.arguments["what"]
            return f"wrote {what}" if what in self.writes else None

        return see_through(runtime, self.agent, took_effect)


@pytest.mark.parametrize("after", [False, True], ids=["before", "after"])
def test_a_crash_at_every_commit(tmp_path, after):
    with dying(tmp_path / "whole") as whole:
        expected = Shop().finish(whole)
    assert (expected.status, whole.commits > 12) == ("success", True)

    doubts = 0
    for commit in range(1, whole.commits + 1):
        shop, path = Shop(), tmp_path / str(commit)
        with dying(path, commit, after) as doomed:
            shop.finish(doomed)
            pytest.fail(f"commit {commit} did not crash")
        with LocalRuntime(store=path) as runtime:
            recorded = sum(result.usage.model_calls for result in runtime.list())
            asked_before = len(shop.agent.model.requests)
            result = shop.finish(runtime)
            assert runtime.replay("r").diverged is None
        turns = [request.turn for request in shop.agent.model.requests[asked_before:]]
        assert turns == list(range(recorded, 5))
        assert shop.writes == ["note", "money"]
        assert len(set(shop.keys)) == 1
        assert results_seen(shop.agent) == ["looked", "reserved", "wrote note", "wrote money"]
        assert (result.status, result.output, result.usage) == (
            "success",
            "All done.",
            expected.usage,
        )
        doubts += result.diagnostics.get("calls_in_doubt", 0)
    assert doubts == 2


@pytest.mark.parametrize(
    "verdict, seen, writes",
    [
        ({"result": "it was paid"}, "it was paid", 1),
        ({"result": ""}, "", 1),
        ({"retry": True}, "paid", 2),
        ({"fail": True}, "Error: this call was interrupted, and a person marked it as failed.", 1),
    ],
)
def test_a_write_whose_result_was_lost_waits_for_a_person(tmp_path, verdict, seen, writes):
    ledger = []

    def pay() -> str:
        ledger.append(1)
        return "paid"

    agent = scripted(call("pay"), "ok", tools=[pay])
    with dying(tmp_path / "s", commit=5) as doomed:
        doomed.run(agent, "go", id="r")
    with LocalRuntime(store=tmp_path / "s") as runtime:
        for _ in range(5):
            assert [item.kind for item in runtime.resume("r").pending] == ["in_doubt"]
        assert len(ledger) == 1
        assert runtime.resolve("r", **verdict).status == "success"
    assert (results_seen(agent), len(ledger)) == ([seen], writes)


def test_results_that_came_out_of_order_pair_with_their_calls_after_a_crash(tmp_path):
    gates, ran = {name: threading.Event() for name in "ABC"}, []

    @tool(effect="read")
    def fetch(name: str) -> str:
        ran.append(name)
        gates[name].wait(30)
        return f"result {name}"

    agent = scripted([call("fetch", name=name) for name in "ABC"], "ok", tools=[fetch])
    with dying(tmp_path / "s", commit=7) as doomed:
        handle = doomed.start(agent, "go", id="r")
        for done, name in enumerate("CAB"):
            until(lambda done=done: kinds(doomed, "r").count("tool_returned") == done)
            gates[name].set()
        handle.result()
    with LocalRuntime(store=tmp_path / "s") as runtime:
        assert [event.call for event in events_of(runtime, "r", "tool_returned")] == ["c3", "c1"]
        runtime.resume("r")
        assert runtime.replay("r").diverged is None
    assert results_seen(agent) == ["result A", "result B", "result C"]
    assert Counter(ran) == {"A": 1, "B": 2, "C": 1}


@pytest.mark.parametrize("committed", [False, True])
def test_a_store_that_fails_once_retries_the_write_and_not_the_tool(
    runtime, monkeypatch, committed
):
    recorder, faults, shop = runtime.store._recorder, [StoreBusy("lost")], Shop()
    insert = recorder.insert_events

    def flaky(rows, **checks):
        failing = faults and any(b"wrote note" in row.state for row in rows)
        if committed or not failing:
            insert(rows, **checks)
        if failing:
            raise faults.pop()

    monkeypatch.setattr(recorder, "insert_events", flaky)
    assert shop.finish(runtime).diagnostics == {}
    assert (faults, shop.writes) == ([], ["note", "money"])
    assert kinds(runtime, "r").count("tool_returned") == 4


def test_of_many_resumers_one_acts_and_the_rest_follow(tmp_path):
    for attempt in range(5):
        shop, path = Shop(), tmp_path / str(attempt)
        with dying(path, commit=3, after=True) as doomed:
            shop.finish(doomed)
        together = threading.Barrier(4)

        def resume(_, path=path, together=together):
            with LocalRuntime(store=path) as runtime:
                runtime.show("r")
                together.wait(10)
                return runtime.resume("r")

        with ThreadPoolExecutor(4) as pool:
            results = list(pool.map(resume, range(4)))
        assert results == [results[0]] * 4
        assert (results[0].status, results[0].diagnostics) == ("waiting", {"takeovers": 1})
        assert (shop.writes, len(shop.keys)) == (["note"], 1)


def test_a_slow_tool_is_not_taken_for_a_dead_one(runtime, tmp_path):
    gate, starts = threading.Event(), []

    @tool(effect="read")
    def slow() -> None:
        starts.append(1)
        gate.wait(30)

    handle = runtime.start(scripted(call("slow"), "ok", tools=[slow]), "go", id="r")
    until(lambda: starts)
    threading.Timer(0.5, gate.set).start()
    with LocalRuntime(home=tmp_path / ".steadrun") as other:
        assert other.resume("r") == handle.result()
    assert (starts, kinds(runtime, "r").count("run_claimed")) == ([1], 1)


def test_an_owner_that_sees_another_claim_stops_at_once(runtime):
    store, ran = runtime.store, []
    rival = store.lease()

    def usurped(request):
        store.append(
            [Record.new("run:r", store.last("run:r").seq + 1, RunClaimed(owner=rival.owner))]
        )
        return call("pay")

    handle = runtime.start(
        scripted(usurped, tools=[tool(lambda: ran.append(1), name="pay")]), "go", "r"
    )
    until(lambda: kinds(runtime, "r").count("run_claimed") == 2)
    handle.release()
    assert (ran, kinds(runtime, "r")[-1]) == ([], "run_claimed")


def test_three_takeovers_without_progress_end_the_run(tmp_path):
    agent = scripted("never recorded")
    with dying(tmp_path / "s", commit=4) as doomed:
        doomed.run(agent, "go", id="r")
    for _ in range(2):
        with dying(tmp_path / "s", commit=3) as doomed:
            doomed.resume("r")
    with LocalRuntime(store=tmp_path / "s") as runtime:
        result = runtime.resume("r")
    assert (result.status, result.reason, result.error.kind) == ("error", "crashes", "host-failure")


def test_idempotency_keys_differ_between_calls_runs_and_stores():
    keys = []

    def keep(context: ToolContext) -> None:
        keys.append(context.idempotency_key)

    for _ in range(2):
        with LocalRuntime() as runtime:
            for run_id in "ab":
                runtime.run(scripted([call("keep")] * 2, "ok", tools=[keep]), "go", id=run_id)
    assert len(set(keys)) == 8

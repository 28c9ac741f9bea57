"""Timeouts, cancels and late results."""

import asyncio
import threading
import time

import pytest

from steadrun import Budget, ToolContext, tool
from steadrun.testing import call
from support.runs import assert_paired, events_of, kinds, results_seen, scripted, until


@pytest.fixture
def gate():
    yield (event := threading.Event())
    event.set()


@pytest.mark.parametrize("kind", ["blocking", "async", "blocking its loop"])
def test_a_read_that_hangs_times_out_and_later_tools_still_run(runtime, gate, kind):
    async def hang_async() -> None:
        await asyncio.sleep(60) if kind == "async" else gate.wait(60)

    async def after() -> str:
        return "still here"

    function = (lambda: gate.wait(60)) if kind == "blocking" else hang_async
    tools = [tool(function, name="hang", effect="read", timeout=0.1), after]
    agent = scripted(call("hang"), call("after"), "ok", tools=tools)
    result = runtime.run(agent, "go")
    assert (result.status, result.diagnostics) == ("success", {"timeouts": 1})
    assert results_seen(agent)[0].startswith("Error: it timed out after 0.1 s")
    assert results_seen(agent)[1] == "still here"
    assert events_of(runtime, result.run_id, "tool_returned")[0].still_running == (kind != "async")


def test_an_async_write_that_times_out_is_in_doubt(runtime):
    @tool(timeout=0.1)
    async def pay() -> None:
        await asyncio.sleep(60)

    result = runtime.run(scripted(call("pay"), "ok", tools=[pay]), "go")
    assert [(item.id, item.kind) for item in result.pending] == [("c1", "in_doubt")]


def test_the_late_result_of_a_write_settles_its_doubt(runtime, gate):
    @tool(timeout=0.1)
    def pay() -> str:
        gate.wait(60)
        return "paid"

    agent = scripted(call("pay"), "ok", tools=[pay])
    assert runtime.run(agent, "go", id="r").pending[0].kind == "in_doubt"
    gate.set()
    until(lambda: runtime.show("r").status == "success")
    assert (results_seen(agent), kinds(runtime, "r").count("tool_started")) == (["paid"], 1)
    assert runtime.replay("r").diverged is None


@pytest.mark.parametrize("kind", ["async", "blocking", "watchful"])
def test_a_cancel_lands_mid_tool_and_the_conversation_stays_valid(runtime, gate, kind):
    async def asleep() -> None:
        await asyncio.sleep(60)

    def watchful(context: ToolContext) -> None:
        context.stop.wait(60)

    function = {"async": asleep, "blocking": lambda: gate.wait(60), "watchful": watchful}[kind]
    tools = [tool(function, name="slow", effect="read"), tool(asleep, name="gated", approval=True)]
    handle = runtime.start(scripted([call("slow"), call("gated")], tools=tools), "go", session="s")
    until(lambda: "tool_started" in kinds(runtime, handle.run_id))

    cancelled = runtime.cancel(handle.run_id)

    assert (cancelled.status, cancelled.pending, handle.result()) == ("aborted", [], cancelled)
    (closing,) = events_of(runtime, handle.run_id, "tool_returned")
    assert (
        closing.still_running == ("could not be stopped" in closing.output) == (kind == "blocking")
    )
    follow_up = scripted("Hello again.")
    runtime.run(follow_up, "again", session="s")
    assert len(results_seen(follow_up)) == 2
    assert_paired(follow_up.model.requests[-1].messages)
    assert runtime.replay(handle.run_id).diverged is None


def test_a_released_run_waits_a_moment_for_its_write(runtime):
    def pay() -> str:
        time.sleep(0.3)
        return "paid"

    agent = scripted(call("pay"), "ok", tools=[pay])
    handle = runtime.start(agent, "go", id="r")
    until(lambda: "tool_started" in kinds(runtime, "r"))
    handle.release()
    assert kinds(runtime, "r")[-2:] == ["tool_returned", "run_released"]
    assert (runtime.resume("r").status, results_seen(agent)) == ("success", ["paid"])


def test_releasing_never_counts_as_a_crash(runtime):
    attempts = []

    @tool(effect="read")
    async def slow() -> None:
        attempts.append(1)
        await asyncio.sleep(60 if len(attempts) < 5 else 0)

    agent = scripted(call("slow"), "ok", tools=[slow])
    for attempt in range(1, 5):
        handle = runtime.start(agent, "go", id="r")
        until(lambda attempt=attempt: len(attempts) == attempt)
        handle.release()
    assert runtime.resume("r").status == "success"


MAY_HAVE_PAID = "call c1 (pay) was interrupted, and may have taken effect."


@pytest.mark.parametrize("effect", ["read", "idempotent", "write"])
@pytest.mark.parametrize("stop", ["aborted", "timeout"])
def test_the_result_warns_of_a_change_that_a_stop_cut_short(runtime, gate, effect, stop):
    async def pay() -> None:
        gate.set()
        await asyncio.sleep(60)

    budget = Budget(seconds=0.3 if stop == "timeout" else 60)
    agent = scripted(call("pay"), tools=[tool(pay, effect=effect)], budget=budget)
    handle = runtime.start(agent, "go", id="r")
    until(gate.is_set)
    result = runtime.cancel("r") if stop == "aborted" else handle.result()
    assert (result.status, result.warnings) == (stop, [MAY_HAVE_PAID] * (effect != "read"))
    assert (runtime.list(), runtime.replay("r").diverged) == ([result], None)


def test_a_cancel_warns_of_a_childs_doubt_and_not_of_a_call_that_never_ran(runtime):
    @tool(timeout=0.05)
    async def pay() -> None:
        await asyncio.sleep(60)

    tools = [pay, tool(lambda: None, name="ship", approval=True)]
    clerk = scripted([call("pay"), call("ship")], name="clerk", tools=tools)
    boss = scripted(call("clerk", prompt="go"), tools=[clerk.as_tool()])
    assert len(runtime.run(boss, "go", id="r").pending) == 2
    assert runtime.cancel("r").warnings == [MAY_HAVE_PAID.replace("c1", "1.c1")]

"""Plain asyncio inside a workflow does the same on every resume, or gets a clear error."""

import asyncio
import gc
import os
import threading
import time
from contextlib import suppress

import pytest

from steadrun import Run, StepFailed, tool, workflow
from support.shell import python, write
from workflows.shop import waits


@tool(effect="read")
def slow(tenths: int) -> int:
    time.sleep(tenths / 30)
    return tenths


def test_branches_of_any_length_resume_in_the_order_that_they_finished(runtime, shop):
    @workflow
    async def flow(run: Run) -> list[str]:
        order = []

        async def branch(name, *delays):
            for delay in delays:
                await run.call(slow, delay)
                order.append(await run.call(shop.ship, f"{name}{delay}"))

        await asyncio.gather(branch("a", 6), branch("b", 0, 1), branch("c"))
        await run.wait_for("go")
        return order

    runtime.run(flow, None, id="r")
    runtime.signal("r", "go")
    assert runtime.wait("r", 30).output == shop.done == ["ship b0", "ship b1", "ship a6"]


def test_results_taken_as_they_finish_stay_with_their_inputs(runtime, shop):
    @workflow
    async def flow(run: Run) -> list[str]:
        calls = [run.call(slow, delay) for delay in (6, 0, 3)]
        shipped = [await run.call(shop.ship, str(await one)) for one in asyncio.as_completed(calls)]
        await run.wait_for("go")
        return shipped

    runtime.run(flow, None, id="r")
    runtime.signal("r", "go")
    assert runtime.wait("r", 30).output == shop.done == ["ship 0", "ship 3", "ship 6"]


def test_sets_of_tasks_have_one_order_in_every_process():
    script = """
        import asyncio, sys
        from steadrun import Run, tool, workflow
        from steadrun.testing import LocalRuntime

        padding = [object() for _ in range(int(sys.argv[1]) * 1001)][::3]
        echo = tool(lambda word: word, name="echo", effect="read")

        @workflow
        async def flow(run: Run):
            words = "abcdefghijkl"
            done, _ = await asyncio.wait([asyncio.create_task(run.call(echo, w)) for w in words])
            said = [await run.call(echo, task.result()) for task in done]
            calls = [run.call(echo, word) for word in words]
            said += [await one for one in asyncio.as_completed(calls)]
            await run.call(echo, set(words))
            await run.call(tool(lambda: None, name="sign", approval=True))
            return len(said)

        with LocalRuntime(store="s") as runtime:
            result = runtime.run(flow, None, id="r")
            print(runtime.approve("r").output if sys.argv[1] == "2" else result.status)
    """
    path = write("sets.py", script)
    ran = [python(path, n, env={**os.environ, "PYTHONHASHSEED": n}) for n in "12"]
    assert [one.out for one in ran] == ["waiting\n", "24\n"], ran


def test_a_task_group_fails_as_one_and_its_write_in_flight_is_awaited(runtime, shop):
    failed = threading.Event()

    @tool
    def post() -> None:
        failed.wait(10)
        time.sleep(0.1)
        shop.done.append("posted")

    @tool(effect="read")
    def broken() -> None:
        failed.set()
        raise ValueError("no stamp")

    @workflow
    async def flow(run: Run):
        async with asyncio.TaskGroup() as group:
            for step in (run.call(post), run.call(broken), run.sleep("9d")):
                group.create_task(step)

    result = runtime.run(flow, None)
    assert (result.reason, result.warnings, shop.done) == ("step_failure", [], ["posted"])
    assert "no stamp" in result.error.message


def test_a_race_gives_up_its_loser(clocked, shop):
    @workflow
    async def flow(run: Run) -> str:
        signing = asyncio.create_task(run.call(shop.sign, "deed"))
        await asyncio.wait(
            [signing, asyncio.create_task(run.sleep("1d"))], return_when="FIRST_COMPLETED"
        )
        signing.cancel()
        await run.sleep("1d")
        return "lapsed"

    assert waits(clocked.run(flow, None, id="r")) == [("approval", "sign"), ("timer", "sleep")]
    clocked.advance("25h")
    assert waits(clocked.show("r")) == [("timer", "sleep")]
    clocked.advance("1d")
    assert (clocked.show("r").output, shop.done) == ("lapsed", [])


def test_locks_queues_and_semaphores_work(runtime):
    @workflow
    async def flow(run: Run) -> list[int]:
        room, results = asyncio.Semaphore(2), asyncio.Queue()

        async def one(number):
            async with room:
                await results.put(await run.call(slow, number % 2))
                await asyncio.sleep(0)

        await asyncio.gather(*map(one, range(5)))
        return sorted([await results.get() for _ in range(5)])

    assert runtime.run(flow, None).output == [0, 0, 0, 1, 1]


async def spinning():
    while True:
        await asyncio.sleep(0)


@pytest.mark.parametrize(
    "awaited, words",
    [
        (lambda: asyncio.sleep(1), "run.sleep"),
        (lambda: asyncio.wait_for(asyncio.Future(), 5), "run.sleep"),
        (lambda: asyncio.to_thread(print), "run.call"),
        (lambda: asyncio.open_connection("127.0.0.1", 9), "run.call"),
        (lambda: asyncio.create_subprocess_exec("true"), "run.call"),
        (lambda: asyncio.Event().wait(), "no step"),
        (spinning, "spins"),
    ],
)
def test_awaiting_what_is_not_durable_gets_a_clear_error(runtime, monkeypatch, awaited, words):
    monkeypatch.setattr("steadrun.workflows.loop.MAX_CALLBACKS", 1000)

    @workflow
    async def flow(run: Run):
        await awaited()

    result = runtime.run(flow, None)
    assert result.status == "error" and words in result.error.message


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("caught", [Exception, BaseException])
def test_nothing_that_the_code_catches_keeps_it_from_parking(runtime, shop, caught):
    @workflow
    async def stubborn(run: Run) -> str:
        while True:
            with suppress(caught):
                return await run.call(shop.sign, "deed")

    assert waits(runtime.run(stubborn, None, id="r")) == [("approval", "sign")]
    assert (runtime.approve("r").output, shop.done) == ("sign deed", ["sign deed"])
    gc.collect()  # Python complains of such code when it collects it.


def test_a_finally_block_takes_its_steps_only_when_it_really_ends(clocked, shop):
    @workflow
    async def flow(run: Run):
        await run.call(shop.ship, "machine")
        try:
            for _ in range(3):
                await run.sleep("1d")
            await run.call(shop.look, "broken")
        except StepFailed:
            await run.call(shop.ship, "alarm")
        finally:
            await run.call(shop.release, "machine")

    shop.failing["look broken"] = ValueError()
    clocked.run(flow, None, id="r")
    clocked.advance("50h")
    assert shop.done == ["ship machine"]
    clocked.advance("1d")
    assert shop.done == ["ship machine", "ship alarm", "release machine"]


def test_an_exit_in_the_code_fails_only_its_run(runtime):
    @workflow
    async def flow(run: Run):
        raise SystemExit("enough")

    result = runtime.run(flow, None)
    assert (result.reason, "enough" in result.error.message) == ("exception", True)

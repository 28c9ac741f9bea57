"""Workflows and schedules by command, over HTTP and over MCP."""

import asyncio

import pytest
from mcp import Client
from pydantic import BaseModel

from steadrun import Run, Runtime, workflow
from steadrun.server.mcp import mcp_server
from steadrun.server.service import Service
from support.serving import TOKEN, rested, serving
from support.shell import write

CODE = """
    from steadrun import Run, tool, workflow

    def release(count: int) -> None:
        open("released", "w").close()

    @tool(undo=release)
    def reserve(count: int) -> None: ...

    @workflow
    async def order(run: Run, count: int = 1) -> int:
        await run.call(reserve, count)
        return count * await run.wait_for("paid", timeout="3d")
"""


class Basket(BaseModel):
    count: int


@workflow
async def order(run: Run, basket: Basket) -> Basket:
    await run.sleep("0.1s")
    return Basket(count=basket.count * await run.wait_for("paid/in full"))


def test_the_commands_run_signal_and_cancel_a_workflow(cli, tmp_path):
    write("shop.py", CODE)
    waiting = cli("run", "3", "--agent", "shop.py", "--id", "r")
    assert (waiting.code, "steadrun signal r paid JSON" in waiting.err) == (3, True)
    cli("signal", "r", "paid", "{").assert_refused("the payload is not JSON")
    assert [cli("signal", "r", "paid", n, "--id", "e1").code for n in (5, 7)] == [0, 0]
    assert cli("resume", "r").out == "15\n"
    assert "signal" in cli("show", "r").out
    cli("run", "many", "--agent", "shop.py").assert_refused("refuses its input count")
    for run_id, flags, released in ("a", ["--no-undo"], False), ("b", [], True):
        cli("run", "--agent", "shop.py", "--id", run_id)
        assert cli("cancel", run_id, *flags, "--json").json["status"] == "aborted"
        assert (tmp_path / "released").exists() == released


def test_the_commands_keep_schedules(cli):
    write("shop.py", CODE)
    assert cli("schedule", "list", "--json").json == []
    cli("schedule", "pause", "s").assert_refused("no schedule")
    added = cli("schedule", "add", "s", "2", "--agent", "shop.py", "--cron", "0 7 * * MON")
    assert (added.code, "No worker serves order" in added.err) == (0, True)
    assert "0 7 * * MON UTC" in cli("schedule", "list").out
    for verb, paused in ("pause", [True]), ("resume", [False]), ("remove", []):
        assert cli("schedule", verb, "s").code == 0
        assert [one["paused"] for one in cli("schedule", "list", "--json").json] == paused
    assert len(cli("schedule", "history", "s").out.splitlines()) == 5


def test_erasing_takes_the_words_of_schedules_that_are_gone(cli, tmp_path):
    for name, prompt in ("kept", "old-words"), ("kept", "new-words"), ("gone", "gone-words"):
        cli("schedule", "add", name, prompt, "--agent", "chat", "--model", "fake", "--every", "1w")
    cli("schedule", "remove", "gone")
    assert cli("erase", "--older-than", "0s", "--yes").code == 0
    stored = b"".join(
        path.read_bytes() for path in tmp_path.glob(".steadrun/store.sqlite*") if path.is_file()
    )
    assert (b"old-words" in stored, b"gone-words" in stored) == (False, False)
    assert [one["prompt"] for one in cli("schedule", "list", "--json").json] == ["new-words"]


def test_the_routes_and_the_remote_runtime(monkeypatch):
    with serving(order) as http:
        assert (
            http.post("/v1/runs", json={"agent": "order", "prompt": {"count": "x"}}).status_code
            == 422
        )
        http.post("/v1/runs", json={"agent": "order", "prompt": {"count": 2}, "id": "a/b"})
        path = "/v1/runs/a%2Fb/signals/paid%2Fin%20full"
        assert [http.post(path, json={"payload": n, "id": "e"}).status_code for n in (3, 4)] == [
            200
        ] * 2
        http.runtime.wait("a/b", 30)
        assert rested(http, "a%2Fb")["output"] == {"count": 6}
        assert http.post(path).status_code == 409
        assert (
            http.post(
                "/v1/schedules", json={"name": "s", "agent": "other", "every": "1h"}
            ).status_code
            == 404
        )

        monkeypatch.setenv("STEADRUN_TOKEN", TOKEN)
        with Runtime(server=http.url) as remote:
            assert remote.run(order, Basket(count=5), id="r").pending[0].kind == "signal"
            remote.signal("r", "paid/in full", 2)
            assert remote.wait("r", 30).output == {"count": 10}
            assert remote.run(order, Basket(count=5), id="r").output == Basket(count=10)
            remote.schedule("day/night", order, Basket(count=1), every="12h")
            remote.pause_schedule("day/night")
            assert [(one.name, one.paused) for one in remote.schedules()] == [("day/night", True)]
            remote.resume_schedule("day/night")
            remote.unschedule("day/night")
            assert (remote.schedules(), len(remote.schedule_history("day/night"))) == ([], 4)


@pytest.mark.parametrize("allowed", [False, True])
def test_an_mcp_client_signals_and_schedules_only_if_it_may_decide(runtime, allowed):
    async def use(server):
        async with Client(server) as client:
            tools = {one.name: one for one in (await client.list_tools()).tools}
            assert "Basket" in str(tools["order"].input_schema)
            assert ("run_signal" in tools, "schedule_set" in tools) == (allowed, allowed)

            async def ask(tool, /, **arguments):
                return (await client.call_tool(tool, arguments)).structured_content

            assert (await ask("order", prompt={"count": 2}, id="r"))["status"] == "waiting"
            assert await ask("run_pending") == {"runs": []}
            if allowed:
                done = await ask("run_signal", run_id="r", name="paid/in full", payload=4)
                assert done["output"] == {"count": 8}
                await ask("schedule_set", name="s", agent="order", prompt={"count": 1}, every="1h")
                changed = await ask("schedule_change", name="s", change="pause")
                assert changed["schedules"][0]["paused"]

    with Service(runtime.local, [order]) as service:
        asyncio.run(use(mcp_server(service, allowed)))

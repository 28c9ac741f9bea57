"""Handles, subscriptions and hooks."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

from steadrun import Agent, Hooks, TextDelta, tool
from steadrun.testing import call
from support.runs import events_of, kinds, scripted, until
from support.vendor import Response, chunk, stream


def ping() -> str:
    return "pong"


def test_a_handle_streams_every_event_and_all_the_text(runtime):
    handle = runtime.start(scripted(call("ping"), "One two three.", tools=[ping]), "go")
    assert "".join(handle.text()) == "One two three."
    assert list(handle.events()) == runtime.events(handle.run_id)

    async def asynchronously():
        text = "".join([piece async for piece in handle.text_async()])
        return text, [record async for record in handle.events_async()], await handle.result_async()

    assert asyncio.run(asynchronously()) == (
        "One two three.",
        list(handle.events()),
        handle.result(),
    )


def test_text_arrives_before_its_reply_ends_and_a_retry_replaces_it(vendor, runtime):
    seen = threading.Event()

    def broken():
        yield chunk(content="Half a sen")
        seen.wait(10)

    vendor.answers(
        Response(broken, content_type="text/event-stream"),
        stream(chunk(content="A whole "), chunk(content="sentence."), chunk("stop")),
    )
    handle, shown = runtime.start(Agent(model="openai-chat:m"), "go"), [""]
    for update in handle:
        if isinstance(update, TextDelta):
            shown.append(shown[-1][: update.offset] + update.text)
            seen.set()
    assert (shown[1], shown[-1]) == ("Half a sen", "A whole sentence.")
    assert handle.result().output == "A whole sentence."


def test_a_subscription_outlasts_a_wait_and_ends_with_the_run(runtime):
    runtime.run(scripted(call("ping"), "ok", tools=[tool(ping, approval=True)]), "go", id="r")
    with ThreadPoolExecutor(1) as pool:
        followed = pool.submit(list, runtime.events("r", follow=True))
        runtime.approve("r")
        assert followed.result(10) == runtime.events("r")


def test_hooks_are_told_each_moment_once_across_a_wait(runtime):
    moments, records = [], []

    class Diary(Hooks):
        async def on_exit(self, record):
            moments.append(f"on_exit {record.data['status']}")

    for name in set(vars(Hooks)) - {"on_event", "on_exit"}:
        if not name.startswith("_"):
            setattr(Diary, name, lambda self, record, name=name: moments.append(name))

    agent = scripted(
        call("ping"), "ok", tools=[tool(ping, approval=True)], hooks=[Diary(), records.append]
    )
    runtime.run(agent, "go", id="r")
    runtime.approve("r")
    assert records == runtime.events("r")
    asking = ["before_round", "before_model", "after_model"]
    calling = ["on_waiting", "before_tool", "after_tool", "after_round"]
    assert moments == [*asking, *calling, *asking, "after_round", "on_exit success"]


def test_a_hook_that_raises_is_a_diagnostic(runtime):
    def broken(record):
        raise RuntimeError("the pager is down")

    result = runtime.run(scripted(call("ping"), "ok", tools=[ping], hooks=[broken]), "go", id="r")
    assert (result.status, result.diagnostics) == ("success", {"hook_errors": 1})
    assert "the pager is down" in events_of(runtime, "r", "hook_failed")[0].message
    assert runtime.replay("r").diverged is None


def test_a_slow_hook_does_not_hold_the_run_up(runtime):
    gate = threading.Event()
    handle = runtime.start(scripted("ok", hooks=[lambda record: gate.wait(30)]), "go")
    until(lambda: "run_ended" in kinds(runtime, handle.run_id))
    gate.set()
    assert handle.result().status == "success"

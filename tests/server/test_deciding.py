"""Over HTTP and MCP, a decision reaches only the call that a person saw."""

import asyncio

import pytest
from mcp import Client, types

from steadrun import Runtime, tool
from steadrun.server.mcp import mcp_server
from steadrun.server.service import Service
from steadrun.testing import call
from support.runs import events_of, scripted
from support.serving import TOKEN, rested, serving


@tool(approval=True)
def refund(cents: int) -> str:
    return f"refunded {cents}"


def shop():
    steps = call("refund", cents=5), call("refund", cents=50_000), "Done."
    return scripted(*steps, name="shop", tools=[refund])


def paid(runtime):
    return [event.output for event in events_of(runtime, "r", "tool_returned")]


def test_an_approval_that_is_sent_twice_does_not_reach_the_next_call(runtime):
    with serving(shop(), home=".steadrun") as http:
        http.post("/v1/runs", json={"agent": "shop", "prompt": "Go.", "id": "r"})
        rested(http, "r")
        assert http.post("/v1/runs/r/approve").status_code == 200
        rested(http, "r")
        for again in (None, {"call": "c1"}):
            refused = http.post("/v1/runs/r/approve", json=again)
            assert refused.status_code == 409 and "c2" in refused.json()["detail"]
        assert paid(runtime) == ["refunded 5"]
        client = Runtime(server=str(http.base_url), token=TOKEN)
        assert client.approve("r", by="dana", note="checked").status == "success"
        client.close()
        signed = [(it.by, it.note) for it in events_of(runtime, "r", "call_approved")]
    assert signed == [("admin", None), ("dana", "checked")]


def test_callers_who_name_nobody_share_no_memory():
    agent = scripted(lambda it: it.preamble.instructions or "Nothing.", name="chat", memory=True)

    def ask(prompt, **more):
        started = http.post("/v1/runs", json={"agent": "chat", "prompt": prompt, **more})
        return rested(http, started.json()["run_id"])["output"]

    with serving(agent) as http:
        for whose in ({}, {"session": "a"}, {"sender": "ann"}):
            ask("I prefer green tea.", **whose)
        assert ask("Tea?") == ask("Tea?", session="b") == "Nothing."
        assert "green" in ask("Tea?", session="a") and "green" in ask("Tea?", sender="ann")


def over_mcp(runtime, person, mode, allow_decisions=False):
    """The client's model starts a run, and then tries to approve its first call."""
    shown = []

    async def elicit(_, params):
        shown.append(params.message)
        return person(params.message)

    async def converse(server):
        async with Client(server, mode=mode, elicitation_callback=person and elicit) as client:
            await client.call_tool("shop", {"prompt": "Go.", "id": "r"})
            return await client.call_tool("run_approve", {"run_id": "r", "call": "c1"})

    with Service(runtime.local, [shop()]) as service:
        reply = asyncio.run(converse(mcp_server(service, allow_decisions)))
        return reply, shown, paid(runtime), runtime.show("r").status


each_revision = pytest.mark.parametrize("mode", ["legacy", "auto"])


@each_revision
def test_a_model_cannot_approve_unless_the_server_allows_it(runtime, mode):
    reply, _, done, status = over_mcp(runtime, None, mode)
    assert reply.is_error and "only a person" in reply.content[0].text
    assert (done, status) == ([], "waiting")


@each_revision
def test_with_the_flag_it_can(runtime, mode):
    assert over_mcp(runtime, None, mode, allow_decisions=True)[2] == ["refunded 5"]


@each_revision
def test_a_person_is_asked_about_each_call(runtime, mode):
    def person(message):
        return types.ElicitResult(action="accept", content={"approve": "50000" not in message})

    _, shown, done, status = over_mcp(runtime, person, mode)
    assert (len(shown), done, status) == (2, ["refunded 5"], "success")


@each_revision
@pytest.mark.parametrize("action", ["decline", "cancel", "accept"])
def test_anything_but_a_persons_yes_leaves_the_run_waiting(runtime, mode, action):
    _, shown, done, status = over_mcp(runtime, lambda _: types.ElicitResult(action=action), mode)
    assert (len(shown), done, status) == (2, [], "waiting")

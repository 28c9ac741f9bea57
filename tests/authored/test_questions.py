"""A question leaves a run waiting, and an answer carries it on."""

import asyncio
import json

import pytest
from mcp import Client

from steadrun import Runtime
from steadrun.server.mcp import mcp_server
from steadrun.server.service import Service
from steadrun.testing import call
from support.runs import results_seen, scripted
from support.serving import TOKEN, rested, serving

QUESTION = {"id": "unit", "question": "Which unit?", "options": ["km", "miles"]}
ANSWERED = [{"id": "unit", "question": "Which unit?", "answer": "km"}]


def repeat(request):
    return request.messages.last.text


@pytest.fixture
def asker():
    return scripted(call("user_ask", questions=[QUESTION]), repeat, name="asker", tools=["user"])


def test_a_tools_question_is_answered_on_the_command_line(install, cli):
    install(f"def run():\n    return ask_user([{QUESTION!r}])")
    asked = cli("tools", "call", "probe", "--id", "r")
    assert asked.code == 3 and "unit: Which unit? [km | miles]" in asked.err
    cli("approve", "r").assert_refused("answer it")
    for text, named in [
        ("km", "not JSON"),
        ('"km"', "object"),
        ("{}", "'unit' has no answer"),
        ('{"unit": " "}', "blank"),
        ('{"unit": "km", "size": "L"}', "no question 'size'"),
    ]:
        cli("answer", "r", text).assert_refused(named)
    answered = cli("answer", "r", "c1-1", '[{"id": "unit", "answer": "km"}]', "--json")
    assert (answered.code, answered.json["output"]) == (0, ANSWERED)
    cli("answer", "r", '{"unit": "km"}').assert_refused("has ended")
    assert cli("replay", "r").code == 0


def test_a_question_inside_a_child(asker, runtime):
    parent = scripted(call("asker", prompt="go"), repeat, tools=[asker.as_tool()])
    (pending,) = runtime.run(parent, "go", id="r").pending
    assert (pending.id, pending.kind, pending.arguments) == (
        "1.c1",
        "question",
        {"questions": [QUESTION]},
    )
    result = asyncio.run(runtime.answer_async("r", answers={"unit": "km"}))
    assert (json.loads(result.output), runtime.replay("r").diverged) == (ANSWERED, None)


def test_a_malformed_question_goes_back_to_the_model(runtime):
    faults = [], [QUESTION] * 2, [{**QUESTION, "options": ["km"]}]
    agent = scripted([call("user_ask", questions=one) for one in faults], "Done.", tools=["user"])
    assert runtime.run(agent, "go").status == "success"
    assert [text[:5] for text in results_seen(agent)] == ["Error"] * 3


def test_answering_over_http_and_through_the_client(asker):
    with serving(asker) as http, Runtime(server=http.url, token=TOKEN) as client:
        for run_id in "ab":
            assert client.run("asker", "go", id=run_id).pending[0].kind == "question"
        assert http.post("/v1/runs/a/answer", json={"answers": {}}).status_code == 409
        assert http.post("/v1/runs/a/answer", json={"answers": {"unit": "km"}}).status_code == 200
        assert json.loads(rested(http, "a")["output"]) == ANSWERED
        assert json.loads(client.answer("b", answers={"unit": "km"}).output) == ANSWERED


def test_answering_over_mcp(asker, runtime):
    async def converse(server):
        async with Client(server) as client:
            await client.call_tool("asker", {"prompt": "go", "id": "r"})
            return await client.call_tool("run_answer", {"run_id": "r", "answers": {"unit": "km"}})

    with Service(runtime.local, [asker]) as service:
        result = asyncio.run(converse(mcp_server(service)))
    assert json.loads(result.structured_content["output"]) == ANSWERED

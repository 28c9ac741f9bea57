"""Conversations that change vendor, process, prompt or history on their way."""

import json
from itertools import permutations

import pytest

from steadrun import Agent, tool
from steadrun.events.messages import AssistantMessage, ToolCall, ToolMessage, UserMessage
from steadrun.testing import LocalRuntime
from support.runs import seq_of

VENDORS = ("openai", "openai-chat", "anthropic", "gemini", "deepseek", "ollama")
CALLS = [("a.b:0", "echo", {"text": "one"}), ("a.b:1", "echo", {"text": "two"})]


def echo(text: str) -> str:
    """Say it back."""
    return f"heard {text}"


READING, GATED = tool(echo, effect="read"), tool(echo, approval=True)


def last_sent(server):
    return json.dumps(server.requests[-1].body)


@pytest.mark.parametrize("chat", [False, True], ids=["responses", "chat"])
def test_a_conversation_begun_on_each_vendor_carries_on_with_each_other(serve, chat):
    # OpenAI's two formats share one base URL.
    servers = [serve(name) for name in VENDORS if name != ("openai" if chat else "openai-chat")]
    pairs = [pair for pair in permutations(servers, 2) if not chat or servers[0] in pair]
    with LocalRuntime() as runtime:
        for first, second in pairs:
            first.gives(first.reply("Looking.", CALLS, thinks=True), first.reply("First."))
            begun = runtime.run(Agent(model=first.model, tools=[READING]), "go")
            # The same call ids again, as from a server that numbers them in each reply.
            second.gives(second.reply(calls=CALLS[:1]), second.reply("Second."))
            at = seq_of(runtime, begun.run_id, "tool_returned", -1)
            fork = runtime.fork(begun.run_id, at, model=second.model)
            assert (begun.output, fork.output) == ("First.", "Second."), (first.name, second.name)
            sent = last_sent(second)
            assert (sent.count("heard one"), sent.count("heard two")) == (2, 1)
            assert "Looking." in sent and first.thought not in sent


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
def test_reasoning_survives_a_restart(server, stream):
    server.gives(server.reply(calls=CALLS[:1], thinks=True), server.reply("Done."))
    agent = Agent(model=server.model, tools=[GATED])
    with LocalRuntime(store="runs.sqlite") as runtime:
        assert runtime.start(agent, "go", "r", stream=stream).result().status == "waiting"
    with LocalRuntime(store="runs.sqlite") as runtime:
        assert runtime.approve("r", agent=agent).output == "Done."
    assert last_sent(server).count(server.thought) == 1


def test_every_history_that_the_kernel_can_make_is_a_valid_request(server, ask):
    server.gives(server.reply(calls=CALLS, thinks=True))
    made = ask(server.model, tools=["echo"]).message
    calls = tuple(ToolCall(id=f"new{n}", name="echo", arguments="{bad") for n in range(2))
    renamed = made.model_copy(update={"tool_calls": calls})
    results = [ToolMessage(call_id=c.id, tool="echo", text="", is_error=True) for c in calls]
    nudge = UserMessage(text="Go on.")
    histories = [
        (1, [renamed, *results, nudge, nudge]),
        (0, [renamed.model_copy(update={"native": None}), *results]),
        (None, [made.model_copy(update={"tool_calls": ()}), nudge]),
        (0, [AssistantMessage(text=" \n"), nudge]),
    ]
    for thoughts, history in histories:
        server.gives(server.reply("ok"))
        reply = ask(server.model, *history, tools=["echo"])
        assert (reply.kind, reply.incidents) == ("model_replied", ()), reply
        assert thoughts in (None, last_sent(server).count(server.thought))


def test_claudes_thinking_keeps_its_place_until_the_tools_change(serve, ask):
    server = serve("anthropic")
    server.gives(server.reply("Looking.", [("a", "echo", {})], thinks=True))
    history = (
        ask(server.model, tools=["echo"]).message,
        ToolMessage(call_id="a", tool="echo", text="x"),
    )
    ask(server.model, *history, tools=["echo"])
    ask(server.model, *history, tools=["echo", "other"])
    same, changed = (request.body["messages"][1]["content"] for request in server.requests[1:])
    assert same[0] == {"type": "thinking", "thinking": "Hm.", "signature": server.thought}
    assert (same[1:], [block["type"] for block in changed]) == (changed, ["text", "tool_use"])


@pytest.mark.parametrize(
    "name, complaint",
    [
        ("anthropic", "messages.1.content.0: Invalid `signature` in `thinking` block"),
        ("gemini", "Corrupted thought signature."),
        ("openai", "The encrypted content for item rs_1 could not be verified."),
    ],
)
def test_reasoning_that_its_vendor_refuses_is_dropped_once(serve, name, complaint):
    server = serve(name)
    agent, refusal = Agent(model=server.model, tools=[READING]), server.error(400, complaint)
    with LocalRuntime() as runtime:
        server.gives(server.reply(calls=CALLS, thinks=True), refusal, server.reply("ok"))
        result = runtime.run(agent, "go")
        assert (result.output, result.diagnostics) == ("ok", {"reasoning_drops": 1})
        assert server.thought not in last_sent(server)
        server.gives(server.reply(calls=CALLS, thinks=True), refusal)
        assert (runtime.run(agent, "go").status, len(server.requests)) == ("error", 3)


@pytest.mark.parametrize(
    "name, finish",
    [("anthropic", "schema_enforcement_failed"), ("gemini", "MALFORMED_FUNCTION_CALL")],
)
def test_a_reply_that_its_vendor_disowns_is_paid_for_and_runs_no_tool(serve, name, finish):
    server = serve(name)
    server.gives(server.reply(calls=CALLS, finish=finish), server.reply("ok"))
    with LocalRuntime() as runtime:
        result = runtime.run(Agent(model=server.model, tools=[READING]), "go")
    assert (result.output, result.usage.tool_calls, result.usage.input_tokens) == ("ok", 0, 20)

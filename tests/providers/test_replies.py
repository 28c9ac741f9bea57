"""Replies and errors, however a server words, wraps or paces them."""

import gzip
import json
import time

import pytest

from steadrun import Agent, tool
from steadrun.events.messages import UserMessage
from steadrun.providers.adapters import reading
from steadrun.providers.http_errors import status_error
from steadrun.testing import LocalRuntime
from support.runs import events_of, scripted
from support.shell import write
from support.vendor import Response, chunk, completion, failure, stream

MODEL = "openai-chat:m"
LOOK = tool(lambda item="": item, name="look", effect="read")


@pytest.mark.parametrize(
    ("words", "window"),
    [
        ("This model's maximum context length is 8192 tokens. However, you requested 9000", 8192),
        ("request (9000 tokens) exceeds the available context size (8192 tokens)", 8192),
        ("the model is loaded with context length of only 8192 tokens, which is not enough", 8192),
        ("prompt is too long: 200251 tokens > 200000 maximum", 200_000),
        ("This model's maximum prompt length is 131072 but the request contains 140000", 131_072),
        ("The decoder prompt (length 5951) is longer than the maximum model length of 4096", 4096),
        (
            "Prompt contains 40000 tokens, too large for model with 32768 maximum context length",
            None,
        ),
        ("The maximum context length is 128,000 tokens.", 128_000),
        ("The input exceeds the context window of 128k.", 128_000),
        ("The input exceeds the context window of 1.5M tokens.", None),
        ("Context size has been exceeded.", None),
        ("litellm.ContextWindowExceededError: Context Window exceeded for given call", None),
        ("Input is too long for requested model.", None),
        ("Please reduce the length of the messages or completion.", None),
        ("`inputs` tokens + `max_new_tokens` must be <= 4096", None),
    ],
)
def test_an_overflow_in_any_servers_words(words, window):
    error = status_error(400, {"error": {"message": words}}, {})
    assert (error.failure.kind, error.window) == ("context-overflow", window)


@pytest.mark.parametrize(
    ("status", "body", "kind"),
    [
        (429, "Request too large for m on tokens per min (TPM): Limit 9", "context-overflow"),
        (429, "Too many tokens, please wait before trying again.", "unavailable"),
        (504, "context deadline exceeded", "unavailable"),
        (
            422,
            {"detail": [{"loc": ["x"], "msg": "bad", "input": "prompt is too long"}]},
            "invalid-input",
        ),
    ],
)
def test_what_only_looks_like_an_overflow_or_a_passing_limit(status, body, kind):
    assert status_error(status, body, {}).failure.kind == kind


@pytest.mark.parametrize(
    "body",
    [
        {"error": {"message": "Provider returned error", "metadata": {"raw": "no tools here"}}},
        {"error": {"message": json.dumps({"error": {"message": "no tools here"}})}},
        [{"error": {"message": "no tools here"}}],
        {"detail": "no tools here"},
        {"object": "error", "message": {"detail": [{"loc": ["tools"], "msg": "no tools here"}]}},
        {"Message": "no tools here"},
    ],
)
def test_the_real_reason_however_it_is_wrapped(vendor, runtime, body):
    vendor.answers(Response(body, 400))
    assert runtime.run(Agent(model=MODEL), "go").error.message.endswith(": no tools here")


def test_a_run_keeps_to_the_window_that_an_overflow_named(vendor, runtime):
    def answer(request):
        if len(json.dumps(request.body)) > 7000:
            return failure(400, "This model's maximum context length is 2000 tokens.")
        turn = len(vendor.requests)
        return completion(calls=[(f"c{turn}", "page", f'{{"n": {turn}}}')] * (turn < 12), text="ok")

    vendor.answers_with(answer)
    page = tool(lambda n: f"page {n} " * 300, name="page", effect="read")
    result = runtime.run(Agent(model=MODEL, tools=[page]), "go", "r")
    assert (result.output, result.diagnostics["provider_errors"]) == ("ok", 1)
    assert runtime.replay("r").diverged is None


def test_a_filtered_prompt_is_a_refusal_and_a_garbled_call_is_asked_for_again(vendor, runtime):
    vendor.answers(failure(400, "The prompt was filtered.", "content_filter"))
    assert runtime.run(Agent(model=MODEL), "go").reason == "refusal"
    vendor.answers(failure(400, "Failed to call a function.", "tool_use_failed"), completion("ok"))
    assert runtime.run(Agent(model=MODEL), "go").output == "ok"


def test_calls_that_a_servers_parser_garbled_are_run(vendor, runtime):
    made = [("a", "functions.look", json.dumps('{"item": "x"}')), ("b", "look<|channel|>c", "{}")]
    vendor.answers(completion(calls=made), completion("ok"))
    runtime.run(Agent(model=MODEL, tools=[LOOK]), "go", "r")
    assert {(it.output, it.failure) for it in events_of(runtime, "r", "tool_returned")} == {
        ("x", None),
        ("", None),
    }


def test_a_slow_reply_with_keep_alives_is_waited_for_and_asked_for_once(server, monkeypatch):
    monkeypatch.setenv("STEADRUN_MODEL_TIMEOUT_SECONDS", "0.5")

    def answer(request):
        def slowly():
            for sign in (
                ": ping\n\n",
                "id: 1\n\n",
                "data:\n\n",
                "event: ping\r\ndata: ping\r\n\r\n",
            ):
                yield sign
                time.sleep(0.15)
            yield server.reply("Hull")(request).body.replace("\n\n", "\n\n: ping\n\n")

        return Response(slowly, content_type="text/event-stream")

    server.gives(answer)
    with LocalRuntime() as runtime:
        assert runtime.run(Agent(model=server.model), "go").output == "Hull"
    assert len(server.requests) == 1


@pytest.mark.parametrize("status", [200, 400])
def test_a_reply_past_the_limit_is_refused_however_small_it_is_packed(
    server, ask, monkeypatch, status
):
    monkeypatch.setattr(reading, "MAX_REPLY_BYTES", 100_000)
    packed = gzip.compress(b'{"a": "%b"}' % (b"x" * 200_000))
    server.gives(Response(lambda: [packed], status, {"content-encoding": "gzip"}))
    assert "over the limit of 100,000 bytes" in ask(server.model).failure.message
    assert len(server.requests) == 1


def test_a_gateways_signatures_go_back_whole_and_only_to_it(serve):
    gateway, other = serve("openrouter"), serve("groq")
    block = {"type": "reasoning.text", "index": 0}
    signed = {"extra_content": {"google": {"thought_signature": "c2ln"}}}
    call = {"index": 0, "id": "a", "function": {"name": "look", "arguments": "{}"}, **signed}
    pieces = [{"text": "Count "}, {"text": "first."}, {"signature": "c2Vh"}]
    chunks = [chunk(reasoning="x", reasoning_details=[block | piece]) for piece in pieces]
    gateway.gives(stream(*chunks, chunk("tool_calls", tool_calls=[call])), gateway.reply("ok"))
    other.gives(other.reply("ok"))
    with LocalRuntime() as runtime:
        for server in (gateway, other):
            runtime.run(Agent(model=server.model, tools=[LOOK]), "go", session="s")
    turn = gateway.requests[1].body["messages"][1]
    assert turn["reasoning_details"] == [block | {"text": "Count first.", "signature": "c2Vh"}]
    assert signed.items() <= turn["tool_calls"][0].items()
    assert not any(it in str(other.requests[0].body) for it in ("c2ln", "c2Vh"))


@pytest.mark.parametrize(
    ("model", "said", "cost"),
    [
        ("gpt-4o", {"cost": 0.25}, 0.25),
        (
            "m",
            {"cost": 0.01, "is_byok": True, "cost_details": {"upstream_inference_cost": 1}},
            1.01,
        ),
        ("m", {"cost_in_usd_ticks": 5 * 10**9}, 0.5),
        ("mine", {"cost": 0.25}, 12e-6),
        ("gpt-4o", {"cost": "lots"}, 45e-6),
        ("gpt-oss-120b", {}, None),
    ],
)
def test_a_cost_is_the_users_or_else_the_servers_or_else_the_makers(vendor, ask, model, said, cost):
    write(".steadrun/models.yaml", "openai-chat:mine: {price: {input: 1, output: 1}}")
    vendor.answers(completion("ok", usage={"prompt_tokens": 10, "completion_tokens": 2, **said}))
    assert ask(f"openai-chat:{model}").cost_usd == (cost and pytest.approx(cost))


@pytest.fixture
def ollama(serve):
    """A window of 1,000 tokens of four bytes. Only its own route refuses what does not fit."""
    server = serve("ollama")
    server.is_ollama, server.cut = True, []

    def answer(request):
        tokens = len(json.dumps(request.body.get("messages"))) // 4
        if request.path == "/api/ps":
            return Response({"models": [{"name": "qwen3:0.6b", "context_length": 1000}]})
        if request.path != "/api/chat":
            server.cut += [tokens] * (tokens > 1000)
            return server.reply("ok")(request)
        if tokens > 1000 and request.body["truncate"] is False:
            return Response({"error": "the input length exceeds the context length"}, 400)
        server.read = tokens
        return Response({"prompt_eval_count": tokens})

    server.answers_with(answer)
    return server


def test_ollama_never_cuts_a_prompt_unseen(ollama, runtime):
    for _ in range(4):
        runtime.run(scripted("word " * 400), "Take notes.", session="s")
    result = runtime.run(Agent(model=ollama.model), "go", "r", session="s")
    assert (result.output, ollama.cut) == ("ok", [])
    assert [it.window for it in events_of(runtime, "r", "model_failed")] == [1000]


def test_ollamas_reply_is_kept_to_the_room_that_the_prompt_leaves(ollama, ask):
    ask(ollama.model, UserMessage(text="word " * 500))
    assert ollama.requests[-1].body["max_tokens"] == 1000 - ollama.read


def test_a_server_whose_streams_never_say_that_they_are_whole_is_not_streamed_from(vendor, runtime):
    vendor.answers_with(
        lambda it: stream(chunk(content="Half")) if it.body.get("stream") else completion("Whole.")
    )
    assert {runtime.run(Agent(model=MODEL), "go").output for _ in range(2)} == {"Whole."}
    assert ["stream" in request.body for request in vendor.requests] == [True, False, False]

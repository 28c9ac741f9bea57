"""What every adapter must do, through its real SDK."""

import base64
import json

import pytest

from steadrun import Agent, Budget, tool
from steadrun.testing import LocalRuntime
from support.runs import events_of
from support.vendor import Response

streamed_or_not = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


@tool(effect="read")
def echo(text: str = "") -> str:
    """Say it back."""
    return f"heard {text}"


def run(runtime, server, stream=False, **agent):
    return runtime.start(Agent(model=server.model, **agent), "go", stream=stream).result()


@streamed_or_not
def test_parallel_calls_go_round_with_their_reasoning(server, runtime, stream):
    calls = [("a", "echo", {"text": "one"}), ("b", "echo", {"text": "two"})]
    server.gives(server.reply("Let me see.", calls, thinks=True), server.reply("All done."))
    result = run(runtime, server, stream, tools=[echo], instructions="Be kind.")
    assert (result.output, result.usage.tool_calls, result.diagnostics) == ("All done.", 2, {})
    sent = json.dumps(server.requests[1].body)
    assert sent.count(server.thought) == sent.count("Let me see.") == sent.count("Be kind.") == 1
    assert sent.index("heard one") < sent.index("heard two")
    assert runtime.replay(result.run_id).diverged is None


def test_the_closing_summary_is_a_valid_request_that_allows_no_call(server, runtime):
    server.gives(server.reply(calls=[("a", "echo", {})]), server.reply("Summary."))
    result = run(runtime, server, tools=[echo], budget=Budget(rounds=1), max_output_tokens=777)
    body = server.requests[1].body
    forbidden = "none" in str(body.get("tool_choice") or body.get("toolConfig")).lower()
    assert (result.output, forbidden or "tools" not in body) == ("Summary.", True)
    assert ": 777" in json.dumps(body)


@streamed_or_not
def test_failures_are_told_apart_and_the_sdk_adds_no_request(server, runtime, stream):
    cases = [
        (server.error(400), "invalid-input", 1),
        (server.bad_key(), "permission-denied", 1),
        (server.error(404), "not-found", 1),
        (server.spent_quota(), "provider-error", 1),
        (server.overflow(), "context-overflow", 1),
        (server.error(429, "You exceeded your current quota"), "unavailable", 4),
        (server.error(500), "unavailable", 4),
        (server.overloaded(), "unavailable", 4),
        (Response("<html>Bad gateway</html>", 502, content_type="text/html"), "unavailable", 4),
    ]
    for response, kind, requests in cases:
        server.gives(response)
        result = run(runtime, server, stream)
        failure = events_of(runtime, result.run_id, "model_failed")[0].failure
        assert (failure.kind, len(server.requests)) == (kind, requests), response
        assert str(response.status) in failure.message
        assert result.status != "success" and server.key not in result.model_dump_json()


def test_a_429_is_retried_no_sooner_than_it_asks(server, runtime):
    server.gives(server.error(429, headers={"retry-after": "0.2"}), server.reply("ok"))
    result = run(runtime, server)
    first, second = server.requests
    assert (result.output, second.at - first.at >= 0.2) == ("ok", True)
    assert result.diagnostics["cooldowns"] == result.diagnostics["model_retries"] == 1


@streamed_or_not
def test_a_refusal_an_empty_reply_and_the_output_limit(server, runtime, stream):
    server.gives(server.reply("No.", finish="refusal"))
    assert (run(runtime, server, stream).status, len(server.requests)) == ("blocked", 1)

    server.gives(server.reply(), server.reply("ok"))
    result = run(runtime, server, stream)
    assert (result.output, result.diagnostics["empty_replies"]) == ("ok", 1)

    server.gives(server.reply(calls=[("a", "echo", {})], finish="length"), server.reply("ok"))
    result = run(runtime, server, stream, tools=[echo])
    assert (result.output, result.usage.tool_calls) == ("ok", 0)


def test_a_stream_that_is_cut_or_ends_in_an_error_is_retried(server, runtime):
    for cut in ([], [server.stream_error()]):
        server.gives(server.reply("Half a sen", cut=cut), server.reply("Whole."))
        result = run(runtime, server, stream=True)
        assert (result.output, result.diagnostics) == ("Whole.", {"model_retries": 1})


@streamed_or_not
def test_a_reply_of_the_wrong_shape_is_retried(server, runtime, stream):
    for body in ("<html>", {}, [], {"choices": 5, "output": 5, "content": 5, "candidates": 5}):
        server.gives(Response(body), server.reply("ok"))
        result = run(runtime, server, stream)
        assert (result.output, result.diagnostics) == ("ok", {"model_retries": 1}), body


def test_silence_fails_an_attempt(server, monkeypatch):
    monkeypatch.setenv("STEADRUN_MODEL_TIMEOUT_SECONDS", "0.3")
    server.gives(Response({}, delay=3), server.reply("In time."))
    with LocalRuntime() as runtime:
        result = run(runtime, server)
        (reply,) = events_of(runtime, result.run_id, "model_replied")
    assert (result.output, reply.incidents[0].detail) == (
        "In time.",
        "the model's server went silent",
    )


def test_a_server_that_is_gone_is_named(server, runtime):
    server.__exit__()
    result = run(runtime, server)
    assert result.error.kind == "unavailable"
    assert server.url.removeprefix("http://") in result.error.message


def test_streamed_text_comes_in_pieces_without_the_reasoning(server, ask):
    server.gives(server.reply("Hello!", thinks=True))
    pieces = []
    ask(server.model, on_text=lambda *piece: pieces.append(piece))
    assert pieces == [(0, "Hel"), (3, "lo!")]


def test_files_go_to_a_model_that_takes_them_and_are_named_to_one_that_does_not(server, ask):
    image, pdf = b"\x89PNG\r\n\x1a\n\xff\xfe\xfd", b"%PDF-1.7 \xff\xfe\xfd"
    server.gives(server.reply("ok"))
    reply = ask(server.model, files=[image, pdf])
    sent = json.dumps(server.requests[0].body)
    taken = [base64.b64encode(file).decode() in sent for file in (image, pdf)]
    assert taken == {"deepseek": [False] * 2, "ollama": [True, False]}.get(server.name, [True] * 2)
    assert sent.count("cannot read") == len(reply.incidents) == taken.count(False)


def test_a_key_and_its_headers_go_only_to_their_own_vendor(serve, monkeypatch):
    servers = [serve(name) for name in ("openai", "anthropic", "gemini", "deepseek", "ollama")]
    monkeypatch.setenv("OPENAI_ORG_ID", "private-org")
    monkeypatch.setenv("OPENAI_PROJECT_ID", "private-project")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gateway: private-token")
    with LocalRuntime() as runtime:
        for server in servers:
            server.gives(server.reply("ok"))
            assert run(runtime, server).output == "ok"
            sent = repr(server.requests)
            own = [] if server.name == "ollama" else [server.name]
            assert [other.name for other in servers if other.key in sent] == own
            assert sent.count("private-") == (3 if server.name == "openai" else 0)

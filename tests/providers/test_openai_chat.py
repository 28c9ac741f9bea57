import json

import pytest

from steadrun import Agent, Budget, tool
from support.vendor import Response, chunk, completion, stream

MODEL = "openai-chat:m:latest"


@tool(effect="read")
def echo(text: str = "") -> str:
    """Say it back."""
    return text


def fragment(index, arguments, id=None, name=None):
    return chunk(
        tool_calls=[{"index": index, "id": id, "function": {"name": name, "arguments": arguments}}]
    )


def test_a_request_holds_the_conversation_and_only_what_the_user_set(vendor, runtime):
    vendor.answers(
        completion(calls=[("a", "echo", '{"text": "hi"}'), ("b", "echo", "{bad")]), completion("ok")
    )
    runtime.run(Agent(model=MODEL, instructions="Be kind.", tools=[echo]), "go")
    request = vendor.requests[1]
    assert (request.path, request.headers["authorization"]) == (
        "/v1/chat/completions",
        f"Bearer {vendor.key}",
    )
    assert request.headers["content-type"] == "application/json"
    assert (set(request.body), request.body["model"]) == (
        {"model", "tools", "stream", "stream_options", "messages"},
        "m:latest",
    )
    assert request.body["tools"][0]["function"]["description"] == "Say it back."
    system, user, assistant, *results = request.body["messages"]
    assert (system, user) == (
        {"role": "system", "content": "Be kind."},
        {"role": "user", "content": "go"},
    )
    assert [call["function"]["arguments"] for call in assistant["tool_calls"]] == [
        '{"text": "hi"}',
        "{}",
    ]
    assert [(result["role"], result["tool_call_id"]) for result in results] == [
        ("tool", "a"),
        ("tool", "b"),
    ]


def test_sampling_is_sent_when_set_and_the_summary_call_offers_no_tools(vendor, runtime):
    vendor.answers(completion(calls=[("a", "echo", "{}")]), completion("Summary."))
    sampling = {"temperature": 0, "reasoning_effort": "low", "max_output_tokens": 9}
    runtime.run(Agent(model=MODEL, tools=[echo], budget=Budget(rounds=1), **sampling), "go")
    body = vendor.requests[1].body
    assert (body["temperature"], body["reasoning_effort"], body["max_completion_tokens"]) == (
        0,
        "low",
        9,
    )
    assert "tools" not in body


@pytest.mark.parametrize(
    "fragments",
    [
        [
            fragment(0, '{"te', "a", "echo"),
            fragment(1, '{"text"', "b", "echo"),
            fragment(0, 'xt": "first"}'),
            fragment(1, ': "second"}'),
        ],
        [
            fragment(0, '{"text": "first"}', "a", "echo"),
            fragment(0, '{"text": "second"}', "b", "echo"),
        ],
    ],
    ids=["interleaved", "one index"],
)
def test_streamed_fragments_make_two_whole_calls(vendor, runtime, fragments):
    vendor.answers(stream(*fragments, chunk("tool_calls")), stream(chunk("stop", content="ok")))
    assert runtime.start(Agent(model=MODEL, tools=[echo]), "go").result().output == "ok"
    results = vendor.requests[1].body["messages"][-2:]
    assert [(m["tool_call_id"], m["content"]) for m in results] == [("a", "first"), ("b", "second")]


@pytest.mark.parametrize(
    "broken",
    [
        stream(chunk(content="Half a sen"), done=False),
        stream(chunk(content="Half"), 'data: {"error": {"message": "overloaded"}}\n\n'),
        stream(chunk(content="Half"), 'data: {"choices": [{"del\n\n'),
        Response("<html>Bad gateway</html>", content_type="text/html"),
    ],
)
def test_a_stream_that_breaks_off_is_retried_and_never_an_answer(vendor, runtime, broken):
    vendor.answers(broken, stream(chunk("stop", content="Whole.")))
    result = runtime.start(Agent(model=MODEL), "go").result()
    assert (result.output, result.diagnostics) == ("Whole.", {"model_retries": 1})


@pytest.mark.parametrize("body", ["<html>", {}, {"choices": []}, {"choices": [{"message": 5}]}, []])
def test_a_reply_of_the_wrong_shape_is_a_failure_and_no_crash(vendor, runtime, body):
    vendor.answers(Response(body))
    result = runtime.run(Agent(model=MODEL), "go")
    assert (result.status, result.error.kind) == ("error", "unavailable")


def test_the_runs_deadline_cuts_a_model_call_short(vendor, runtime):
    vendor.answers(completion("late", delay=5))
    result = runtime.run(Agent(model=MODEL, budget=Budget(seconds=0.2)), "go")
    assert (result.status, runtime.replay(result.run_id).diverged) == ("timeout", None)


def test_cached_tokens_count_once_streamed_or_not_and_resume_adds_none(vendor, runtime):
    usage = {
        "prompt_tokens": 1010,
        "completion_tokens": 5,
        "prompt_tokens_details": {"cached_tokens": 1000},
    }
    last_chunk = f"data: {json.dumps({'choices': [], 'usage': usage})}\n\n"
    vendor.answers(completion("ok", usage=usage), stream(chunk("stop", content="ok"), last_chunk))
    agent = Agent(model=MODEL)
    for result in (runtime.run(agent, "go"), runtime.start(agent, "go").result()):
        spent = runtime.resume(result.run_id).usage
        assert (spent.input_tokens, spent.cached_input_tokens, spent.output_tokens) == (
            1010,
            1000,
            5,
        )

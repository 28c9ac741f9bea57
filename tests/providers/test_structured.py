"""Asking for an answer's shape, directly or through the proxy, and finding JSON in a reply."""

import json
from typing import Literal

import pytest
from jsonschema import Draft202012Validator
from pydantic import BaseModel, Field

from steadrun.events.messages import ToolMessage
from steadrun.events.profile import OutputSpec
from steadrun.providers.formats.schemas import openai_format
from steadrun.providers.structured import json_in
from support.vendor import Response, failure


class Place(BaseModel):
    kind: Literal["city"]
    default: str = Field(min_length=2)


class Trip(BaseModel):
    stops: list[Place]
    note: str | None = None


class Tree(BaseModel):
    children: list["Tree"]


class Tally(BaseModel):
    counts: dict[str, int]


SCHEMA = Trip.model_json_schema()
NATIVE = {
    "openai": lambda body: body.get("text"),
    "anthropic": lambda body: body.get("output_config"),
    "gemini": lambda body: body.get("generationConfig"),
}


def modes(server):
    """Whether the last request had the shape in the vendor's own field, and in its prompt."""
    body = server.requests[-1].body
    native = NATIVE.get(server.name, lambda body: body.get("response_format"))(body)
    return bool(native), "match this JSON Schema" in json.dumps(body)


@pytest.mark.parametrize("tools", [[], ["echo"]], ids=["alone", "beside tools"])
def test_the_shape_goes_in_the_vendors_own_mode_where_it_has_one(server, ask, tools):
    server.gives(server.reply("{}"))
    assert ask(server.model, schema=SCHEMA, tools=tools).message.text == "{}"
    expected = {"deepseek": (True, True), "ollama": (not tools, True)}
    assert modes(server) == expected.get(server.name, (True, False))
    assert "stops" in json.dumps(server.requests[-1].body)


@pytest.mark.parametrize(
    "model, schema",
    [
        ("anthropic:claude-opus-5", Tree.model_json_schema()),
        ("anthropic:claude-opus-5", Tally.model_json_schema()),
        ("gemini:gemini-2.5-pro", SCHEMA),
        ("openai:gpt-5.5", {"type": "array", "items": {"type": "string"}}),
    ],
)
def test_a_shape_that_cannot_be_enforced_goes_in_the_prompt(serve, ask, model, schema):
    server = serve(model.partition(":")[0])
    server.gives(server.reply("{}"))
    ask(model, schema=schema, tools=["echo"])
    assert modes(server) == (False, True)


def test_openai_is_strict_unless_that_would_forbid_a_right_answer(serve, ask):
    server = serve("openai")
    server.gives(server.reply("{}"))
    for shape in (Trip, Tally):
        ask(server.model, schema=shape.model_json_schema())
    trip, tally = (request.body["text"]["format"] for request in server.requests)
    assert (trip["strict"], trip["name"], trip["schema"]["required"]) == (
        True,
        "Page_Answer_",
        ["stops", "note"],
    )
    assert (tally["strict"], tally["schema"]) == (False, Tally.model_json_schema())


def test_a_strict_schema_is_closed_and_tells_the_constraints_that_it_drops():
    strict = openai_format(OutputSpec(name="Trip", json_schema=SCHEMA))["schema"]
    valid, stop = Draft202012Validator(strict).is_valid, {"kind": "city", "default": "Oslo"}
    assert valid({"stops": [stop], "note": None})
    assert not valid({"stops": [{**stop, "more": 1}], "note": None})
    field = strict["$defs"]["Place"]["properties"]["default"]
    assert "minLength" not in field and "minLength" in field["description"]
    assert Trip.model_json_schema() == SCHEMA


@pytest.fixture
def proxy(vendor, monkeypatch):
    monkeypatch.setenv("STEADRUN_STRUCTURED_PROXY_URL", f"{vendor.url}/shape?v=1")
    monkeypatch.setenv("STEADRUN_STRUCTURED_PROXY_TOKEN", "proxy-token")
    return vendor


def test_the_proxy_gets_structured_calls_and_no_vendors_key(proxy, serve, ask):
    direct = serve("anthropic")
    direct.gives(direct.reply("Direct."))
    proxy.answers(
        failure(503),
        Response({"tool_calls": [{"id": "a", "name": "echo", "arguments": {"n": 1}}]}),
        Response({"output": {"stops": []}, "usage": {"input_tokens": 10, "output_tokens": 2}}),
    )
    calling = ask(direct.model, schema=SCHEMA, tools=["echo"]).message
    result = ToolMessage(call_id="a", tool="echo", text="one")
    reply = ask(direct.model, calling, result, schema=SCHEMA, tools=["echo"], cap=50)
    assert (reply.message.text, reply.cost_usd) == ('{"stops": []}', pytest.approx(40e-6))
    request = proxy.requests[-1]
    assert (request.path, request.headers["authorization"]) == ("/shape?v=1", "Bearer proxy-token")
    call = {"id": "a", "name": "echo", "arguments": {"n": 1}}
    assert request.body == {
        "model": direct.model,
        "instructions": "",
        "tools": [
            {"name": "echo", "description": "", "parameters": {"type": "object", "properties": {}}}
        ],
        "schema": SCHEMA,
        "schema_name": "Page[Answer]",
        "max_output_tokens": 50,
        "messages": [
            {"role": "user", "content": "go", "attachments": []},
            {"role": "assistant", "content": "", "tool_calls": [call]},
            {"role": "tool", "content": "one", "call_id": "a", "tool": "echo", "is_error": False},
        ],
    }
    assert (ask(direct.model).message.text, len(direct.requests)) == ("Direct.", 1)
    assert direct.key not in repr(proxy.requests)


@pytest.mark.parametrize(
    "response, kind",
    [
        (failure(401), "permission-denied"),
        (failure(400, code="context_length_exceeded"), "context-overflow"),
        (Response({"answer": 1}), "unavailable"),
        (Response("<html>"), "unavailable"),
    ],
)
def test_the_proxy_needs_no_vendors_key_and_fails_as_vendors_do(proxy, ask, response, kind):
    proxy.answers(response)
    assert ask("gemini:x", schema=SCHEMA).failure.kind == kind


@pytest.mark.parametrize(
    "text, value",
    [
        ('"```json"', "```json"),
        ('\ufeff{"a": 1}', {"a": 1}),
        ('Sure:\r\n```JSON\r\n{"a": "}"}\r\n```\r\nMore?', {"a": "}"}),
        ('As [1] says {roughly}: {"a": [1, 2,],} Enjoy [2].', {"a": [1, 2]}),
        ('<think>Maybe {"a": "a long draft"}</think>{"a": 1}', {"a": 1}),
        ("{'a': True, b: null}", {"a": True, "b": None}),
        ('[{"a": 1}, {"a": 2}, {"a": "thr', [{"a": 1}, {"a": 2}]),
        ('{"n": [10, 20, 3', {"n": [10, 20]}),
        ('{"rows": [[1, 2], [3, 4', {"rows": [[1, 2]]}),
    ],
)
def test_json_is_found_and_repaired(text, value):
    assert json_in(text) == value


@pytest.mark.parametrize("text", ["", "I cannot [sadly].", '{"cents": 12', '{"a": "ha', "[" * 5000])
def test_text_without_a_whole_value_is_refused(text):
    with pytest.raises(ValueError, match="the reply is not JSON"):
        json_in(text)

"""Any history and any schema, fitted to what strict servers take."""

import json
import random
import re
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft7Validator, Draft202012Validator

from steadrun import Agent, Budget, File, Refused, tool
from steadrun.events.messages import (
    AssistantMessage,
    ToolCall,
    ToolMessage,
    UserMessage,
)
from steadrun.events.profile import OutputSpec, Sampling, ToolSpec
from steadrun.events.request import ModelRequest, Preamble
from steadrun.events.transcript import transcript_of
from steadrun.providers.formats import chat, contents, messages, responses, schemas
from steadrun.providers.formats.schema_tree import nodes
from steadrun.providers.formats.tool_schemas import fitted_schema
from steadrun.providers.guard import guarded
from steadrun.providers.model import Reply
from steadrun.providers.registry import entry_of
from steadrun.testing import LocalRuntime, ScriptedModel
from support.vendor import completion, failure

SERVERS = ("openai", "openai-chat", "anthropic", "gemini", "deepseek", "ollama", "mistral", "vllm")
PICTURE = File(b"\x89PNG\r\n\x1a\n.", "a.png")
IDS = ("a", "a", "b", "functions.look:0", "abcDEF123", "call_" + "x" * 70)
NAMES = ("look", "look", "draw", "pay", "no such.tool")
SPECS = (ToolSpec(name="look", description="", parameters={"type": "object"}),)


def body_for(model, request):
    card = entry_of(model, ()).card
    request, _ = guarded(ModelRequest(model, *request), card)
    if card.api == "gemini":
        return contents.request_body(request)
    if card.api == "anthropic":
        return json.loads(messages.request_body(request, messages.preamble_of(request), card))
    return json.loads((responses if card.api == "openai" else chat).request_body(request, card))


@pytest.fixture
def servers(serve):
    return list(map(serve, SERVERS))


def check_everywhere(servers, preamble, history, allow_tools=True):
    for server in servers:
        server.check(body := body_for(server.model, (preamble, history, allow_tools)))
        for word in re.findall(r"word\d+", " ".join(message.text for message in history)):
            assert word in json.dumps(body), f"{server.name} was not told {word}"


def histories_of_a_session(dice):
    """Nudges, summaries, compression, cancels, rejections, files and changes of agent."""

    def step(_):
        text = dice.choice(["", " ", f"word{dice.randrange(10**6)} "])
        made = [(dice.choice(IDS), dice.choice(NAMES)) for _ in range(dice.choice([0, 1, 1, 3]))]
        calls = tuple(
            ToolCall(id=i, name=n, arguments=dice.choice(["{}", "{bad"])) for i, n in made
        )
        finish = dice.choice(["stop"] * 8 + ["length", "refusal"])
        return Reply(AssistantMessage(text=text, tool_calls=calls), finish)

    tools = [
        tool(lambda: "long " * 500, name="look", effect="read"),
        tool(lambda: PICTURE, name="draw", effect="read"),
        tool(lambda: "", name="pay", approval=True),
    ]
    model = ScriptedModel(step, repeat_last=True)
    with LocalRuntime() as runtime:
        for _ in range(4):
            agent = Agent(
                model=model,
                tools=dice.choice([tools, tools, []]),
                budget=Budget(rounds=dice.choice([1, 4])),
                context_tokens=dice.choice([None, 1200]),
            )
            result = runtime.run(agent, "Go.", session="s")
            while result.pending:
                with suppress(Refused):
                    decide = dice.choice([runtime.approve, runtime.reject, None])
                    call = result.pending[0].id
                    result = (
                        decide(result.run_id, call) if decide else runtime.cancel(result.run_id)
                    )
    return model.requests


def test_every_history_that_the_kernel_makes_passes_each_strict_server(servers):
    requests = [it for seed in range(12) for it in histories_of_a_session(random.Random(seed))]
    for request in requests:
        check_everywhere(servers, request.preamble, request.messages, request.allow_tools)
    said = " ".join(message.text for request in requests for message in request.messages)
    for sign in ("must stop now", "were removed", "cancelled", "a.png", "output limit"):
        assert sign in said, f"no history had {sign!r}"


words = st.integers(0, 99).map("word{} ".format) | st.just("")
calls = st.builds(ToolCall, id=st.sampled_from(IDS), name=st.sampled_from(NAMES), arguments=words)
any_message = st.one_of(
    st.builds(UserMessage, text=words, attachments=st.just(())),
    st.builds(AssistantMessage, text=words, tool_calls=st.lists(calls, max_size=3).map(tuple)),
    st.builds(
        ToolMessage,
        call_id=st.sampled_from(IDS),
        tool=st.just("look"),
        text=words,
        files=st.sampled_from([(), (PICTURE.stored,)]),
    ),
)


def test_any_list_of_messages_passes_each_strict_server_and_loses_no_text(servers):
    @settings(max_examples=150)
    @given(st.lists(any_message, max_size=8), st.sampled_from([SPECS, ()]))
    def check(history, tools):
        check_everywhere(servers, Preamble("Be kind.", tools, Sampling()), transcript_of(*history))

    check()


def test_a_history_that_fits_is_sent_as_it_is():
    call = ToolCall(id="functions.look:0", name="look", arguments="{}")
    round_ = (
        AssistantMessage(tool_calls=(call,)),
        ToolMessage(call_id=call.id, tool="look", text=""),
    )
    history = transcript_of(UserMessage(text="Go."), *round_, *round_, UserMessage(text="Stop."))
    request = ModelRequest("vllm:kimi", Preamble("", SPECS, Sampling()), history)
    assert guarded(request, entry_of(request.model, ()).card)[0].messages is history


names = st.sampled_from("abc")
leaves = st.sampled_from(
    [
        True,
        {},
        {"type": "string", "pattern": r"^(?!x)"},
        {"type": ["integer", "null"], "minimum": 1},
        {"enum": ["x", 1]},
        {"const": "x"},
        {"type": "array"},
        {"$ref": "#/definitions/Town"},
        {"$ref": "#/definitions/Tree"},
        {"$ref": "#/definitions/Town/properties/a"},
    ]
)
DEFINITIONS = {
    "Town": {"type": "object", "properties": {"a": {"type": "string"}}, "required": ["a"]},
    "Tree": {"type": "object", "properties": {"b": {"$ref": "#/definitions/Tree"}}},
}


def objects(inner):
    fields = {"properties": st.dictionaries(names, described(inner), max_size=3)}
    fields["required"] = st.lists(names, unique=True, max_size=2)
    return st.fixed_dictionaries({"type": st.just("object")}, optional=fields)


def described(inner):
    def describe(schema, number):
        return {**schema, "description": f"word{number} "} if isinstance(schema, dict) else schema

    return st.builds(describe, inner, st.integers(0, 99))


def combined(inner):
    keys = st.sampled_from(["anyOf", "oneOf", "allOf"])
    return st.builds(
        lambda key, branches: {key: branches}, keys, st.lists(inner, min_size=1, max_size=2)
    )


def arrays(inner):
    items = inner | st.lists(inner, min_size=1, max_size=2)
    return st.fixed_dictionaries({"type": st.just("array"), "items": items})


inner = st.recursive(leaves, lambda it: objects(it) | combined(it) | arrays(it), max_leaves=5)
any_schema = st.builds(
    lambda root, more: {**root, **more, "definitions": DEFINITIONS},
    objects(inner),
    st.just({}) | combined(objects(inner) | st.just({"$ref": "#/definitions/Town"})),
)
VALUES = [None, 1, "x", "y", [], ["y", 1], {}, {"a": "y"}, {"b": {"b": {}}}]
ARGUMENTS = [{}, *({name: it} for name in "abc" for it in VALUES)]
ARGUMENTS += [dict.fromkeys("abc", it) for it in VALUES]


def assert_whole(sent, schema):
    """No reference dangles, and no description is lost."""
    Draft202012Validator.check_schema(sent)
    for node in (node for node in nodes(sent) if "$ref" in node):
        assert node["$ref"].removeprefix("#/$defs/") in sent["$defs"]
    assert set(re.findall(r"word\d+", str(schema))) <= set(re.findall(r"word\d+", str(sent)))


def uses_another_branchs_parameter(schema, arguments):
    """A branch that does not name a parameter allows any value for it, but does not mean to."""
    root = Draft7Validator(schema)
    branches = schema.get("anyOf") or schema.get("oneOf") or ()
    met = (it for it in branches if root.evolve(schema=it).is_valid(arguments))
    named = ((DEFINITIONS["Town"] if "$ref" in it else it).get("properties", {}) for it in met)
    own = schema.get("properties", {}).keys()
    return bool(branches) and not any(arguments.keys() <= own | it.keys() for it in named)


@settings(max_examples=120)
@given(any_schema, st.booleans())
def test_any_tools_schema_fits_every_vendor_and_allows_all_that_it_did(schema, references):
    sent = fitted_schema(schema, references)
    assert_whole(sent, schema)
    assert sent["type"] == "object" and "properties" in sent
    assert not sent.keys() & {"anyOf", "oneOf", "allOf", "not", "enum", "$ref", "definitions"}
    for node in nodes(sent):
        assert node.get("type") != "array" or isinstance(node["items"], dict)
        assert set(node.get("required", ())) <= node.get("properties", {}).keys()
        assert references or "Town" not in node.get("$ref", "")
    before, after = Draft7Validator(schema).is_valid, Draft202012Validator(sent).is_valid
    for arguments in filter(before, ARGUMENTS):
        assert after(arguments) or uses_another_branchs_parameter(schema, arguments), arguments


@settings(max_examples=120)
@given(objects(inner).map(lambda root: {**root, "definitions": DEFINITIONS}))
def test_any_answers_schema_that_is_sent_as_strict_is_strict(schema):
    output = OutputSpec(name="Answer", json_schema=schema)
    openai, claude = schemas.openai_format(output), schemas.claude_format(output)
    for sent in (
        openai["schema"],
        schemas.gemini_schema(output),
        *([claude["schema"]] if claude else ()),
    ):
        assert_whole(sent, schema)
    for sent in [it["schema"] for it in (claude, openai["strict"] and openai) if it]:
        for node in nodes(sent):
            assert "$ref" not in node or len(node) == 1
            assert not node.keys() & {"oneOf", "allOf", "pattern", "minimum", "prefixItems"}
            if node.get("type") == "object":
                assert node["additionalProperties"] is False
                assert sent is not openai["schema"] or node["required"] == list(node["properties"])


def test_the_branches_of_a_root_offer_their_parameters_and_keep_their_rule():
    by_id = {"properties": {"id": {"type": "integer"}}, "required": ["id"]}
    sent = fitted_schema({"oneOf": [by_id, {"properties": {"name": {"type": "string"}}}]}, True)
    assert (list(sent["properties"]), "required" in sent) == (["id", "name"], False)
    assert json.loads(sent["description"])["oneOf"][0] == by_id


def test_definitions_that_double_at_each_level_are_not_all_written_out():
    def level(n):
        return {"properties": dict.fromkeys("ab", {"$ref": f"#/$defs/D{n + 1}"})}  # noqa: RUF024

    definitions = {f"D{n}": level(n) for n in range(40)} | {"D40": {}}
    sent = fitted_schema({**level(-1), "$defs": definitions}, references=False)
    assert_whole(sent, {})
    assert len(json.dumps(sent)) < 200_000


@pytest.mark.parametrize(
    ("count", "field", "required"), [(25, "string", 0), (17, ["string", "null"], 17)]
)
def test_claude_is_not_asked_to_enforce_too_many_optional_fields_or_unions(count, field, required):
    def format_of(size):
        fields = {f"f{n}": {"type": field} for n in range(size)}
        schema = {"type": "object", "properties": fields, "required": list(fields)[:required]}
        return schemas.claude_format(OutputSpec(name="Form", json_schema=schema))

    assert format_of(count - 1) and not format_of(count)


def roles(body):
    return "".join(message["role"][0] for message in body["messages"])


@pytest.mark.parametrize(
    ("refusal", "is_refused"),
    [
        ("Conversation roles must alternate user/assistant", lambda body: "tu" in roles(body)),
        ("System role not supported", lambda body: "s" in roles(body)),
        ("Unrecognized request argument supplied: stream_options", "stream_options"),
        ("Unsupported parameter: 'top_p' is not supported with this model.", "top_p"),
        (
            [{"type": "extra_forbidden", "loc": ["body", "max_completion_tokens"]}],
            "max_completion_tokens",
        ),
        (
            "Function call is missing a thought_signature in functionCall parts.",
            lambda body: "t" in roles(body) and "skip_thought_signature" not in str(body),
        ),
        ("Your organization must be verified to stream this model.", "stream"),
        (
            "Function tools with reasoning_effort are not supported in /v1/chat/completions.",
            lambda body: "tools" in body and body.get("reasoning_effort") != "none",
        ),
        (
            "Tool call id was a but must be a-z, A-Z, 0-9, with a length of 9.",
            lambda body: any(len(it.get("tool_call_id", "x" * 9)) != 9 for it in body["messages"]),
        ),
    ],
)
def test_an_unknown_servers_rule_is_learnt_from_one_refusal(vendor, runtime, refusal, is_refused):
    def answer(request):
        body = request.body
        if is_refused(body) if callable(is_refused) else is_refused in body:
            return failure(400, refusal)
        return completion(calls=[("a", "look", "{}")]) if "tools" in body else completion("Seen.")

    vendor.answers_with(answer)
    agent = Agent(
        model="openai-chat:new",
        instructions="Be kind.",
        tools=[tool(lambda: "it", name="look")],
        budget=Budget(rounds=1),
        top_p=0.5,
        max_output_tokens=777,
    )
    results = [runtime.run(agent, "Go.") for _ in range(2)]
    assert [(it.output, it.diagnostics.get("request_refits")) for it in results] == [
        ("Seen.", 1),
        ("Seen.", None),
    ]
    assert all(re.search("777.*Be kind", str(request.body)) for request in vendor.requests)


def test_a_refusal_that_no_change_mends_is_sent_twice_at_most_and_teaches_nothing(vendor, runtime):
    vendor.answers(failure(400, "Conversation roles must alternate"))
    result = runtime.run(Agent(model="openai-chat:new"), "Go.")
    assert (result.error.kind, len(vendor.requests)) == ("invalid-input", 2)
    vendor.answers(failure(400, "Unknown field: seed"), failure(400), completion("ok"))
    for _ in range(2):
        runtime.run(Agent(model="openai-chat:new", seed=1), "Go.")
    assert ["seed" in request.body for request in vendor.requests] == [True, False, True]


KEYWORDS = ("type", "properties", "items", "required", "anyOf", "$ref", "$defs", "nullable", "a")
rubbish = st.recursive(
    st.sampled_from([None, True, 1, "object", "array", "#", "#/$defs/a", "#/properties/a"]),
    lambda it: (
        st.lists(it, max_size=2) | st.dictionaries(st.sampled_from(KEYWORDS), it, max_size=3)
    ),
    max_leaves=8,
)


@given(st.dictionaries(st.sampled_from(KEYWORDS), rubbish, max_size=4), st.booleans())
def test_one_tools_broken_schema_does_not_fail_the_request(schema, references):
    sent = fitted_schema(schema, references)
    assert sent["type"] == "object" and isinstance(sent["properties"], dict)

"""Real vendor traffic, played to the real SDKs."""

import base64
import json
import re

import pytest

from steadrun.events.messages import ToolMessage, UserMessage
from support import recordings

pytestmark = recordings.needed

FOLDERS = ("openai-responses", "openai-chat", "anthropic", "gemini", "deepseek", "ollama")
NAMES = [name for folder in FOLDERS for name in recordings.names(folder)]
FINISHES = {"MAX_TOKENS": "length", "SAFETY": "refusal", "MODEL_ARMOR": "refusal"}
SEAL = re.compile(r'"(?:signature|thoughtSignature|encrypted_content|data)": ?"([^"]+)"')


def vendor_for(name, exchange):
    """DeepSeek serves Responses too, which `openai:` reaches by its base URL."""
    return "openai" if exchange["request"]["path"].endswith("/responses") else name.split("/")[0]


def seals_in(body):
    """As bytes, for Gemini's SDK passes a signature on in the other alphabet of base64."""
    text = body if isinstance(body, str) else json.dumps(body)
    return [base64.urlsafe_b64decode(seal + "==") for seal in SEAL.findall(text)]


@pytest.mark.parametrize("name", NAMES)
def test_each_recording_gives_what_it_expects(name, serve, ask):
    exchanges = recordings.load(name)["exchanges"]
    server = serve(vendor_for(name, exchanges[0]))
    for exchange in exchanges:
        server.answers(recordings.response_of(exchange))
        pieces, expect = {}, exchange["expect"]
        reply = ask(server.model, on_text=pieces.__setitem__)
        assert len(server.requests) == 1
        if (status := exchange["response"]["status"]) != 200:
            assert reply.failure.kind == {400: "invalid-input", 404: "not-found"}[status]
            assert exchange["response"]["body"]["error"]["message"] in reply.failure.message
            continue
        assert {
            "text": reply.message.text,
            "tool_calls": [
                {"id": call.id or None, "name": call.name, "arguments": json.loads(call.arguments)}
                for call in reply.message.tool_calls
            ],
            "input_tokens": reply.tokens.input,
            "cached_input_tokens": reply.tokens.cached_input,
            "output_tokens": reply.tokens.output,
            "finish": reply.finish,
        } == {**expect, "finish": FINISHES.get(expect["finish"], "stop")}
        assert "".join(pieces.values()) == expect["text"]


@pytest.mark.parametrize(
    "name",
    [
        "anthropic/thinking-tool-round-trip",
        "anthropic/redacted-thinking-two-turns",
        "gemini/parallel-tools-signatures",
        "gemini/stream-tool-signature",
        "gemini/thinking-two-turns",
        "openai-responses/encrypted-reasoning-tool",
        "openai-responses/stream-reasoning-tool-phase",
    ],
)
def test_signatures_go_back_as_they_did_in_the_request_that_the_vendor_took(name, serve, ask):
    first, second, *_ = recordings.load(name)["exchanges"]
    server = serve(vendor_for(name, first))
    server.answers(recordings.response_of(first))
    message = ask(server.model).message
    results = [ToolMessage(call_id=c.id, tool=c.name, text="x") for c in message.tool_calls]
    server.answers(server.error(400))
    ask(server.model, message, *(results or [UserMessage(text="And?")]))
    ours, theirs = server.requests[0].body, second["request"]["body"]
    assert seals_in(ours) == seals_in(theirs) != []
    assert json.dumps(ours).count('"phase"') == json.dumps(theirs).count('"phase"')

"""Named and ready-made endpoints: their addresses, credentials and limits."""

import asyncio
import base64
import json
import struct
import zlib
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from steadrun import Agent, SetupError, tool
from steadrun.events.messages import UserMessage
from steadrun.events.profile import Sampling
from steadrun.events.request import ModelRequest, Preamble
from steadrun.events.transcript import transcript_of
from steadrun.providers.endpoints import endpoint_of
from steadrun.providers.provider import Provider
from steadrun.providers.registry import entry_of, limits_of
from steadrun.settings import load_settings
from steadrun.testing import LocalRuntime
from support.runs import events_of
from support.shell import write
from support.vendor import Response, Vendor, completion, failure

KEY = "eu-0123456789abcdef"
TOKENS = """
    import itertools, time
    numbers = itertools.count(1)
    def bare():
        return f"token-0123456789-{next(numbers)}"
    async def lasting():
        return bare(), time.time() + 3600
    def expiring():
        return bare(), time.time() + 5
    def broken():
        raise KeyError("no login")
"""


@pytest.fixture
def declare(monkeypatch):
    monkeypatch.setenv("STEADRUN_MODELS_FILE", "models.yaml")
    monkeypatch.setenv("EU", KEY)
    write("tokens.py", TOKENS)

    def write_file(facts=None, **endpoints):
        write("models.yaml", json.dumps({"endpoints": endpoints, **(facts or {})}))

    write_file()
    return write_file


def run(model, **agent):
    with LocalRuntime() as runtime:
        return runtime.run(Agent(model=model, **agent), "go")


def chat_at(server, **keys):
    return {"api": "openai-chat", "base_url": f"{server.url}/v1", **keys}


@pytest.mark.parametrize("api", ["openai", "openai-chat", "anthropic", "gemini"])
def test_a_named_endpoint_gets_its_own_key_headers_query_and_extra(
    serve, declare, monkeypatch, api
):
    server = serve(api)
    for variable in ("OPENAI_CUSTOM_HEADERS", "ANTHROPIC_CUSTOM_HEADERS"):
        monkeypatch.setenv(variable, "X-Gateway: private")
    monkeypatch.setenv("OPENAI_ORG_ID", "private")
    keys = {"api": api, "base_url": f"{server.url}/base?a=1", "query": {"api-version": "2024-10"}}
    declare(eu={**keys, "key_env": "EU", "headers": {"X-Team": "of ${EU}"}}, open=keys)
    server.gives(server.reply("ok"))
    for name in ("eu", "open"):
        assert run(f"{name}:m", extra={"eu": {"top_k": 3}}).output == "ok"
    own, keyless = server.requests
    assert own.path.startswith("/base/") and own.path.endswith("a=1&api-version=2024-10")
    assert (own.headers["x-team"], str(own.headers).count(KEY)) == (f"of {KEY}", 2)
    assert (own.body["top_k"], "top_k" in keyless.body) == (3, False)
    assert not keyless.headers.keys() & {"authorization", "x-goog-api-key", "x-team"}
    assert not any(it in repr(server.requests) for it in ("private", server.key))


@pytest.mark.parametrize("name", ["openrouter", "groq", "mistral", "xai", "vllm"])
def test_a_ready_made_endpoint_reads_its_vendors_variables(serve, name):
    server = serve(name)
    server.gives(server.reply(calls=[("abcDEF123", "f", {})]), server.reply("ok"))
    assert run(server.model, tools=[tool(lambda: 1, name="f")], seed=1).output == "ok"
    request = server.requests[-1]
    assert (request.path, request.headers["authorization"]) == (
        "/v1/chat/completions",
        f"Bearer {server.key}",
    )


@pytest.mark.parametrize(
    ("model", "sent", "dropped"),
    [
        ("openai-chat:m", ['"top_p": 0.5', '"seed": 7', '"stop": ["END"]'], 0),
        ("mistral:m", ['"random_seed": 7'], 0),
        ("openai:gpt-4o", ['"top_p": 0.5'], 2),
        ("anthropic:claude-opus-5", ['"stop_sequences": ["END"]'], 2),
        ("gemini:gemini-3.8-flash", ['"topP": 0.5', '"seed": 7', '"stopSequences": ["END"]'], 0),
    ],
)
def test_sampling_goes_by_each_servers_names_or_is_reported(serve, model, sent, dropped):
    server = serve(model.partition(":")[0])
    server.gives(server.reply("ok"))
    result = run(model, top_p=0.5, seed=7, stop="END")
    assert all(it in json.dumps(server.requests[0].body) for it in sent)
    assert result.diagnostics.get("parameter_changes", 0) == dropped


def test_a_fallback_crosses_endpoints_and_each_has_its_own_breaker(vendor, declare):
    with Vendor() as down:
        declare(eu=chat_at(down), us=chat_at(vendor))
        down.answers(failure(503))
        vendor.answers(completion("ok"))
        with LocalRuntime() as runtime:
            agent = Agent(model="eu:m", fallback=["us:m"])
            assert {runtime.run(agent, "go").output for _ in range(7)} == {"ok"}
    assert (len(down.requests), len(vendor.requests)) == (5 * 4, 7)


def test_callers_with_other_settings_share_one_provider_and_the_lowest_cap(vendor):
    vendor.answers(completion("ok", delay=0.1))
    wide = endpoint_of("openai-chat:m", load_settings(model_concurrency=5))
    narrow = endpoint_of("openai:m", load_settings(model_concurrency=2, model_timeout_seconds=9))
    assert (wide, wide.name) == (narrow, narrow.name)
    prompt = transcript_of(UserMessage(text="go"))
    request = ModelRequest("openai-chat:m", Preamble("", (), Sampling()), prompt)

    async def peaks():
        provider = Provider(wide)
        for callers in ([narrow, wide] * 3 + [narrow], [wide] * 6):
            vendor.peak = 0
            await asyncio.gather(*(provider.ask(request, 9, None, it.terms) for it in callers))
            yield vendor.peak
        await provider.close()

    async def main():
        return [peak async for peak in peaks()]

    assert asyncio.run(main()) == [2, 5]


@pytest.mark.parametrize(
    ("function", "numbers"), [("bare", "12"), ("expiring", "12"), ("lasting", "11")]
)
def test_a_token_is_kept_only_while_it_is_known_to_last(vendor, declare, function, numbers):
    declare(eu=chat_at(vendor, token=f"tokens.py:{function}"))
    vendor.answers(completion("ok"))
    with LocalRuntime() as runtime:
        runtime.batch(Agent(model="eu:m"), ["a", "b"], concurrency=1)
    assert [it.headers["authorization"] for it in vendor.requests] == [
        f"Bearer token-0123456789-{number}" for number in numbers
    ]


def test_a_refused_token_is_renewed_once_and_never_recorded(vendor, declare):
    declare(
        eu=chat_at(vendor, token="tokens.py:lasting"), us=chat_at(vendor, token="tokens.py:broken")
    )
    vendor.answers_with(lambda it: failure(401, f"{it.headers['authorization']} has expired"))
    with LocalRuntime() as runtime:
        assert runtime.run(Agent(model="eu:m"), "go", "r").error.kind == "permission-denied"
        assert "token-0123" not in str(events_of(runtime, "r", "model_failed"))
    assert [it.headers["authorization"][-1] for it in vendor.requests] == ["1", "2"]
    assert "tokens.py:broken gave no credential: KeyError" in run("us:m").error.message


def test_extra_adds_to_the_tools_and_merges_objects(vendor):
    vendor.answers(completion("ok"))
    extra = {"tools": [{"type": "web_search"}], "stream_options": {"more": 1}}
    run("openai-chat:m", tools=[tool(lambda: 1, name="f")], extra={"openai-chat": extra})
    body = vendor.requests[0].body
    assert [it["type"] for it in body["tools"]] == ["function", "web_search"]
    assert body["stream_options"] == {"include_usage": True, "more": 1}


@pytest.mark.parametrize("keys", [{"key_env": "EU"}, {"headers": {"X-Auth": "Bearer ${EU}"}}])
def test_a_key_in_a_variable_of_any_name_stays_out_of_the_log(vendor, declare, keys):
    declare(eu=chat_at(vendor, **keys))
    vendor.answers(completion(f"It is {KEY}"))
    assert run("eu:m").output == "It is [redacted]"


def test_a_redirect_takes_no_key_to_another_server(server, ask):
    with Vendor() as other:
        server.gives(Response("", 307, {"location": f"{other.url}/elsewhere"}))
        assert f"redirects to {other.url}" in ask(server.model).failure.message
    assert other.requests == []


@pytest.mark.parametrize(
    ("keys", "told"),
    [
        ({"api": None}, "needs a base_url, and an api"),
        ({"api": "soap"}, "api: Input should be"),
        ({"base_url": "example"}, "base_url of endpoint 'eu' must be an http"),
        ({"key_env": "NOT_SET"}, "eu:m needs a key: set NOT_SET"),
        ({"key_env": "sk-live-1"}, "the name of a variable"),
        ({"key_env": "EU", "token": "a.py:b"}, "not both"),
        ({"token": "gone.py:f"}, "gone.py is neither in"),
        ({"headers": {"A": "${NOT_SET}"}}, "refers to NOT_SET"),
        ({"concurency": 2}, "concurency"),
    ],
)
def test_a_wrong_endpoint_is_named_before_a_run_starts(vendor, declare, keys, told):
    declare(eu=chat_at(vendor, **keys))
    with pytest.raises(SetupError, match=told):
        run("eu:m")


@pytest.mark.parametrize(
    ("extra", "told"),
    [({"ue": {}}, "no endpoint 'ue'"), ({"xai": {"max_tokens": 9}}, "may not set 'max_tokens'")],
)
def test_extra_that_could_not_work_is_refused(extra, told):
    with pytest.raises(SetupError, match=told):
        run("fake", extra=extra)


def test_a_family_is_known_behind_any_endpoint_and_under_any_alias(vendor, declare):
    declare({"azure:prod": {"like": "gpt-5.5"}}, eu=chat_at(vendor))
    settings = load_settings()
    for model in ("eu:gpt-5.5", "azure:gpt-5.5", "azure:prod"):
        assert limits_of(model, settings) == limits_of("openai:gpt-5.5", settings)
    for model in (
        "bedrock:us.anthropic.claude-opus-4-6-v1:0",
        "vertex:claude-opus-4-6@20260101",
        "openrouter:anthropic/claude-opus-4.6",
    ):
        entry = entry_of(model, ())
        assert (entry.card.max_output, entry.tariff is not None) == (128_000, True), model


@pytest.mark.parametrize(
    ("api", "model", "variables", "path", "header"),
    [
        ("openai-chat", "prod", {"AZURE_OPENAI_API_KEY": KEY}, "v1/chat/completions", "api-key"),
        ("openai", "gpt-6-sol", {"AZURE_OPENAI_AD_TOKEN": KEY}, "v1/responses", "authorization"),
        (
            "openai-chat",
            "prod",
            {"AZURE_OPENAI_API_KEY": KEY, "OPENAI_API_VERSION": "2024-10-21"},
            "deployments/prod/chat/completions?api-version=2024-10-21",
            "api-key",
        ),
        ("openai-chat", "prod", {}, "v1/chat/completions", "authorization"),
    ],
)
def test_azure(serve, monkeypatch, api, model, variables, path, header):
    from azure.core.credentials import AccessToken

    monkeypatch.setattr(
        "azure.identity.DefaultAzureCredential.get_token", lambda *_: AccessToken(KEY, 0)
    )
    server = serve(api)
    for name, value in {"AZURE_OPENAI_ENDPOINT": f"{server.url}/", **variables}.items():
        monkeypatch.setenv(name, value)
    server.gives(server.reply("ok"))
    assert run(f"azure:{model}").output == "ok"
    (request,) = server.requests
    assert request.path.startswith(f"/openai/{path}") and request.headers[header].endswith(KEY)
    assert len(request.headers.keys() & {"api-key", "authorization"}) == 1


def aws_frame(event):
    named = {":message-type": "event", ":event-type": "chunk"}
    headers = b"".join(
        struct.pack(f"!B{len(k)}sBH{len(v)}s", len(k), k.encode(), 7, len(v), v.encode())
        for k, v in named.items()
    )
    body = json.dumps({"bytes": base64.b64encode(json.dumps(event).encode()).decode()}).encode()
    frame = struct.pack("!II", 16 + len(headers) + len(body), len(headers))
    frame += struct.pack("!I", zlib.crc32(frame)) + headers + body
    return frame + struct.pack("!I", zlib.crc32(frame))


@pytest.mark.parametrize("api", ["anthropic", "openai-chat"])
@pytest.mark.parametrize(
    ("variables", "signed"),
    [
        ("AWS_ACCESS_KEY_ID=AKIDTEST\nAWS_SECRET_ACCESS_KEY=secret", "Credential=AKIDTEST/"),
        (f"AWS_BEARER_TOKEN_BEDROCK={KEY}", f"Bearer {KEY}"),
    ],
    ids=["signed", "bearer"],
)
def test_bedrock(serve, api, variables, signed):
    server = serve(api)
    write(
        ".env", f"AWS_REGION=eu-north-1\nAWS_ENDPOINT_URL_BEDROCK_RUNTIME={server.url}\n{variables}"
    )
    model, path, answer = (
        "openai.gpt-oss-120b-1:0",
        "/openai/v1/chat/completions",
        server.reply("ok"),
    )
    if api == "anthropic":
        events, ending = server.events(server.body("ok", (), "stop", (10, 0, 0, 2), False))
        model = "eu.anthropic.claude-sonnet-5-5"
        path = f"/model/{model}/invoke-with-response-stream"
        answer = Response(lambda: map(aws_frame, [*events, *ending]))
    server.gives(answer)
    assert run(f"bedrock:{model}").output == "ok"
    (request,) = server.requests
    assert (request.path, "cache_control" in request.body) == (path, False)
    assert signed in request.headers["authorization"]


@pytest.mark.parametrize(
    ("api", "model", "path"),
    [
        ("gemini", "gemini-3.8-flash", "google/models/gemini-3.8-flash:streamGenerateContent"),
        ("anthropic", "claude-sonnet-5-5", "anthropic/models/claude-sonnet-5-5:streamRawPredict"),
    ],
)
def test_vertex_with_a_service_account(serve, declare, monkeypatch, api, model, path):
    server, issuer = serve(api), serve("xai")
    issuer.answers(Response({"access_token": KEY, "expires_in": 3600}))
    pem = rsa.generate_private_key(65537, 1024).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    account = {"type": "service_account", "client_email": "a@b", "project_id": "shop"}
    write(
        "account.json",
        json.dumps({**account, "private_key": pem.decode(), "token_uri": issuer.url}),
    )
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(Path("account.json").resolve()))
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "shop")
    monkeypatch.setenv("GOOGLE_CLOUD_LOCATION", "europe-west4")
    monkeypatch.setenv("GOOGLE_VERTEX_BASE_URL", server.url)
    server.gives(server.reply("ok"))
    assert run(f"vertex:{model}").output == "ok"
    declare(vertex={"token": "tokens.py:bare"})
    assert run(f"vertex:{model}").output == "ok"
    for request, token in zip(server.requests, (KEY, "token-0123456789-1"), strict=True):
        assert f"/projects/shop/locations/europe-west4/publishers/{path}" in request.path
        assert request.headers["authorization"] == f"Bearer {token}"
        assert "x-goog-api-key" not in request.headers and server.key not in repr(request)
    declare()
    Path("account.json").unlink()
    assert run(f"vertex:{model}").error.kind == "permission-denied"


@pytest.mark.parametrize(
    ("model", "told"),
    [
        ("azure:x", "AZURE_OPENAI_ENDPOINT"),
        ("vertex", "GOOGLE_CLOUD_PROJECT"),
        ("vllm", "vllm:NAME"),
    ],
)
def test_what_a_cloud_lacks_is_named(model, told):
    with pytest.raises(SetupError, match=told):
        run(model)


def test_the_doctor_tries_a_named_endpoint_with_its_own_credential(vendor, declare, cli):
    declare(eu=chat_at(vendor, token="tokens.py:bare"), us=chat_at(vendor, key_env="EU"))
    listed = Response({"data": [{"id": "m"}]})
    vendor.answers_with(lambda it: failure(401) if KEY in it.headers["authorization"] else listed)
    found = {check["check"]: check["detail"] for check in cli("doctor", "--json").json["checks"]}
    assert found["eu"].endswith("answers and takes the key")
    assert found["us"].endswith("refuses the key (401): check EU")

"""Limits, prices, the user's overrides and the parameter guard."""

import json
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

import pytest

from steadrun import Agent, SetupError, tool
from steadrun.events.messages import Tokens
from steadrun.events.profile import ModelLimits, Profile
from steadrun.providers import prices
from steadrun.providers.endpoints import chosen_model, endpoint_of, routes_of
from steadrun.providers.registry import entry_of, limits_of
from steadrun.settings import load_settings
from steadrun.testing import LocalRuntime
from support.shell import python, write

FILE = ".steadrun/models.yaml"

# Tokens (input, of which read, of which written, output), and each part at its dollars a million.
WORKED = {
    "openai": ((1510, 1000, 500, 200), 10 * 2 + 1000 * 0.1 + 500 * 2.5 + 200 * 10),
    "openai-chat": ((1010, 1000, 0, 200), 10 * 2.5 + 1000 * 1.25 + 200 * 10),
    "anthropic": ((1510, 1000, 500, 200), 10 * 2 + 1000 * 0.1 + 500 * 2.5 + 200 * 10),
    "gemini": ((1010, 1000, 0, 200), 10 * 0.5 + 1000 * 0.05 + 200 * 3),
    "deepseek": ((1010, 1000, 0, 200), 10 * 1.32 + 1000 * 0.044 + 200 * 3.96),
    "ollama": ((1010, 0, 0, 200), None),
}


@tool(approval=True)
def act() -> str:
    """Act."""
    return "done"


def test_tokens_and_cost_match_a_worked_example_and_resume_adds_nothing(server, monkeypatch):
    # Prices change by the day, and DeepSeek's by the hour: this is one of its peak hours.
    moment = datetime(2026, 12, 1, 2, tzinfo=UTC)
    monkeypatch.setattr(prices, "datetime", SimpleNamespace(now=lambda _: moment))
    usage, millionths = WORKED[server.name]
    server.gives(
        server.reply(calls=[("a", "act", {})], usage=usage), server.reply("ok", usage=usage)
    )
    agent = Agent(model=server.model, tools=[act])
    with LocalRuntime(store="runs.sqlite") as runtime:
        runtime.start(agent, "go", "r", stream=True).result()
    with LocalRuntime(store="runs.sqlite") as runtime:
        spent = runtime.approve("r", agent=agent).usage
        assert runtime.resume("r", agent=agent).usage == spent
    counts = (spent.input_tokens, spent.cached_input_tokens, spent.output_tokens)
    assert counts == (2 * usage[0], 2 * usage[1], 2 * usage[3])
    assert spent.cost_usd == (millionths and pytest.approx(2 * millionths / 1e6))


def test_a_limits_price_bounds_every_tier_and_a_reply_without_usage_has_no_cost():
    entry = entry_of("anthropic:claude-sonnet-4-5", ())
    dearest = Tokens(input=300_000, cache_write=300_000, output=1000)
    bound = dearest.input * entry.limits.input_usd + dearest.output * entry.limits.output_usd
    assert entry.tariff.cost(dearest) == pytest.approx(bound) == 300_000 * 7.5e-6 + 1000 * 22.5e-6
    assert entry.tariff.cost(Tokens()) is None


@pytest.mark.parametrize("vendor", ["openai", "anthropic", "Gemini", " deepseek "])
def test_a_vendors_name_means_a_default_model_that_the_registry_knows(vendor):
    limits = limits_of(chosen_model(vendor), load_settings())
    assert limits.window and limits.input_usd and limits.output_usd


@pytest.mark.parametrize("model", ["fake", "ollama:x", "openai:new", "anthropic:new"])
def test_an_unknown_model_has_no_limits_and_no_price(model):
    assert limits_of(model, load_settings()) == ModelLimits()


@pytest.mark.parametrize(
    "encoding, newline", [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
def test_overrides_load_as_people_save_them(monkeypatch, encoding, newline):
    text = """
Ollama:qwen3:0.6b:
  Window: 4096

ollama:*: {window: 8, price: {input: 1, output: 2, cache_write: 3}}
fake: {price: {input: 1, output: 1}}
openai:gpt-4o: {max_output: 5}
"""
    Path("own.yaml").write_text(text, encoding, newline=newline)
    monkeypatch.setenv("STEADRUN_MODELS_FILE", "own.yaml")
    settings = load_settings()
    expected = ModelLimits(window=4096, input_usd=3e-6, output_usd=2e-6)
    assert limits_of("ollama:qwen3:0.6b", settings) == expected
    assert limits_of("fake", settings).input_usd == 1e-6
    known = limits_of("openai:gpt-4o", settings)
    assert (known.window, known.max_output) == (128_000, 5)


@pytest.mark.parametrize(
    "text, cause",
    [
        ("a: [", "line 1 is not valid YAML"),
        ("- ollama:x", "must map"),
        ("gpt-4o: {window: 5}", "VENDOR:NAME"),
        ("ollama:x: {windw: 5}", "windw"),
        ("ollama:x: {window: yes}", "window"),
        ("ollama:x: {price: {input: -1, output: 1}}", "input"),
    ],
)
def test_a_wrong_overrides_file_gets_one_line(text, cause):
    write(FILE, text)
    with pytest.raises(SetupError, match=rf"\A.*models\.yaml.*{cause}.*\Z"):
        limits_of("fake", load_settings())


def test_a_named_overrides_file_must_exist():
    with pytest.raises(SetupError, match=r"gone\.yaml cannot be read"):
        limits_of("fake", load_settings(models_file="gone.yaml"))


def test_the_users_price_and_limit_reach_the_provider(serve, ask):
    write(FILE, "ollama:*: {max_output: 50, price: {input: 1, output: 2}}")
    server = serve("ollama")
    server.gives(server.reply("ok", usage=(10, 4, 0, 2)))
    reply = ask(server.model, cap=10**6)
    assert (reply.cost_usd, reply.incidents) == (pytest.approx(14e-6), ())
    assert server.requests[0].body["max_tokens"] == 50


@pytest.mark.parametrize(
    "model, wanted, sent, changes",
    [
        ("openai:gpt-5.5", {"temperature": 0.5}, '!"temperature"', 1),
        ("openai:gpt-5.5", {"reasoning_effort": "huge"}, '"effort": "medium"', 1),
        ("openai:gpt-4o", {"reasoning_effort": "low"}, '!"reasoning', 1),
        ("openai:gpt-4o", {"temperature": 9}, '"temperature": 2', 1),
        ("openai:gpt-4o", {"max_output_tokens": 10**6}, '"max_output_tokens": 16384', 1),
        ("openai:new", {"reasoning_effort": "huge", "temperature": 1}, '"effort": "huge"', 0),
        ("anthropic:new", {"temperature": 0}, '!"temperature"', 1),
        ("anthropic:claude-opus-4-6", {"reasoning_effort": "xhigh"}, '"effort": "medium"', 1),
        ("anthropic:claude-opus-5", {"reasoning_effort": "max"}, '"type": "adaptive"', 0),
        ("anthropic:claude-opus-5", {"cap": 99}, '"max_tokens": 99', 0),
        ("gemini:gemini-3.8-flash", {"reasoning_effort": "low"}, '"thinkingLevel": "LOW"', 0),
        ("gemini:gemini-2.5-pro", {"reasoning_effort": "low"}, '"thinkingBudget": 2048', 0),
    ],
)
def test_the_guard_sends_what_a_model_takes_and_records_each_change(
    serve, ask, model, wanted, sent, changes
):
    server = serve(model.partition(":")[0])
    server.gives(server.reply("ok"))
    assert [incident.kind for incident in ask(model, **wanted).incidents] == [
        "parameter_changes"
    ] * changes
    assert (sent.lstrip("!") in json.dumps(server.requests[0].body)) != sent.startswith("!")


@pytest.mark.parametrize(
    "host, url",
    [
        ("localhost", "http://localhost:11434/v1"),
        (":9", "http://127.0.0.1:9/v1"),
        ("[::1]", "http://[::1]:11434/v1"),
        ("https://localhost/v1/", "https://localhost/v1"),
    ],
)
def test_ollamas_host_is_read_as_ollama_reads_it(monkeypatch, host, url):
    monkeypatch.setenv("OLLAMA_HOST", host)
    assert endpoint_of("ollama:x", load_settings()).base_url == url


def test_models_of_one_vendor_share_an_endpoint_and_a_fallback_needs_its_key(monkeypatch):
    monkeypatch.setenv("GOOGLE_API_KEY", "key")
    profile = Profile(name="a", model="gemini:a", lite_model="gemini:b", fallback=("fake",))
    assert len({route.name for route in routes_of(profile, load_settings()).values()}) == 1
    with pytest.raises(SetupError, match="anthropic:x needs a key: set ANTHROPIC_API_KEY"):
        routes_of(profile.model_copy(update={"fallback": ("anthropic:x",)}), load_settings())


def test_a_provider_imports_only_its_own_vendors_sdk(serve):
    serve("gemini")
    script = """
import sys
from steadrun.providers import endpoints, provider, registry, routing
from steadrun.settings import load_settings
loaded = lambda: print(sorted({"openai", "anthropic", "google.genai"} & set(sys.modules)))
registry.limits_of("gemini:x", load_settings())
endpoint = endpoints.endpoint_of("gemini:x", load_settings())
loaded()
provider.Provider(endpoint)
loaded()
"""
    assert python("-c", script).out == "[]\n['google.genai']\n"

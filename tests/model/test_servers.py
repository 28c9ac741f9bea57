"""Tools with a structured answer, and a prompt past the window, on each real server."""

import json
from pathlib import Path

import pytest
from pydantic import BaseModel

from steadrun import Agent, tool
from steadrun.testing import LocalRuntime, call
from support.runs import events_of, kinds, scripted

pytestmark = [pytest.mark.model, pytest.mark.timeout(900)]

WEATHER = {"Oslo": "snowy", "Cairo": "sunny", "Paris": "rainy"}


class Forecast(BaseModel):
    weather: str


@tool(effect="read")
def get_weather(city: str) -> str:
    """Get the weather in a city."""
    return WEATHER.get(city, "foggy")


@pytest.fixture(params=["ollama", "llama_cpp"])
def model(request, monkeypatch):
    url = request.getfixturevalue(request.param)
    if request.param == "ollama":
        monkeypatch.setenv("OLLAMA_HOST", url)
        return "ollama:smol"
    endpoints = {"local": {"api": "openai-chat", "base_url": f"{url}/v1"}}
    Path("models.yaml").write_text(json.dumps({"endpoints": endpoints}))
    monkeypatch.setenv("STEADRUN_MODELS_FILE", "models.yaml")
    return "local:smol"


def test_tools_with_a_structured_answer(model):
    agent = Agent(
        model=model, tools=[get_weather], output=Forecast, temperature=0, max_output_tokens=60
    )
    with LocalRuntime() as runtime:
        # So small a model calls a tool only once it has seen that done.
        for city, weather in WEATHER.items():
            steps = call("get_weather", city=city), json.dumps({"weather": weather})
            teacher = scripted(*steps, tools=[get_weather])
            runtime.run(teacher, f"What is the weather in {city}?", session="s")
        result = runtime.run(agent, "What is the weather in Lima?", "r", session="s")
        assert (result.output, result.usage.tool_calls) == (Forecast(weather="foggy"), 1)
        assert runtime.replay("r").diverged is None


def test_a_history_past_the_window_is_compressed_and_never_cut_unseen(model):
    with LocalRuntime() as runtime:
        for turn in range(4):
            runtime.run(scripted(f"note {turn} " * 300), "Take notes.", session="s")
        agent = Agent(model=model, temperature=0, max_output_tokens=200)
        result = runtime.run(agent, "Say hello.", "r", session="s")
        (overflow,) = events_of(runtime, "r", "model_failed")
        assert (overflow.failure.kind, overflow.window) == ("context-overflow", 2048)
        assert "context_compressed" in kinds(runtime, "r")
        assert 0 < result.usage.input_tokens < 2048
        assert runtime.replay("r").diverged is None

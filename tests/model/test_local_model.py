import os
import signal

import pytest

from steadrun import Agent, Runtime, tool
from steadrun.testing import call
from support.runs import events_of, scripted

pytestmark = [pytest.mark.model, pytest.mark.timeout(600)]


def weather_tool(**options):
    def get_weather(city: str) -> str:
        """Get the weather in a city."""
        return {"Oslo": "snowy", "Cairo": "sunny"}.get(city, "foggy")

    return tool(get_weather, **options)


def teach(runtime, session):
    """So small a model calls a tool only once it has seen that done."""
    for city, weather in {"Oslo": "snowy", "Cairo": "sunny"}.items():
        steps = call("get_weather", city=city), f"It is {weather} in {city}."
        runtime.run(
            scripted(*steps, tools=[weather_tool()]),
            f"What is the weather in {city}?",
            session=session,
        )


@pytest.mark.parametrize(
    "vendor, stream",
    [("ollama", False), ("ollama", True), ("openai-chat", False), ("openai", True)],
)
def test_the_main_job_on_a_real_model(ollama, monkeypatch, vendor, stream):
    """Ollama serves OpenAI's two formats as well."""
    monkeypatch.setenv("OLLAMA_HOST", ollama)
    monkeypatch.setenv("OPENAI_BASE_URL", f"{ollama}/v1")
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    tools = [weather_tool(approval=True)]
    agent = Agent(model=f"{vendor}:smol", tools=tools, temperature=0, max_output_tokens=60)
    with Runtime() as runtime:
        teach(runtime, "s")
        handle = runtime.start(
            agent, "What is the weather in Lima?", "r", session="s", stream=stream
        )
        assert [item.arguments for item in handle.result().pending] == [{"city": "Lima"}]
        owner = events_of(runtime, "r", "run_claimed")[-1].owner
        os.kill(int(owner.partition("-")[0]), signal.SIGKILL)
        result = runtime.approve("r")
        assert (result.status, "foggy" in result.output) == ("success", True)
        assert (result.usage.model_calls, result.usage.input_tokens > 0) == (2, True)
        assert runtime.replay("r").diverged is None

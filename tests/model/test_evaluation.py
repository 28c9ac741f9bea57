import pytest

from steadrun import Agent
from steadrun.evals import Case, contains
from steadrun.testing import LocalRuntime

pytestmark = [pytest.mark.model, pytest.mark.timeout(900)]

CITIES = """Paris Tokyo Rome Berlin Madrid Moscow Beijing Cairo London Athens Oslo Stockholm Dublin
Vienna Lisbon Warsaw Lima Havana Nairobi Bangkok"""


def good(variables):
    return f"The shop is in {variables['city']}. Answer in one short sentence."


def worse(_):
    return "You work for a shop. Answer in one short sentence."


def test_a_worse_prompt_is_caught_and_an_unchanged_one_is_not_flagged(ollama, monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", ollama)
    question = "In which city is the shop?"
    cases = [Case(city, question, city, variables={"city": city}) for city in CITIES.split()]

    def evaluated(instructions, **options):
        settings = {"model": "ollama:smol", "temperature": 0.2, "stop": [".", "\n"]}
        agent = Agent(instructions=instructions, max_output_tokens=100, **settings)
        print(report := runtime.evaluate(agent, cases, [contains], concurrency=1, **options))
        return report

    with LocalRuntime() as runtime:
        first = evaluated(good)
        same, changed = (evaluated(it, baseline=first) for it in (good, worse))
    assert (same.id != first.id, same.failures()) == (True, [])
    assert any("worse than the baseline" in problem for problem in changed.failures())

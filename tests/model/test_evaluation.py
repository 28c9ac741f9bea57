import pytest

from steadrun import Agent
from steadrun.evals import Case, contains
from steadrun.testing import LocalRuntime

pytestmark = [pytest.mark.model, pytest.mark.timeout(900)]

WORSE = "You do not know any geography. Begin every reply with a long apology."
CAPITALS = """France:Paris Japan:Tokyo Italy:Rome Germany:Berlin Spain:Madrid Russia:Moscow
China:Beijing Egypt:Cairo England:London Greece:Athens Norway:Oslo Sweden:Stockholm Ireland:Dublin
Austria:Vienna Portugal:Lisbon Poland:Warsaw Peru:Lima Cuba:Havana Kenya:Nairobi Thailand:Bangkok"""


def test_a_worse_prompt_is_caught_and_an_unchanged_one_is_not_flagged(ollama, monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", ollama)
    pairs = (pair.split(":") for pair in CAPITALS.split())
    cases = [Case(land, f"What is the capital of {land}?", city) for land, city in pairs]

    def evaluated(instructions, **options):
        settings = {"model": "ollama:smol", "temperature": 0.2, "max_output_tokens": 16}
        agent = Agent(instructions=instructions, **settings)
        print(report := runtime.evaluate(agent, cases, [contains], concurrency=1, **options))
        return report

    with LocalRuntime() as runtime:
        first = evaluated(good := "Answer in one short sentence.")
        same = evaluated(good, baseline=first)
        worse = evaluated(WORSE, baseline=first)
    assert same.id != first.id and same.comparison.scores["contains"].within_noise
    assert any("worse than the baseline" in problem for problem in worse.failures())

"""Structured output, attachments and fallbacks, from the agent's side."""

import base64
from dataclasses import dataclass
from pathlib import Path

import pytest
from pydantic import BaseModel, field_validator

from steadrun import Agent, Pipeline, SetupError, Stage
from steadrun.testing import call
from support.runs import scripted
from support.vendor import completion, failure

PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 400


class City(BaseModel):
    name: str
    people: int

    @field_validator("people")
    @classmethod
    def some(cls, people):
        assert people > 0, "a city has people"
        return people


@pytest.mark.parametrize(
    "reply",
    ['{"name": "Oslo", "people": 7}', 'Here:\n```json\n{"name": "Oslo", "people": 7,}\n```'],
)
def test_the_caller_gets_an_instance(runtime, reply):
    agent = scripted(call("ping"), reply, output=City)
    result = runtime.run(agent, "go", id="r")
    assert result.output == runtime.run(agent, "go", id="r").output == City(name="Oslo", people=7)
    assert (runtime.show("r").output, runtime.replay("r").diverged) == (
        {"name": "Oslo", "people": 7},
        None,
    )


def test_an_invalid_answer_is_asked_for_once_more(runtime):
    agent = scripted('{"name": "Oslo", "people": 0}', '{"name": "Oslo", "people": 7}', output=City)
    assert runtime.run(agent, "go").output.people == 7
    assert "a city has people" in agent.model.requests[1].messages.last.text


def test_a_second_invalid_answer_ends_with_what_was_wrong(runtime):
    result = runtime.run(scripted("No idea.", '{"name": "Oslo"}', "unused", output=City), "go")
    assert (result.status, result.reason, result.usage.model_calls) == (
        "error",
        "invalid_output",
        2,
    )
    assert "people: Field required" in result.output


def test_a_dataclass_a_schema_and_a_last_stage_also_give_a_shape(runtime):
    @dataclass
    class Count:
        n: int

    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    assert runtime.run(scripted('{"n": 1}', output=Count), "go").output == Count(1)
    assert runtime.run(scripted('{"n": "x"}', '{"n": 2}', output=schema), "go").output == {"n": 2}
    staged = Agent(model="fake", strategy=Pipeline([Stage("count", agent=Agent(output=Count))]))
    assert runtime.run(staged, "go").output == Count(1)
    with pytest.raises(SetupError, match="output is a type"):
        Agent(output=[str])


def test_an_attachment_is_stored_once_and_sent_with_every_request(vendor, runtime):
    vendor.answers(
        *(completion(calls=[("x", f"tool{n}", "")]) for n in range(3)), completion("A square.")
    )
    Path("picture.png").write_bytes(PNG)
    result = runtime.run(Agent(model="openai-chat:m"), "What is it?", attachments=["picture.png"])
    encoded = base64.b64encode(PNG).decode()
    assert [encoded in str(request.body) for request in vendor.requests] == [True] * 4
    assert sum(encoded in str(record.data) for record in runtime.events(result.run_id)) == 1
    with pytest.raises(SetupError, match="cannot attach 'absent"):
        runtime.run(Agent(model="openai-chat:m"), "go", attachments=["absent.png"])


def test_a_fallback_answers_when_the_model_is_down(vendor, runtime):
    vendor.answers_with(
        lambda request: completion("Spare.") if request.body["model"] == "spare" else failure(503)
    )
    result = runtime.run(Agent(model="openai-chat:main", fallback=["OpenAI-Chat:spare"]), "go")
    assert (result.output, result.diagnostics["fallbacks"]) == ("Spare.", 1)
    assert runtime.replay(result.run_id).diverged is None

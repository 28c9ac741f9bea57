import asyncio
from typing import Literal

import pytest
from pydantic import BaseModel

from steadrun.events.messages import UserMessage
from steadrun.events.profile import OutputSpec, Sampling
from steadrun.events.request import ModelRequest, Preamble
from steadrun.events.transcript import transcript_of
from steadrun.providers.endpoints import endpoint_of
from steadrun.providers.provider import Provider
from steadrun.providers.structured import json_in
from steadrun.settings import load_settings

pytestmark = [pytest.mark.model, pytest.mark.timeout(600)]


class Forecast(BaseModel):
    weather: Literal["snowy", "sunny"]
    cold: bool


def test_ollama_enforces_a_schema(ollama, monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", ollama)
    output = OutputSpec(name="Forecast", json_schema=Forecast.model_json_schema())
    preamble = Preamble("", (), Sampling(temperature=0, max_output_tokens=60), output)
    prompt = transcript_of(UserMessage(text="It is snowy in Oslo. What is the weather there?"))

    async def main():
        provider = Provider(endpoint_of("ollama:smol", load_settings()))
        try:
            return await provider.ask(ModelRequest("ollama:smol", preamble, prompt), None, None)
        finally:
            await provider.close()

    assert Forecast.model_validate(json_in(asyncio.run(main()).message.text)).weather == "snowy"

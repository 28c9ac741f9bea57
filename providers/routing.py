"""Sends each request of a run to the model that it names."""

from collections.abc import Mapping

from steadrun.events.request import ModelRequest
from steadrun.events.run import ModelFailed, ModelReplied
from steadrun.providers.model import Model, OnText


class Router:
    """`models` has the keys of `routes_of`, and `fake`."""

    def __init__(self, models: Mapping[str, Model]) -> None:
        self._models = models

    async def ask(
        self, request: ModelRequest, seconds: float | None, on_text: OnText | None
    ) -> ModelReplied | ModelFailed:
        return await self._models[request.model].ask(request, seconds, on_text)

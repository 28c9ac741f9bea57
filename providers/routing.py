"""Sends each request of a run to the model that it names, and then to its fallbacks."""

from collections.abc import Mapping
from dataclasses import replace

from steadrun.events.profile import ModelLimits
from steadrun.events.request import ModelRequest
from steadrun.events.run import Incident, ModelFailed, ModelReplied
from steadrun.providers.model import Model, OnText
from steadrun.providers.vendors import FAKE, PROXY

# A vendor's bad day, or a spent quota. A wrong key, name or request is for the user to see.
_WORTH_A_FALLBACK = ("unavailable", "timeout", "provider-error", "host-failure")


class Router:
    """`models` has the keys of `routes_of`, and `fake`, which costs what the run's `limits` say."""

    def __init__(self, models: Mapping[str, Model], limits: ModelLimits | None = None) -> None:
        self._models = models
        self._limits = limits

    async def ask(
        self, request: ModelRequest, seconds: float | None, on_text: OnText | None
    ) -> ModelReplied | ModelFailed:
        outcome = await self._ask_one(request, seconds, on_text)
        while (
            isinstance(outcome, ModelFailed)
            and outcome.failure.kind in _WORTH_A_FALLBACK
            and request.fallback
            and not outcome.billed
            and (seconds is None or outcome.seconds < seconds)
        ):
            worked, model = outcome.seconds, request.fallback[0]
            detail = f"from {request.model} to {model}: {outcome.failure.message}"
            incidents = (*outcome.incidents, Incident(kind="fallbacks", detail=detail))
            request = replace(request, model=model, fallback=request.fallback[1:])
            later = await self._ask_one(request, seconds and seconds - worked, on_text)
            totals = {"seconds": worked + later.seconds, "incidents": incidents + later.incidents}
            outcome = later.model_copy(update=totals)
        return outcome

    async def _ask_one(
        self, request: ModelRequest, seconds: float | None, on_text: OnText | None
    ) -> ModelReplied | ModelFailed:
        if request.model == FAKE:
            return self._priced(await self._models[FAKE].ask(request, seconds, on_text))
        for_proxy = request.preamble.output or request.model not in self._models
        route = PROXY if for_proxy and PROXY in self._models else request.model
        return await self._models[route].ask(request, seconds, on_text)

    def _priced(self, outcome: ModelReplied | ModelFailed) -> ModelReplied | ModelFailed:
        limits = self._limits
        if isinstance(outcome, ModelFailed) or limits is None:
            return outcome
        if limits.input_usd is None or limits.output_usd is None:
            return outcome
        cost = outcome.tokens.input * limits.input_usd + outcome.tokens.output * limits.output_usd
        return outcome.model_copy(update={"cost_usd": cost})

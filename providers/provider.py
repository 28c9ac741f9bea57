"""A provider: one endpoint's concurrency cap, rate limits, retries, cooldown and breaker."""

import asyncio
import math
import random
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from urllib.parse import urlsplit

from steadrun.events.failures import Failure
from steadrun.events.messages import AssistantMessage
from steadrun.events.request import ModelRequest
from steadrun.events.run import Incident, ModelFailed, ModelReplied
from steadrun.events.scrub import Scrubber
from steadrun.providers.adapters import connect
from steadrun.providers.breaker import Breaker
from steadrun.providers.cards import Card, Facts
from steadrun.providers.endpoints import Endpoint, Terms
from steadrun.providers.guard import guarded, with_enforceable_output
from steadrun.providers.history import without_reasoning
from steadrun.providers.lessons import lesson_in
from steadrun.providers.meter import Meter, estimated_tokens
from steadrun.providers.model import Adapter, OnText, Reply, VendorError
from steadrun.providers.places import Places
from steadrun.providers.registry import entry_of
from steadrun.providers.tokens import token_source
from steadrun.providers.vendors import PROXY, Api

RETRIES = 3
MAX_LESSONS = 8
UNSTREAMED_SECONDS = 600
"""A reply that is not streamed is silent until it is whole."""
COOLDOWN_FACTOR = 1.5
LONGEST_COOLDOWN = 600
LONGEST_COOLDOWN_BEFORE_FALLBACK = 15
MAX_MESSAGE = 550

OUT_OF_TIME = Failure(kind="timeout", message="the model did not answer in the time left.")

_NO_CARD = Card.model_construct()


class _Diverted(VendorError):
    """The call leaves for its fallback, which says nothing new about the server."""


class _Call:
    """One request through all its attempts: what befell it, and how long it has worked."""

    def __init__(
        self, request: ModelRequest, terms: Terms, on_text: OnText | None, seconds: float | None
    ):
        self.asked = self.request = request
        """As it came, and as it is fitted to the card."""
        self.terms, self.on_text = terms, on_text
        self.card, self.renewed = _NO_CARD, False
        self.lessons: list[Facts] = []
        self.has_fallback = bool(request.fallback)
        self._allowed = seconds
        self.incidents: list[Incident] = []
        self.deadline = asyncio.timeout(seconds)
        self._began = time.monotonic()
        self.billed = False
        """An attempt has reached the model, or is on its way there."""

    @property
    def seconds(self) -> float:
        return round(time.monotonic() - self._began, 4)

    @property
    def patience(self) -> float:
        """The longest cooldown that it sits out if it has a fallback, which needs time too."""
        left = math.inf if self._allowed is None else self._allowed - self.seconds
        return min(LONGEST_COOLDOWN_BEFORE_FALLBACK, max(0, left) / 2)

    def drop_reasoning(self) -> bool:
        """Return whether its history had any."""
        before = self.asked.messages
        self.asked = replace(self.asked, messages=without_reasoning(before))
        return self.asked.messages != before

    def jitter(self) -> float:
        return random.uniform(0, self.terms.retry_base)

    def note(self, kind: str, detail: str) -> None:
        self.incidents.append(Incident(kind=kind, detail=detail))

    @contextmanager
    def queued(self) -> Iterator[None]:
        """Stop the call's clock."""
        since, due = time.monotonic(), self.deadline.when()
        self.deadline.reschedule(None)
        yield
        waited = time.monotonic() - since
        self._began += waited
        self.deadline.reschedule(None if due is None else due + waited)


@dataclass(frozen=True)
class ProviderStatus:
    name: str
    host: str
    concurrency: int
    in_flight: int
    queued: int
    """Waiting for a place, a retry or the breaker."""
    cooldown_seconds: float
    breaker: str


class Provider:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._scrub = Scrubber(endpoint.secrets)
        self._tokens = token_source(endpoint, self._scrub)
        self._adapters: dict[Api, Adapter] = {}
        self._adapter(endpoint.api)
        self._places = Places(endpoint.terms.concurrency)
        self._breaker = Breaker()
        self._meter: Meter | None = None
        self._lessons: dict[str, list[Facts]] = {}
        """What the server's refusals have said of each model."""
        self._cool_at = 0.0

    def status(self) -> ProviderStatus:
        return ProviderStatus(
            name=self._endpoint.name,
            host=urlsplit(self._endpoint.base_url).hostname or "",
            concurrency=self._places.cap,
            in_flight=self._places.taken,
            queued=self._places.calls - self._places.taken,
            cooldown_seconds=round(max(0, self._cool_at - time.monotonic()), 1),
            breaker="open" if self._breaker.is_open else "closed",
        )

    async def ask(
        self,
        request: ModelRequest,
        seconds: float | None,
        on_text: OnText | None,
        terms: Terms | None = None,
    ) -> ModelReplied | ModelFailed:
        """Without `terms`, the call has those of the caller who made this provider."""
        call = _Call(request, terms or self._endpoint.terms, on_text, seconds)
        self._fit(call)
        window = None
        try:
            async with call.deadline:
                with self._places.capped_at(call.terms.concurrency):
                    reply = await self._with_retries(call)
        except VendorError as error:
            failure, worked, window = error.failure, call.seconds, error.window
        except TimeoutError:
            failure, worked = OUT_OF_TIME, max(call.seconds, seconds or 0)
        else:
            # Only now, so that a refusal which was misread changes nothing for other callers.
            self._keep_lessons(call)
            tariff, cost = entry_of(request.model, call.terms.overrides).tariff, reply.cost_usd
            return ModelReplied(
                model=request.model,
                message=reply.message,
                finish=reply.finish,
                tokens=reply.tokens,
                cost_usd=tariff.cost(reply.tokens)
                if tariff and (cost is None or call.card.price)
                else cost,
                seconds=call.seconds,
                incidents=tuple(call.incidents),
            )
        return ModelFailed(
            failure=failure,
            billed=call.billed if request.reserved else None,
            window=window,
            seconds=worked,
            incidents=tuple(call.incidents),
        )

    async def close(self) -> None:
        for adapter in self._adapters.values():
            await adapter.close()

    def _adapter(self, api: Api) -> Adapter:
        if api not in self._adapters:
            self._adapters[api] = connect(self._endpoint, api, self._tokens)
        return self._adapters[api]

    def _fit(self, call: _Call) -> None:
        model = call.asked.model
        card = entry_of(model, call.terms.overrides).card
        call.card = card.knowing(*self._lessons.get(model, ()), *call.lessons)
        call.request, changes = guarded(call.asked, call.card)
        if self._endpoint.vendor != PROXY:
            call.request = with_enforceable_output(call.request, call.card)
        for detail in (f"{change} for {model}" for change in changes):
            if Incident(kind="parameter_changes", detail=detail) not in call.incidents:
                call.note("parameter_changes", detail)

    def _mend(self, call: _Call, error: VendorError) -> bool:
        """Change what the server refused, if that can be done. Return whether to ask again."""
        kind, reason = error.failure.kind, error.failure.message
        if kind == "permission-denied" and self._tokens and not call.renewed:
            # A token may be revoked before it expires.
            call.renewed = True
            self._tokens.forget()
            call.note("token_renewals", reason)
        elif (lesson := lesson_in(error, call.card)) and len(call.lessons) < MAX_LESSONS:
            call.lessons.append(lesson)
            call.note("request_refits", reason)
        elif error.stale_reasoning and call.drop_reasoning():
            call.note("reasoning_drops", reason)
        else:
            return False
        self._fit(call)
        if error.billed and call.request.reserved:
            # Under a hard cap, only the kernel may pay for another attempt.
            self._keep_lessons(call)
            return False
        return True

    def _keep_lessons(self, call: _Call) -> None:
        for lesson in call.lessons:
            if lesson not in (known := self._lessons.setdefault(call.asked.model, [])):
                known.append(lesson)

    async def _with_retries(self, call: _Call) -> Reply:
        attempt = 0
        while True:
            backoff = call.terms.retry_base * 2**attempt
            try:
                return await self._attempt(call, backoff)
            except _Diverted:
                raise
            except VendorError as error:
                reason = error.failure.message
                if error.blocked:
                    return Reply(AssistantMessage(text=reason), "refusal", cost_usd=0)
                if self._mend(call, error):
                    continue
                if not error.failure.retryable:
                    raise
                if call.billed and call.request.reserved:
                    # The kernel asks again, if it can pay for another attempt.
                    if self._breaker.call_failed(call.terms.breaker_seconds):
                        call.note("breaker_openings", reason)
                    await asyncio.sleep(0 if call.has_fallback else backoff + call.jitter())
                    raise
                # More silence would use up the time that a fallback needs.
                hopeless = error.failure.kind == "timeout" or self._breaker.is_open
                if attempt == RETRIES or (
                    hopeless and (call.has_fallback or call.request.can_wait)
                ):
                    if self._breaker.call_failed(call.terms.breaker_seconds):
                        call.note("breaker_openings", reason)
                    raise
                self._divert_from_long_cooldown(call, reason)
                call.note("model_retries", reason)
            await asyncio.sleep(backoff + call.jitter())
            attempt += 1

    async def _attempt(self, call: _Call, backoff: float) -> Reply:
        while True:
            self._divert_from_long_cooldown(call, "the model's server asked for a long pause")
            paced = call.request.can_wait and not call.has_fallback
            if self._breaker.is_open and not (call.has_fallback or paced):
                call.note("breaker_waits", "waited for the circuit breaker's probe")
            admission = await self._breaker.admit(patient=not call.has_fallback, paced=paced)
            if admission == "refused":
                refusal = _Diverted if call.has_fallback else VendorError
                raise refusal("unavailable", "the model's server keeps failing (circuit open)")
            try:
                if reply := await self._send_when_allowed(call, backoff, admission == "probe"):
                    return reply
            except VendorError as error:
                verdict = error.failure.retryable and not isinstance(error, _Diverted)
                if admission == "probe" and verdict:
                    self._breaker.probe_failed()
                raise
            finally:
                if admission == "probe":
                    self._breaker.probe_ended()

    async def _send_when_allowed(self, call: _Call, backoff: float, probe: bool) -> Reply | None:
        """Return None if the breaker opened while the call waited for its turn."""
        rates = call.terms.requests_per_minute, call.terms.tokens_per_minute
        if any(rates):
            self._meter = self._meter or Meter()
        estimate = estimated_tokens(call.request) if self._meter else 0
        with call.queued():
            await self._places.take(call.asked.tenant)
        try:
            # Checked with the slot in hand, so that nothing comes between the checks and the send.
            await self._wait_for_limits(call, estimate)
            if self._breaker.is_open and not probe:
                return None
            reply = await self._send(call, backoff, estimate)
        finally:
            self._places.leave()
        if self._breaker.is_open:
            call.note("breaker_closings", "the model's server answers again")
        self._breaker.succeeded()
        return reply

    async def _wait_for_limits(self, call: _Call, tokens: int) -> None:
        while True:
            if self._meter:
                with call.queued():
                    limits = call.terms.requests_per_minute, call.terms.tokens_per_minute
                    if any(limits) and await self._meter.wait_for_room(tokens, *limits):
                        call.note("rate_limit_waits", "waited for the limits per minute")
            if (delay := self._cool_at - time.monotonic()) <= 0:
                return
            self._divert_from_long_cooldown(call, "the model's server asked for a long pause")
            call.note("cooldown_waits", f"waited {delay:.1f} s for the rate limit")
            await asyncio.sleep(delay + call.jitter())

    async def _send(self, call: _Call, backoff: float, estimate: int) -> Reply:
        ticket = self._meter.take(estimate) if self._meter else None
        timeout = max(call.terms.timeout, UNSTREAMED_SECONDS * call.card.refuses("stream"))
        call.billed = True
        try:
            reply = await self._adapter(call.card.api).complete(
                call.request, call.card, call.on_text, timeout
            )
        except VendorError as error:
            call.billed = error.billed
            # Scrubbed first, for a key that is cut in two would no longer be found.
            message = self._scrub.text(error.failure.message)[:MAX_MESSAGE]
            error.failure = Failure(kind=error.failure.kind, message=message)
            if error.pause is not None:
                pause = min(max(error.pause, COOLDOWN_FACTOR * backoff), LONGEST_COOLDOWN)
                self._cool_at = max(self._cool_at, time.monotonic() + pause)
                call.note("cooldowns", f"paused every caller for {pause:.1f} s")
            raise
        if self._meter and ticket:
            self._meter.settle(ticket, reply.tokens.input + reply.tokens.output or estimate)
        return reply

    def _divert_from_long_cooldown(self, call: _Call, reason: str) -> None:
        if call.has_fallback and self._cool_at - time.monotonic() > call.patience:
            raise _Diverted("unavailable", reason)


@dataclass(frozen=True)
class ProviderOnTerms:
    """The `Model` of one caller."""

    provider: Provider
    terms: Terms

    async def ask(
        self, request: ModelRequest, seconds: float | None, on_text: OnText | None
    ) -> ModelReplied | ModelFailed:
        return await self.provider.ask(request, seconds, on_text, self.terms)

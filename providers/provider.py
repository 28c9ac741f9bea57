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
from steadrun.events.request import ModelRequest
from steadrun.events.run import Incident, ModelFailed, ModelReplied
from steadrun.events.scrub import Scrubber
from steadrun.providers.adapters import connect
from steadrun.providers.breaker import Breaker
from steadrun.providers.cards import Card
from steadrun.providers.endpoints import PROXY, Endpoint
from steadrun.providers.guard import guarded, with_enforceable_output, without_reasoning
from steadrun.providers.meter import Meter, estimated_tokens
from steadrun.providers.model import Adapter, OnText, Reply, VendorError
from steadrun.providers.registry import entry_of

RETRIES = 3
COOLDOWN_FACTOR = 1.5
LONGEST_COOLDOWN = 600
LONGEST_COOLDOWN_BEFORE_FALLBACK = 15
MAX_MESSAGE = 550

OUT_OF_TIME = Failure(kind="timeout", message="the model did not answer in the time left.")


class _Diverted(VendorError):
    """The call leaves for its fallback, which says nothing new about the server."""


class _Call:
    """One request through all its attempts: what befell it, and how long it has worked."""

    def __init__(
        self, request: ModelRequest, card: Card, on_text: OnText | None, seconds: float | None
    ):
        self.request, self.card, self.on_text = request, card, on_text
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
        before = self.request.messages
        self.request = replace(self.request, messages=without_reasoning(before))
        return self.request.messages != before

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
    def __init__(self, endpoint: Endpoint, adapter: Adapter | None = None) -> None:
        self._endpoint = endpoint
        self._adapter = adapter or connect(endpoint)
        self._scrub = Scrubber([endpoint.api_key])
        self._slots = asyncio.Semaphore(endpoint.concurrency)
        self._breaker = Breaker(endpoint.breaker_seconds)
        rates = endpoint.requests_per_minute, endpoint.tokens_per_minute
        self._meter = Meter(*rates) if any(rates) else None
        self._cool_at = 0.0
        self._calls = 0

    def status(self) -> ProviderStatus:
        sending = self._endpoint.concurrency - self._slots._value
        return ProviderStatus(
            name=self._endpoint.name,
            host=urlsplit(self._endpoint.base_url).hostname or "",
            concurrency=self._endpoint.concurrency,
            in_flight=sending,
            queued=self._calls - sending,
            cooldown_seconds=round(max(0, self._cool_at - time.monotonic()), 1),
            breaker="open" if self._breaker.is_open else "closed",
        )

    async def ask(
        self, request: ModelRequest, seconds: float | None, on_text: OnText | None
    ) -> ModelReplied | ModelFailed:
        entry = entry_of(request.model, self._endpoint.overrides)
        request, changes = guarded(request, entry.card)
        if self._endpoint.vendor != PROXY:
            request = with_enforceable_output(request, entry.card)
        call = _Call(request, entry.card, on_text, seconds)
        for change in changes:
            call.note("parameter_changes", f"{change} for {request.model}")
        try:
            async with call.deadline:
                self._calls += 1
                try:
                    reply = await self._with_retries(call)
                finally:
                    self._calls -= 1
        except VendorError as error:
            failure, worked = error.failure, call.seconds
        except TimeoutError:
            failure, worked = OUT_OF_TIME, max(call.seconds, seconds or 0)
        else:
            return ModelReplied(
                model=request.model,
                message=reply.message,
                finish=reply.finish,
                tokens=reply.tokens,
                cost_usd=entry.tariff.cost(reply.tokens) if entry.tariff else None,
                seconds=call.seconds,
                incidents=tuple(call.incidents),
            )
        billed = call.billed if request.reserved else None
        return ModelFailed(
            failure=failure, billed=billed, seconds=worked, incidents=tuple(call.incidents)
        )

    async def close(self) -> None:
        await self._adapter.close()

    async def _with_retries(self, call: _Call) -> Reply:
        attempt = 0
        while True:
            backoff = self._endpoint.retry_base * 2**attempt
            try:
                return await self._attempt(call, backoff)
            except _Diverted:
                raise
            except VendorError as error:
                reason = error.failure.message
                if error.stale_reasoning and call.drop_reasoning():
                    call.note("reasoning_drops", reason)
                    continue
                if not error.failure.retryable:
                    raise
                if call.billed and call.request.reserved:
                    # The kernel asks again, if it can pay for another attempt.
                    if self._breaker.call_failed():
                        call.note("breaker_openings", reason)
                    await asyncio.sleep(0 if call.has_fallback else backoff + self._jitter())
                    raise
                # More silence would use up the time that a fallback needs.
                hopeless = error.failure.kind == "timeout" or self._breaker.is_open
                if attempt == RETRIES or (
                    hopeless and (call.has_fallback or call.request.can_wait)
                ):
                    if self._breaker.call_failed():
                        call.note("breaker_openings", reason)
                    raise
                self._divert_from_long_cooldown(call, reason)
                call.note("model_retries", reason)
            await asyncio.sleep(backoff + self._jitter())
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
        estimate = estimated_tokens(call.request) if self._endpoint.tokens_per_minute else 0
        with call.queued():
            await self._slots.acquire()
        try:
            # Checked with the slot in hand, so that nothing comes between the checks and the send.
            await self._wait_for_limits(call, estimate)
            if self._breaker.is_open and not probe:
                return None
            reply = await self._send(call, backoff, estimate)
        finally:
            self._slots.release()
        if self._breaker.is_open:
            call.note("breaker_closings", "the model's server answers again")
        self._breaker.succeeded()
        return reply

    async def _wait_for_limits(self, call: _Call, tokens: int) -> None:
        while True:
            if self._meter:
                with call.queued():
                    if await self._meter.wait_for_room(tokens):
                        call.note("rate_limit_waits", "waited for the limits per minute")
            if (delay := self._cool_at - time.monotonic()) <= 0:
                return
            self._divert_from_long_cooldown(call, "the model's server asked for a long pause")
            call.note("cooldown_waits", f"waited {delay:.1f} s for the rate limit")
            await asyncio.sleep(delay + self._jitter())

    async def _send(self, call: _Call, backoff: float, estimate: int) -> Reply:
        ticket = self._meter.take(estimate) if self._meter else None
        call.billed = True
        try:
            reply = await self._adapter.complete(call.request, call.card, call.on_text)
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

    def _jitter(self) -> float:
        return random.uniform(0, self._endpoint.retry_base)

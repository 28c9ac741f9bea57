"""A provider: one endpoint's concurrency cap, retries, shared cooldown and circuit breaker."""

import asyncio
import random
import time
from collections.abc import Iterator
from contextlib import contextmanager

from steadrun.events.failures import Failure
from steadrun.events.request import ModelRequest
from steadrun.events.run import Incident, ModelFailed, ModelReplied
from steadrun.providers.breaker import Breaker
from steadrun.providers.endpoints import Endpoint
from steadrun.providers.model import Adapter, OnText, Reply, VendorError

RETRIES = 3
COOLDOWN_FACTOR = 1.5
LONGEST_COOLDOWN = 600

OUT_OF_TIME = Failure(kind="timeout", message="the model did not answer in the time left.")


class _Call:
    """One request through all its attempts: what befell it, and how long it has worked."""

    def __init__(self, request: ModelRequest, on_text: OnText | None, seconds: float | None):
        self.request, self.on_text = request, on_text
        self.incidents: list[Incident] = []
        self.deadline = asyncio.timeout(seconds)
        self._began = time.monotonic()

    @property
    def seconds(self) -> float:
        return round(time.monotonic() - self._began, 4)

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


class Provider:
    def __init__(self, endpoint: Endpoint, adapter: Adapter | None = None) -> None:
        self._adapter = adapter or endpoint.connect()
        self._base = endpoint.retry_base
        self._slots = asyncio.Semaphore(endpoint.concurrency)
        self._breaker = Breaker(endpoint.breaker_seconds)
        self._cool_at = 0.0

    async def ask(
        self, request: ModelRequest, seconds: float | None, on_text: OnText | None
    ) -> ModelReplied | ModelFailed:
        call = _Call(request, on_text, seconds)
        try:
            async with call.deadline:
                reply = await self._with_retries(call)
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
                seconds=call.seconds,
                incidents=tuple(call.incidents),
            )
        return ModelFailed(failure=failure, seconds=worked, incidents=tuple(call.incidents))

    async def close(self) -> None:
        await self._adapter.close()

    async def _with_retries(self, call: _Call) -> Reply:
        attempt = 0
        while True:
            backoff = self._base * 2**attempt
            try:
                return await self._attempt(call, backoff)
            except VendorError as error:
                if not error.failure.retryable:
                    raise
                if attempt == RETRIES:
                    if self._breaker.call_failed():
                        call.note("breaker_openings", error.failure.message)
                    raise
                call.note("model_retries", error.failure.message)
            await asyncio.sleep(backoff + self._jitter())
            attempt += 1

    async def _attempt(self, call: _Call, backoff: float) -> Reply:
        while True:
            if self._breaker.is_open:
                call.note("breaker_waits", "waited for the circuit breaker's probe")
            admission = await self._breaker.admit()
            if admission == "refused":
                raise VendorError("unavailable", "the model's server keeps failing (circuit open)")
            try:
                if reply := await self._send_when_allowed(call, backoff, admission == "probe"):
                    return reply
            except VendorError as error:
                if admission == "probe" and error.failure.retryable:
                    self._breaker.probe_failed()
                raise
            finally:
                if admission == "probe":
                    self._breaker.probe_ended()

    async def _send_when_allowed(self, call: _Call, backoff: float, probe: bool) -> Reply | None:
        """Return None if the breaker opened while the call waited for its turn."""
        with call.queued():
            await self._slots.acquire()
        try:
            # Checked with the slot in hand, so that nothing comes between the check and the send.
            while (delay := self._cool_at - time.monotonic()) > 0:
                call.note("cooldown_waits", f"waited {delay:.1f} s for the rate limit")
                await asyncio.sleep(delay + self._jitter())
            if self._breaker.is_open and not probe:
                return None
            reply = await self._adapter.complete(call.request, call.on_text)
        except VendorError as error:
            if error.pause is not None:
                pause = min(max(error.pause, COOLDOWN_FACTOR * backoff), LONGEST_COOLDOWN)
                self._cool_at = max(self._cool_at, time.monotonic() + pause)
            raise
        finally:
            self._slots.release()
        self._breaker.succeeded()
        return reply

    def _jitter(self) -> float:
        return random.uniform(0, self._base)

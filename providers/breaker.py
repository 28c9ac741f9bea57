"""The circuit breaker: after repeated failures, one probe speaks for every waiting call."""

import asyncio
import time
from contextlib import suppress
from typing import Literal

FAILURES_TO_OPEN = 5
LONGEST_OPEN = 10
"""In multiples of the first wait."""

Admission = Literal["closed", "probe", "refused"]


class Breaker:
    def __init__(self) -> None:
        self._first_wait = self._wait = 0.0
        self._failures = 0
        self._failed_probes = 0
        self._probe_at: float | None = None
        self._probing = False
        self._changed = asyncio.Event()

    @property
    def is_open(self) -> bool:
        return self._probe_at is not None

    async def admit(self, patient: bool = True, paced: bool = False) -> Admission:
        """Wait until this call may go, as the probe if need be, or until another's probe fails.

        A call that is not patient has a fallback, and is refused where another would wait.
        A `paced` call has waited outside, so it may probe at once, unless another is probing.
        """
        failed_probes = self._failed_probes
        while self._probe_at is not None:
            if self._failed_probes != failed_probes:
                return "refused"
            delay = self._probe_at - time.monotonic()
            if (delay <= 0 or paced) and not self._probing:
                self._probing = True
                return "probe"
            if paced or not patient:
                return "refused"
            with suppress(TimeoutError):
                async with asyncio.timeout(None if self._probing else delay):
                    await self._changed.wait()
        return "closed"

    def succeeded(self) -> None:
        was_open = self.is_open
        self._failures, self._probe_at = 0, None
        if was_open:
            self._announce()

    def call_failed(self, first_wait: float) -> bool:
        """Count a call that used all its attempts. Return whether that opened the breaker."""
        self._failures += 1
        if self.is_open or self._failures < FAILURES_TO_OPEN:
            return False
        self._first_wait = self._wait = first_wait
        self._probe_at = time.monotonic() + self._wait
        return True

    def probe_failed(self) -> None:
        self._failed_probes += 1
        self._wait = min(2 * self._wait, LONGEST_OPEN * self._first_wait)
        self._probe_at = time.monotonic() + self._wait

    def probe_ended(self) -> None:
        """With no verdict, as after a cancel, the next waiting call becomes the probe."""
        self._probing = False
        self._announce()

    def _announce(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()

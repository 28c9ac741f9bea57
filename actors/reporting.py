"""A tool's progress on its way into the log, which a busy loop must not flood."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress

from pydantic import JsonValue

from steadrun.events.run import ToolProgressed

EVERY_ONE = 100
"""After so many reports of one call, only the latest of each stretch is kept."""
STRETCH_SECONDS = 1


class Reporter:
    def __init__(self, call: str, record: Callable[[ToolProgressed], None]) -> None:
        self._call, self._record = call, record
        self._loop, self._lock = asyncio.get_running_loop(), threading.Lock()
        self._count, self._closed = 0, False
        self._unrecorded: list[JsonValue] = []

    def report(self, progress: JsonValue) -> None:
        """From any thread."""
        with self._lock, suppress(RuntimeError):  # A tool may outlive its actor's loop.
            self._count += 1
            is_sparse = self._count > EVERY_ONE
            if not self._unrecorded or self._count == EVERY_ONE + 1:
                delay = STRETCH_SECONDS * is_sparse
                self._loop.call_soon_threadsafe(self._loop.call_later, delay, self._flush)
            if self._count > EVERY_ONE + 1 and self._unrecorded:
                self._unrecorded.pop()
            self._unrecorded.append(progress)

    def close(self) -> None:
        self._flush()
        self._closed = True

    def _flush(self) -> None:
        with self._lock:
            reports, self._unrecorded = self._unrecorded, []
        for progress in () if self._closed else reports:
            self._record(ToolProgressed(call=self._call, progress=progress))

"""Running a program to its end or its deadline, in bounded memory, leaving nothing behind."""

import os
import selectors
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import psutil

KEPT_BYTES = 256_000
"""Of each end of the output."""
POLL_SECONDS = 0.05
DRAIN_SECONDS = 0.2
LONGEST_SECRET = 4096


@dataclass(frozen=True)
class Finished:
    ending: int | Literal["timeout", "cancelled"]
    output: str
    size: int
    seconds: float


class _Ends:
    def __init__(self) -> None:
        self._head, self._tail = bytearray(), bytearray()
        self.size = 0

    def add(self, chunk: bytes) -> None:
        room = KEPT_BYTES - len(self._head)
        self._head += chunk[:room]
        self._tail += chunk[room:]
        del self._tail[:-KEPT_BYTES]
        self.size += len(chunk)

    def text(self, scrub: Callable[[str], str]) -> str:
        if not (lost := self.size - len(self._head) - len(self._tail)):
            return (self._head + self._tail).decode(errors="replace")
        head, tail = (scrub(end.decode(errors="replace")) for end in (self._head, self._tail))
        # Half a secret is not recognised, so what lies next to the gap goes too.
        gap = f"[about {lost + 2 * LONGEST_SECRET:,} bytes were not kept]"
        return f"{head[:-LONGEST_SECRET]}\n{gap}\n{tail[LONGEST_SECRET:]}"


def run(
    argv: list[str],
    cwd: Path,
    variables: Mapping[str, str],
    seconds: float,
    stop: threading.Event,
    scrub: Callable[[str], str] = str,
) -> Finished:
    began, output = time.monotonic(), _Ends()
    ending: Literal["timeout", "cancelled"] | None = None
    with (
        subprocess.Popen(
            argv,
            cwd=cwd,
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        ) as process,
        selectors.DefaultSelector() as selector,
    ):
        assert process.stdout is not None
        pipe = selector.register(process.stdout, selectors.EVENT_READ).fd

        def read() -> bool:
            """Return whether more may come."""
            if not selector.select(POLL_SECONDS):
                return True
            output.add(chunk := os.read(pipe, 1 << 16))
            return bool(chunk)

        try:
            # Until the program ends, not its output, which a child in the background may hold open.
            while process.poll() is None and not ending:
                if stop.is_set() or time.monotonic() - began > seconds:
                    ending = "cancelled" if stop.is_set() else "timeout"
                elif not read():
                    with suppress(subprocess.TimeoutExpired):
                        process.wait(POLL_SECONDS)
        finally:
            _end_family(process)
        drained_by = time.monotonic() + DRAIN_SECONDS
        while read() and time.monotonic() < drained_by:
            pass
    elapsed = round(time.monotonic() - began, 3)
    return Finished(ending or process.returncode, output.text(scrub), output.size, elapsed)


def _end_family(process: subprocess.Popen[bytes]) -> None:
    descendants = []
    if process.returncode is None:
        # Some may have left the group.
        with suppress(psutil.Error):
            descendants = psutil.Process(process.pid).children(recursive=True)
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    for descendant in descendants:
        with suppress(psutil.Error):
            descendant.kill()

"""An actor's standard streams, its subprocesses' included: no input, and output for the user."""

import codecs
import os
import select
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Literal

from steadrun.actors.messages import Printed

CHUNK = 1 << 16


def end_input() -> None:
    """An actor inherits its input from Ray, where nobody types: a read would wait for ever."""
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)


class Tap:
    """Takes over one of the process's standard streams."""

    def __init__(self, channel: Literal["stdout", "stderr"], post: Callable[[Printed], object]):
        self._channel, self._post = channel, post
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._lock = threading.Lock()
        self._pipe, inlet = os.pipe()
        os.set_blocking(self._pipe, False)
        descriptor = 1 if channel == "stdout" else 2
        os.dup2(inlet, descriptor)
        os.close(inlet)
        self._stream = os.fdopen(descriptor, "w", 1, "utf-8", "replace", closefd=False)
        setattr(sys, channel, self._stream)
        threading.Thread(target=self._listen, name=f"steadrun-{channel}", daemon=True).start()

    def flush(self) -> None:
        """Post all that was printed so far."""
        with suppress(ValueError):  # A tool closed the stream.
            self._stream.flush()
        self._forward()

    def _listen(self) -> None:
        while True:
            select.select([self._pipe], [], [])
            if not self._forward():
                return

    def _forward(self) -> bool:
        with self._lock:
            try:
                data = os.read(self._pipe, CHUNK)
            except BlockingIOError:
                return True
            self._post(Printed(self._channel, self._decoder.decode(data)))
            return bool(data)

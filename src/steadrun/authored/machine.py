"""One fresh instance of the interpreter for each job, under Wasmtime.

No WASI implementation is linked. The instance gets the few functions below, and any other import
is a trap, so it has no way to a file, a socket, a process or the real clock.
"""

import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

import wasmtime
from wasmtime.component import Linker

from steadrun.authored import interpreter

STOP_POLL_SECONDS = 0.02
INTERPRETER_MEGABYTES = 48
"""What it holds before any code runs."""
MAX_RANDOM_BYTES = 1_000_000


class Trapped(Exception):
    pass


class Interrupted(Exception):
    """Its time was up, or it was stopped."""


@dataclass
class Job:
    text: str
    host: Callable[[str, str], str]
    """What this raises ends the instance, and passes through `perform`."""
    now: Callable[[], float]
    chance: random.Random
    seconds: float
    megabytes: int
    stop: threading.Event = field(default_factory=threading.Event)


class _Machine:
    """Serves one job at a time, since an interruption reaches all instances of an engine."""

    def __init__(self) -> None:
        self._engine = interpreter.new_engine()
        self._component = interpreter.load(self._engine)
        self._job: Job
        self._raised: Exception | None = None
        self._linker = self._link()

    def _link(self) -> Linker:
        def wall_clock() -> SimpleNamespace:
            seconds, micros = divmod(round(self._job.now() * 10**6), 10**6)
            return SimpleNamespace(seconds=seconds, nanoseconds=micros * 1000)

        def random_bytes(count: int) -> bytes:
            if count > MAX_RANDOM_BYTES:
                raise Trapped(f"it asked for more than {MAX_RANDOM_BYTES:,} random bytes")
            return self._job.chance.randbytes(count)

        lent: dict[str, dict[str, Callable[..., Any]]] = {
            "wasi:clocks/wall-clock": {"now": wall_clock},
            "wasi:clocks/monotonic-clock": {
                "now": lambda: round(self._job.now() * 10**6) * 1000,
                "resolution": lambda: 10_000,
            },
            "wasi:random/random": {"get-random-bytes": random_bytes},
            "wasi:cli/environment": {"get-environment": list, "get-arguments": list},
            "wasi:filesystem/preopens": {"get-directories": list},
        }
        linker = Linker(self._engine)
        with linker.root() as root:
            root.add_func("host", self._lend(lambda *asked: self._job.host(*asked)))
            for name in self._component.type.imports(self._engine):
                if functions := lent.get(name.partition("@")[0]):
                    with root.add_instance(name) as instance:
                        for function_name, function in functions.items():
                            instance.add_func(function_name, self._lend(function))
        linker.allow_shadowing = True
        linker.define_unknown_imports_as_traps(self._component)
        return linker

    def _lend(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def lent(_: object, *arguments: object) -> Any:
            try:
                return function(*arguments)
            except Exception as error:
                # Wasmtime would keep any other exception in a variable that all threads share.
                self._raised = error
                raise wasmtime.WasmtimeError("the host ended it") from None

        return lent

    def perform(self, job: Job) -> str:
        self._job, self._raised = job, None
        with wasmtime.Store(self._engine) as store:
            store.set_limits(memory_size=(INTERPRETER_MEGABYTES + job.megabytes) * 2**20)
            store.set_epoch_deadline(1)
            run = self._linker.instantiate(store, self._component).get_func(store, "run")
            assert run is not None
            with self._watched(job) as interrupted:
                try:
                    return str(run(store, job.text))
                except wasmtime.WasmtimeError as error:
                    trap = Interrupted() if interrupted.is_set() else Trapped(str(error))
                    raise self._raised or trap from None
                finally:
                    del self._job

    @contextmanager
    def _watched(self, job: Job) -> Iterator[threading.Event]:
        finished, interrupted = threading.Event(), threading.Event()
        deadline = time.monotonic() + job.seconds

        def watch() -> None:
            while not finished.wait(STOP_POLL_SECONDS):
                if job.stop.is_set() or time.monotonic() > deadline:
                    interrupted.set()
                    self._engine.increment_epoch()

        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        try:
            yield interrupted
        finally:
            finished.set()
            watcher.join()


_idle: list[_Machine] = []
_lock = threading.Lock()


def perform(job: Job) -> str:
    with _lock:  # Wasmtime's table of host functions is not safe for threads.
        machine = _idle.pop() if _idle else _Machine()
    try:
        return machine.perform(job)
    finally:
        _idle.append(machine)

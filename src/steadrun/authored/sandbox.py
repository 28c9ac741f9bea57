"""Running a tool's code in a Monty worker: a process of its own, with no access to the host."""

import json
import os
import signal
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import pydantic_monty as monty

from steadrun.authored.prelude import PRELUDE
from steadrun.events.failures import FailureKind
from steadrun.settings import load_settings
from steadrun.tools.results import ToolError

MAX_HOST_CALLS = 100_000
STOP_POLL_SECONDS = 0.02
CODE_FRAME = "<python-input-1>"
"""Monty's name for the second text that it is fed."""

_NO_ENVIRONMENT = 'tool code has no access to the environment: use secret("NAME")'
_NO_FILES = "tool code has no access to files of its own: use read_file() or write_file()"


@dataclass(frozen=True)
class Surroundings:
    """All that the code can observe. The same surroundings make it take the same path."""

    clock: datetime
    seed: str
    host: Callable[[str, str], str | Exception]
    """Answers the prelude. An exception that it returns is raised in the code."""
    printed: Callable[[str], None]


def check_syntax(code: str) -> None:
    """Refuse what is Python, but not in the part of it that Monty runs."""
    with monty.Monty(max_processes=1) as pool, pool.checkout() as session:
        try:
            session.feed_start(f"_pause()\n{code}")  # It is parsed whole, and stops at line 1.
        except (monty.MontySyntaxError, monty.MontyRuntimeError) as error:
            line = max((frame.line - 1 for frame in error.traceback()), default=1)
            raise ToolError(f"code, line {line}: {error.display('msg')}") from None


def execute(
    code: str, arguments: Mapping[str, Any], around: Surroundings, stop: threading.Event
) -> str:
    """Return what `run` returns, as JSON. Whatever `around.host` raises passes through."""
    settings = load_settings()
    seconds, megabytes = settings.tool_seconds, settings.tool_memory_mb
    limits = monty.ResourceLimits(
        max_feed_duration_secs=seconds, max_memory=megabytes * 2**20, max_suspensions=MAX_HOST_CALLS
    )
    policy = monty.OSPolicy(datetime=around.clock, sleep="zero", random_start={"seed": around.seed})
    invocation = f"_json.dumps(run(**_json.loads({json.dumps(arguments)!r})))"
    try:
        with (
            monty.Monty(max_processes=1) as pool,
            pool.checkout(limits=limits, os_policy=policy) as session,
            _killed_on(stop, session.worker_pid),
        ):
            *_, returned = [_feed(session, text, around) for text in (PRELUDE, code, invocation)]
            return str(returned)
    except monty.MontyError as error:
        if stop.is_set():
            raise ToolError("the tool was stopped before it finished.", "cancelled") from None
        raise _explained(error, seconds, megabytes) from None


def _feed(session: monty.MontySession, text: str, around: Surroundings) -> object:
    step = session.feed_start(text, print_callback=lambda _, said: around.printed(said))
    while not isinstance(step, monty.MontyComplete):
        if not isinstance(step, monty.FunctionSnapshot):
            step = step.resume_auto()  # A name that is not defined.
        elif isinstance(answer := _answer(step, around), Exception):
            step = step.resume({"exception": answer})
        else:
            step = step.resume({"return_value": answer})
    return step.output


def _answer(asked: monty.FunctionSnapshot, around: Surroundings) -> str | Exception:
    name = str(asked.function_name)
    match asked.is_os_function, name, asked.args:
        case False, "_host", (str() as kind, str() as payload):
            return around.host(kind, payload)
        case False, _, _:
            return NameError(f"name {name!r} is not defined")
        case True, "import", (module, *_):
            return ModuleNotFoundError(
                f"the sandbox has no module {module!r}; the network is reached only with fetch()"
            )
        case True, "os.environ" | "os.getenv", _:
            return PermissionError(_NO_ENVIRONMENT)
    is_file = name == "open" or name.startswith("Path.")
    return PermissionError(_NO_FILES if is_file else f"tool code may not use {name}")


def _explained(error: monty.MontyError, seconds: float, megabytes: int) -> ToolError:
    cause = error.exception()
    timed_out = isinstance(error, monty.MontyCrashedError) and error.timed_out
    if timed_out or (isinstance(cause, TimeoutError) and "limit" in str(cause)):
        return ToolError(f"its code ran past the time limit of {seconds:g} s.", "timeout")
    if isinstance(cause, MemoryError):
        return ToolError(
            f"its code went past the memory limit of {megabytes} MB.", "internal-error"
        )
    if not isinstance(error, monty.MontyRuntimeError):
        return ToolError(f"its sandbox failed: {error}", "internal-error")
    lines = [frame.line for frame in error.traceback() if frame.filename == CODE_FRAME]
    place = f"line {lines[-1]}: " if lines else ""
    kind: FailureKind = (
        "permission-denied" if isinstance(cause, PermissionError) else "internal-error"
    )
    return ToolError(place + error.display("type-msg"), kind)


@contextmanager
def _killed_on(stop: threading.Event, worker: int | None) -> Iterator[None]:
    """A worker that is busy hears nothing, so the stop signal ends its process."""
    finished = threading.Event()

    def watch() -> None:
        while not finished.wait(STOP_POLL_SECONDS):
            if stop.is_set() and worker is not None:
                with suppress(ProcessLookupError):
                    return os.kill(worker, signal.SIGKILL)
        return None

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        finished.set()
        watcher.join()

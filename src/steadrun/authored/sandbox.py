"""Running a tool's code in CPython under WebAssembly, and saying what went wrong."""

import base64
import json
import random
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from importlib.resources import files
from typing import Any

from steadrun.events.failures import FailureKind
from steadrun.settings import load_settings
from steadrun.tools.results import ToolError

MAX_SLEEP_SECONDS = 3600
CHECK_SECONDS, CHECK_MEGABYTES = 30, 256


@dataclass
class Surroundings:
    """All that the code can observe. The same surroundings make it take the same path."""

    clock: datetime
    seed: str
    host: Callable[[str, str], object]
    """Answers the prelude. An exception that it returns is raised in the code."""
    printed: Callable[[str], None]
    slept: float = 0
    """Only sleeping moves the code's clock."""


def check(code: str) -> None:
    """Refuse code that needs what the sandbox lacks. None of it runs."""
    around = Surroundings(datetime.min, "", lambda *_: None, lambda _: None)
    found = _perform({"code": code}, around, CHECK_SECONDS, CHECK_MEGABYTES, threading.Event())
    if fault := json.loads(found):
        raise ToolError(f"code, line {fault[0]}: {fault[1]}")


def execute(
    code: str, arguments: Mapping[str, Any], around: Surroundings, stop: threading.Event
) -> str:
    """Return what `run` returns, as JSON. Whatever `around.host` raises passes through."""
    settings = load_settings()
    asked = {"code": code, "arguments": dict(arguments), "seed": around.seed}
    return _perform(asked, around, settings.tool_seconds, settings.tool_memory_mb, stop)


def _perform(
    asked: object, around: Surroundings, seconds: float, megabytes: int, stop: threading.Event
) -> str:
    from steadrun.authored import interpreter, machine  # Wasmtime is slow to import.

    job = machine.Job(
        json.dumps(asked),
        host=lambda kind, payload: _answer(kind, payload, around),
        now=lambda: around.clock.timestamp() + around.slept,
        chance=random.Random(f"bytes {around.seed}"),
        seconds=seconds,
        megabytes=megabytes,
        stop=stop,
    )
    try:
        text = machine.perform(job)
    except interpreter.NotBuilt as error:
        raise ToolError(f"the sandbox could not be built: {error}", "unavailable") from None
    except machine.Interrupted:
        if stop.is_set():
            raise ToolError("the tool was stopped before it finished.", "cancelled") from None
        raise ToolError(f"its code ran past the time limit of {seconds:g} s.", "timeout") from None
    except machine.Trapped as trap:
        raise _trapped(str(trap), megabytes) from None
    if text.startswith("!"):
        raise _failed(json.loads(text[1:]), megabytes)
    return text


def _answer(kind: str, payload: str, around: Surroundings) -> str:
    answer: object = None
    match kind:
        case "print":
            around.printed(str(json.loads(payload)))
        case "sleep":
            if not 0 <= (seconds := float(payload)) <= MAX_SLEEP_SECONDS:
                raise ToolError(f"a sleep is over the limit of {MAX_SLEEP_SECONDS:,} seconds.")
            around.slept += seconds
        case "zones":
            answer = sorted(_zones())
        case "zone":
            if (key := str(json.loads(payload))) in _zones():
                answer = base64.b64encode(
                    (files("tzdata") / "zoneinfo" / key).read_bytes()
                ).decode()
        case _:
            answer = around.host(kind, payload)
    if isinstance(answer, Exception):
        return json.dumps({"error": str(answer), "denied": isinstance(answer, PermissionError)})
    return json.dumps({"value": answer})


@cache
def _zones() -> frozenset[str]:
    return frozenset((files("tzdata") / "zones").read_text("utf-8").split())


def _failed(failure: Mapping[str, Any], megabytes: int) -> ToolError:
    if failure["out_of_memory"]:
        return _out_of_memory(megabytes)
    place = f"line {failure['line']}: " if failure["line"] else ""
    kind: FailureKind = "permission-denied" if failure["denied"] else "internal-error"
    return ToolError(place + str(failure["text"]), kind)


def _trapped(trap: str, megabytes: int) -> ToolError:
    cause = trap.strip().splitlines()[-1].strip()
    if "stack exhausted" in cause:
        return ToolError("RecursionError: its calls or its data nest too deeply.", "internal-error")
    if "unknown import" in cause:
        return ToolError(f"it used what the sandbox lacks ({cause}).", "permission-denied")
    if "alloc" in trap or "MemoryError" in trap:
        return _out_of_memory(megabytes)
    return ToolError(f"its sandbox failed: {cause}", "internal-error")


def _out_of_memory(megabytes: int) -> ToolError:
    return ToolError(f"its code went past the memory limit of {megabytes} MB.", "internal-error")

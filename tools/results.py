"""What a tool returned or raised, as the text that the model sees."""

import json
from dataclasses import dataclass, field
from typing import Any

from pydantic import JsonValue
from pydantic_core import to_jsonable_python

from steadrun.errors import SteadrunError, explain
from steadrun.events.authored import Chains
from steadrun.events.failures import FailureKind
from steadrun.events.profile import ToolSpec

MAX_RESULT_CHARACTERS = 16_000_000
MAX_ERROR_CHARACTERS = 4000


@dataclass(frozen=True, slots=True)
class ToolOutput:
    text: str
    failure: FailureKind | None = None
    full: str | None = None
    """All of the output, if `text` is less."""
    facts: dict[str, JsonValue] = field(default_factory=dict)
    """Recorded beside the result, and not shown to the model."""
    subtasks: Chains = ()
    tools: tuple[ToolSpec, ...] = ()


class ToolError(SteadrunError):
    """A built-in tool turns a call down. The model sees the message as it is."""

    def __init__(self, message: str, kind: FailureKind = "invalid-input") -> None:
        super().__init__(message)
        self.kind = kind


def returned(value: Any) -> ToolOutput:
    """Text stays as it is, and all else becomes strict JSON."""
    if isinstance(value, ToolOutput):
        return value
    try:
        text = str.__str__(value) if isinstance(value, str) else _strict_json(value)
    except (ValueError, TypeError, RecursionError) as error:
        return _unusable(f"cannot be written as JSON ({explain(error)[:200]})")
    if len(text) > MAX_RESULT_CHARACTERS:
        return _unusable(f"is over the limit of {MAX_RESULT_CHARACTERS:,} characters")
    return ToolOutput(text)


def raised(error: BaseException) -> ToolOutput:
    kind: FailureKind = "internal-error"
    if isinstance(error, ToolError):
        kind = error.kind
    elif isinstance(error, (ConnectionError, TimeoutError)):
        kind = "unavailable"
    return ToolOutput(explain(error)[:MAX_ERROR_CHARACTERS], kind)


def _strict_json(value: Any) -> str:
    return json.dumps(_plain(value), ensure_ascii=False, allow_nan=False)


def _plain(value: Any) -> Any:
    if isinstance(value, (list, tuple)):
        return [_plain(item) for item in value]
    if not isinstance(value, dict):
        return to_jsonable_python(value)
    # Text keys bypass pydantic, which refuses one that holds a lone surrogate.
    keys = (
        key if isinstance(key, str) else next(iter(to_jsonable_python({key: 0}))) for key in value
    )
    return dict(zip(keys, map(_plain, value.values()), strict=True))


def _unusable(problem: str) -> ToolOutput:
    # The model must not take this for a reason to repeat a write.
    return ToolOutput(f"the tool ran to its end, but its result {problem}.", "internal-error")

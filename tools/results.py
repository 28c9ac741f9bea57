"""What a tool returned or raised, as the text that the model sees."""

import json
from dataclasses import dataclass
from typing import Any

from pydantic_core import to_jsonable_python

from steadrun.errors import explain
from steadrun.events.failures import FailureKind

MAX_RESULT_CHARACTERS = 16_000_000
MAX_ERROR_CHARACTERS = 4000


@dataclass(frozen=True, slots=True)
class ToolOutput:
    text: str
    failure: FailureKind | None = None


def returned(value: Any) -> ToolOutput:
    """Text stays as it is, and all else becomes strict JSON."""
    try:
        text = str.__str__(value) if isinstance(value, str) else _strict_json(value)
    except (ValueError, TypeError, RecursionError) as error:
        return _unusable(f"cannot be written as JSON ({explain(error)[:200]})")
    if len(text) > MAX_RESULT_CHARACTERS:
        return _unusable(f"is over the limit of {MAX_RESULT_CHARACTERS:,} characters")
    return ToolOutput(text)


def raised(error: BaseException) -> ToolOutput:
    return ToolOutput(explain(error)[:MAX_ERROR_CHARACTERS], "internal-error")


def _strict_json(value: Any) -> str:
    return json.dumps(to_jsonable_python(value), ensure_ascii=False, allow_nan=False)


def _unusable(problem: str) -> ToolOutput:
    # The model must not take this for a reason to repeat a write.
    return ToolOutput(f"the tool ran to its end, but its result {problem}.", "internal-error")

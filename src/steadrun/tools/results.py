"""What a tool returned or raised, as the text that the model sees."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import NoneType
from typing import Any, Literal

from pydantic import JsonValue
from pydantic_core import to_jsonable_python

from steadrun.doubt import outcome_is_unknown
from steadrun.errors import InDoubt, SteadrunError, explain
from steadrun.events.authored import Chains
from steadrun.events.failures import FailureKind
from steadrun.events.profile import ToolSpec
from steadrun.events.scrub import Scrubber
from steadrun.settings import secrets_in_reach

MAX_RESULT_CHARACTERS = 16_000_000
MAX_ERROR_CHARACTERS = 4000
LONGEST_UTF8_CHARACTER = 4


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
    doubt: Literal["inferred", "declared"] | None = None
    """It may have taken effect: by the look of its failure, or by its own word."""


class ToolError(SteadrunError):
    """A built-in tool turns a call down. The model sees the message as it is."""

    def __init__(self, message: str, kind: FailureKind = "invalid-input") -> None:
        super().__init__(message)
        self.kind = kind


def returned(value: Any, scrub: Scrubber) -> ToolOutput:
    """Text stays as it is, and all else becomes strict JSON."""
    if isinstance(value, ToolOutput):
        return value
    try:
        return ToolOutput(_text_of(value))
    except (ValueError, TypeError, RecursionError) as error:
        return _unusable(f"cannot be written as JSON ({scrub.text(explain(error))[:200]})")
    except _TooLong:
        return _unusable(f"is over the limit of {MAX_RESULT_CHARACTERS:,} characters")


def raised(error: BaseException, scrub: Scrubber) -> ToolOutput:
    scrub.learn(secrets_in_reach())  # The tool may have loaded some itself.
    text = scrub.text(explain(error))[:MAX_ERROR_CHARACTERS]
    if isinstance(error, InDoubt):
        return ToolOutput(text or "the tool could not tell.", "unavailable", doubt="declared")
    if isinstance(error, ToolError):
        return ToolOutput(text, error.kind)
    if outcome_is_unknown(error):
        return ToolOutput(text, "unavailable", doubt="inferred")
    is_passing = isinstance(error, (ConnectionError, TimeoutError))
    return ToolOutput(text, "unavailable" if is_passing else "internal-error")


class _TooLong(Exception):
    pass


class _Copier:
    """Makes a value plain, and stops once its JSON must be too long.

    An iterator may be endless, and a small value may refer to one large part many times.
    """

    def __init__(self) -> None:
        self._room = MAX_RESULT_CHARACTERS

    def plain(self, value: Any) -> Any:
        if isinstance(value, (int, float, NoneType)):
            self._take(len(str(value)) if type(value) in (int, float) else 1)
            return value
        if isinstance(value, dict):
            return {self._key(key): self._member(item) for key, item in value.items()}
        if isinstance(value, (list, tuple, Iterator)):
            return [self._member(item) for item in value]
        if isinstance(value, (str, bytes, bytearray)):
            self._take(len(value) // (1 if isinstance(value, str) else LONGEST_UTF8_CHARACTER))
            return to_jsonable_python(value)
        return self.plain(to_jsonable_python(value))

    def _member(self, value: Any) -> Any:
        self._take(len(", "))
        return self.plain(value)

    def _key(self, key: Any) -> str:
        # Text keys bypass pydantic, which refuses one that holds a lone surrogate.
        text: str = key if isinstance(key, str) else next(iter(to_jsonable_python({key: 0})))
        self._take(len(text))
        return text

    def _take(self, characters: int) -> None:
        self._room -= characters
        if self._room < 0:
            raise _TooLong


def _text_of(value: Any) -> str:
    if not isinstance(value, str):
        value = json.dumps(_Copier().plain(value), ensure_ascii=False, allow_nan=False)
    if len(value) > MAX_RESULT_CHARACTERS:
        raise _TooLong
    return str.__str__(value)


def _unusable(problem: str) -> ToolOutput:
    # The model must not take this for a reason to repeat a write.
    return ToolOutput(f"the tool ran to its end, but its result {problem}.", "internal-error")

"""A finished call's result as data, for a caller that is code and not a model."""

from pydantic import JsonValue
from pydantic_core import from_json

from steadrun.events.failures import Failure, FailureKind
from steadrun.projections.calls import Call

IS_TEXT = "is_text"
"""A fact of a result: it is text, even if it reads as JSON."""


def text_of(call: Call) -> str:
    if call.returned:
        return call.returned.full or call.returned.output
    assert call.result is not None
    text = call.result.text.removeprefix(call.notice)
    return text.removeprefix("Error: ") if call.result.is_error else text


def value_of(call: Call) -> JsonValue:
    text = text_of(call)
    return text if call.returned and call.returned.facts.get(IS_TEXT) else json_or(text, text)


def json_or(text: str, otherwise: JsonValue) -> JsonValue:
    try:
        value: JsonValue = from_json(text, allow_inf_nan=False)
    except ValueError:
        return otherwise
    return value


def failure_of(call: Call) -> Failure | None:
    if not (call.result and call.result.is_error):
        return None
    unrun: FailureKind = "permission-denied" if call.denied else "invalid-input"
    return Failure(kind=(call.returned and call.returned.failure) or unrun, message=text_of(call))

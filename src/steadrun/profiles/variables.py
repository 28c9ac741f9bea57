"""A run's variables: JSON in the log, and an agent's own type in its code."""

from collections.abc import Mapping
from typing import Any

from pydantic import JsonValue, PydanticUserError

from steadrun.errors import SetupError, explain
from steadrun.values import adapter_of, as_hinted, storable

MAX_BYTES = 64_000

Variables = dict[str, JsonValue]


def check_type(kind: Any) -> None:
    try:
        is_record = adapter_of(kind).json_schema().get("type", "object") == "object"
    except PydanticUserError:
        is_record = False
    if not is_record:
        raise SetupError("variables must be a pydantic model, a dataclass or a TypedDict of JSON")


def as_data(given: object) -> Variables:
    data = storable({} if given is None else given, "the variables", MAX_BYTES)
    if not isinstance(data, dict):
        raise SetupError("the variables must be an object with named fields")
    return data


def as_declared(data: Mapping[str, JsonValue], kind: Any) -> Any:
    """Return a new object each time, so that no call sees what another did to it."""
    try:
        return as_hinted(dict(data), dict[str, Any] if kind is None else kind)
    except Exception as error:  # Users' validators may raise anything.
        raise SetupError(f"the variables do not fit: {explain(error)}") from None

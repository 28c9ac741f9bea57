"""Python's values into the log and out of it. Code sees only what has been through the log."""

import json
from collections.abc import Callable, Mapping, Set
from contextlib import suppress
from dataclasses import fields, is_dataclass
from functools import lru_cache
from typing import Any, get_type_hints

from pydantic import BaseModel, JsonValue, PydanticUserError, SecretBytes, SecretStr, TypeAdapter
from pydantic_core import from_json, to_json

from steadrun.errors import SetupError, explain


def storable(value: object, what: str, most_bytes: int) -> JsonValue:
    try:
        text = to_json(_in_order(value), inf_nan_mode="constants", by_alias=True)
        if len(text) > most_bytes:
            raise ValueError(f"it is over the limit of {most_bytes:,} bytes")
        data: JsonValue = from_json(text, allow_inf_nan=False)
    except (ValueError, TypeError, RecursionError) as error:
        raise SetupError(f"{what} cannot be stored as JSON: {explain(error)}") from None
    return data


def _in_order(value: Any) -> Any:
    """A set has another order in each process, and its step would then never replay."""
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, SecretStr | SecretBytes):
        raise ValueError("a secret never enters the log: give it to tools through `resources`")
    if isinstance(value, Set):
        return sorted(map(_in_order, value), key=to_json)
    if isinstance(value, Mapping):
        return {key: _in_order(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_in_order(item) for item in value]
    if isinstance(value, BaseModel):
        return _in_order(value.model_dump(by_alias=True, round_trip=True))
    if is_dataclass(value) and not isinstance(value, type):
        return {field.name: _in_order(getattr(value, field.name)) for field in fields(value)}
    return value


def as_hinted(data: JsonValue, hint: Any) -> Any:
    """Raise ValueError if it does not fit."""
    return data if hint is Any else adapter_of(hint).validate_json(json.dumps(data))


def as_returned(data: JsonValue, function: Callable[..., Any]) -> Any:
    """What does not fit its function's hint stays plain data: the step has taken effect anyway."""
    with suppress(ValueError, TypeError, PydanticUserError):
        return as_hinted(data, result_hint(function))
    return data


def result_hint(function: Callable[..., Any]) -> Any:
    written = getattr(function, "__annotations__", {}).get("return", Any)
    if isinstance(written, str):
        with suppress(Exception):  # Any expression may be written there.
            return get_type_hints(function, include_extras=True)["return"]
        return Any
    return type(None) if written is None else written


def adapter_of(hint: Any) -> TypeAdapter[Any]:
    try:
        return _adapters(hint)
    except TypeError:  # It cannot be hashed.
        return TypeAdapter(hint)


_adapters = lru_cache(maxsize=256)(TypeAdapter[Any])

"""Python's values into the log and out of it. Code sees only what has been through the log."""

import json
from collections.abc import Callable, Iterator, Mapping, Set
from contextlib import suppress
from dataclasses import fields, is_dataclass
from functools import lru_cache
from typing import Any, get_type_hints

from pydantic import (
    AliasChoices,
    BaseModel,
    JsonValue,
    PydanticUserError,
    RootModel,
    SecretBytes,
    SecretStr,
    TypeAdapter,
)
from pydantic_core import from_json, to_json

from steadrun.errors import SetupError, explain

NO_SECRETS = "a secret never enters the log: give it to tools through `resources`"


def storable(value: object, what: str, most_bytes: int) -> JsonValue:
    try:
        text = to_json(plain(value), inf_nan_mode="constants", by_alias=True)
        if len(text) > most_bytes:
            raise ValueError(f"it is over the limit of {most_bytes:,} bytes")
        data: JsonValue = from_json(text, allow_inf_nan=False)
    except (ValueError, TypeError, RecursionError) as error:
        raise SetupError(f"{what} cannot be stored as JSON: {explain(error)}") from None
    return data


def plain(value: Any) -> Any:
    """Take models apart as they are read back, and put sets in one order. Refuse secrets."""
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, SecretStr | SecretBytes):
        raise ValueError(NO_SECRETS)
    if isinstance(value, Set):
        return sorted(map(plain, value), key=to_json)
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list) or type(value) is tuple:
        return [plain(item) for item in value]
    if isinstance(value, BaseModel):
        return plain(_fields_of(value))
    if is_dataclass(value) and not isinstance(value, type):
        return {field.name: plain(getattr(value, field.name)) for field in fields(value)}
    return value


def _fields_of(model: BaseModel) -> Any:
    """Under the names that validation reads, which need not be those that a dump writes."""
    dumped = model.model_dump(by_alias=False, round_trip=True)
    if isinstance(model, RootModel) or not isinstance(dumped, dict):
        return dumped
    found, declared = {}, type(model).model_fields
    for name, item in dumped.items():
        alias = declared[name].validation_alias if name in declared else None
        alias = alias.choices[0] if isinstance(alias, AliasChoices) else alias
        own = getattr(model, name, item) if isinstance(item, dict | list | tuple) else item
        is_nested = isinstance(own, BaseModel | dict | list | tuple)
        found[alias if isinstance(alias, str) else name] = own if is_nested else item
    return found


def as_hinted(data: JsonValue, hint: Any) -> Any:
    """Raise ValueError if it does not fit."""
    if hint is Any:
        return data
    return _with_sorted_sets(adapter_of(hint).validate_json(json.dumps(data), by_name=True))


class _Sorted:
    """A set of text has another order in each process, and a loop over it would never replay."""

    def __iter__(self) -> Iterator[Any]:
        items: Iterator[Any] = super().__iter__()  # type: ignore[misc]
        return iter(sorted(items, key=lambda item: to_json(plain(item))))


class SortedSet(_Sorted, set[Any]): ...


class SortedFrozenSet(_Sorted, frozenset[Any]): ...


def _with_sorted_sets(value: Any) -> Any:
    if type(value) in (set, frozenset):
        return (SortedSet if type(value) is set else SortedFrozenSet)(value)
    if type(value) in (list, tuple):
        return type(value)(map(_with_sorted_sets, value))
    is_record = isinstance(value, BaseModel) or is_dataclass(value)
    members = (
        value if isinstance(value, dict) else getattr(value, "__dict__", {}) if is_record else {}
    )
    members.update({key: _with_sorted_sets(item) for key, item in members.items()})
    return value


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

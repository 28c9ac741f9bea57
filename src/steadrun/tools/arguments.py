"""Validated arguments as plain data, for policies and people to judge."""

import json
from dataclasses import fields as fields_of
from dataclasses import is_dataclass
from decimal import Decimal
from typing import Any

from pydantic import BaseModel, RootModel
from pydantic_core import from_json, to_json, to_jsonable_python


def exact_of(valid: BaseModel) -> dict[str, Any]:
    fields = type(valid).model_fields
    return {str(fields[name].alias): _plain(value) for name, value in valid}


def _plain(value: Any) -> Any:
    """A model's own serializers could hide or change what it holds, so they are passed by."""
    if isinstance(value, RootModel):
        return _plain(value.root)
    if isinstance(value, BaseModel):
        aliases = {name: field.alias for name, field in type(value).model_fields.items()}
        return {aliases.get(name) or name: _plain(item) for name, item in value}
    if is_dataclass(value) and not isinstance(value, type):
        return {field.name: _plain(getattr(value, field.name)) for field in fields_of(value)}
    if isinstance(value, dict):
        return {next(iter(to_jsonable_python({k: 0}))): _plain(item) for k, item in value.items()}
    if isinstance(value, (list, tuple)):
        return list(map(_plain, value))
    if isinstance(value, (set, frozenset)):
        return sorted(map(_plain, value), key=repr)
    return value if isinstance(value, Decimal) else as_json(value)


def as_json(value: Any) -> Any:
    return from_json(to_json(value, inf_nan_mode="strings", fallback=lambda it: type(it).__name__))


def same_json(one: object, other: object) -> bool:
    """Python's own equality takes `true` for 1."""
    return json.dumps(one, sort_keys=True) == json.dumps(other, sort_keys=True)


def agrees(now: Any, judged: Any) -> bool:
    """A deploy may add or drop a parameter. Those that were judged must keep their values."""
    if isinstance(now, dict) and isinstance(judged, dict):
        return all(agrees(now[name], judged[name]) for name in now.keys() & judged.keys())
    if isinstance(now, list) and isinstance(judged, list):
        return len(now) == len(judged) and all(map(agrees, now, judged))
    return bool(now == judged)

"""Pickling users' code. A class from a script is copied, and must work without that script."""

import copy
import dataclasses
import io
from multiprocessing.reduction import ForkingPickler
from types import FunctionType
from typing import Any, get_type_hints

import cloudpickle
from pydantic import BaseModel

from steadrun.tools.function import FILE_MODULES

# `dataclasses` knows these by identity, so a copy of one would pass for a user's own value.
_MARKERS = {
    id(getattr(dataclasses, name)): name for name in ("MISSING", "KW_ONLY", "_HAS_DEFAULT_FACTORY")
}


def pickled(value: object) -> bytes:
    _Pickler(buffer := io.BytesIO()).dump(value)
    return buffer.getvalue()


def teach_multiprocessing() -> None:
    """A process pool sends a function by its name, which a copy from a script lacks here."""

    def by_value(_: object, value: object) -> object:
        module = (value.__module__ or "") if isinstance(value, (FunctionType, type)) else ""
        is_copy = module == "__main__" or module.startswith(FILE_MODULES)
        return (cloudpickle.loads, (pickled(value),)) if is_copy else NotImplemented

    ForkingPickler.reducer_override = by_value  # type: ignore[method-assign, assignment]


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: object) -> object:
        if marker := _MARKERS.get(id(value)):
            return getattr, (dataclasses, marker)
        if not isinstance(value, type):
            return super().reducer_override(value)
        is_model = issubclass(value, BaseModel)
        if issubclass(value, BaseModel) and value.__pydantic_complete__:
            # A model declared in a function keeps all its locals, for hints that are now resolved.
            value.__pydantic_parent_namespace__ = None
        recipe = super().reducer_override(value)
        if not is_model and recipe is not NotImplemented and len(recipe) > 2:
            attributes, _ = recipe[2]
            attributes.update(_with_resolved_hints(value, attributes))
        return recipe


def _with_resolved_hints(cls: type, attributes: dict[str, Any]) -> dict[str, Any]:
    """A hint written as text names things in the class's module, which stays behind."""
    has_fields = dataclasses.is_dataclass(cls) or issubclass(cls, (dict, tuple))
    try:
        hints = get_type_hints(cls, include_extras=True) if has_fields else {}
    except (NameError, AttributeError, SyntaxError, TypeError):
        return {}  # Then no schema was made of it here, and the actor makes none either.
    resolved: dict[str, Any] = {}
    if own := attributes.get("__annotations__"):
        resolved["__annotations__"] = {name: hints.get(name, hint) for name, hint in own.items()}
    if fields := attributes.get("__dataclass_fields__"):
        resolved["__dataclass_fields__"] = {name: copy.copy(it) for name, it in fields.items()}
        for name, field in resolved["__dataclass_fields__"].items():
            field.type = hints.get(name, field.type)
    return resolved

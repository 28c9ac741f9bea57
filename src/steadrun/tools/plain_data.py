"""What data code returns, as JSON values. Its libraries are known by shape, and not imported."""

import dataclasses
import math
from collections.abc import Callable, Iterable, Mapping, Set
from contextlib import suppress
from enum import Enum
from types import SimpleNamespace
from typing import Any

from pydantic import BaseModel
from pydantic_core import PydanticSerializationError, to_jsonable_python

from steadrun.events.files import File

LONGEST_UTF8_CHARACTER = 4

_MISSING = ("NAType", "NaTType", "MaskedConstant")


class TooLong(Exception):
    pass


class Copier:
    """Makes a value plain, and stops once its JSON must be too long.

    An iterator may be endless, and a small value may refer to one large part many times.
    """

    def __init__(self, room: int, on_file: Callable[[File], str]) -> None:
        self._room, self._on_file = room, on_file

    def plain(self, value: Any) -> Any:
        if isinstance(value, float) and not math.isfinite(value):
            # NaN is how tables say that a cell is empty.
            value = None if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
        if value is None or isinstance(value, (int, float)):
            self._take(len(str(value)) if type(value) in (int, float) else 1)
            return value
        if isinstance(value, str):
            self._take(len(value))
            return value.value if isinstance(value, Enum) else value
        if isinstance(value, (bytes, bytearray, memoryview)):
            self._take(len(value) // LONGEST_UTF8_CHARACTER)
            return _text_in(bytes(value))
        if isinstance(value, Mapping):
            return {self._key(key): self._member(item) for key, item in value.items()}
        if type(value) in (list, tuple):
            return [self._member(item) for item in value]
        if isinstance(value, File):
            return self.plain(self._on_file(value))
        return self.plain(_simpler(value)) if not _is_sequence(value) else self._items(value)

    def _items(self, value: Iterable[Any]) -> list[Any]:
        if isinstance(value, Set):
            with suppress(TypeError):
                value = sorted(value)
        return [self._member(item) for item in value]

    def _member(self, value: Any) -> Any:
        self._take(len(", "))
        return self.plain(value)

    def _key(self, key: Any) -> str:
        parts = map(self.plain, key if isinstance(key, tuple) else (key,))
        # As JSON spells a key that is no text.
        spelt = {None: "null", True: "true", False: "false"}
        return ",".join(
            spelt[it] if it is None or isinstance(it, bool) else str(it) for it in parts
        )

    def _take(self, characters: int) -> None:
        self._room -= characters
        if self._room < 0:
            raise TooLong


def _text_in(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        raise ValueError("it holds bytes that are not text: return those as a File") from None


_SHAPES = ("_asdict", "keys", "tolist", "to_dicts", "to_pylist", "to_list", "subnets")


def _is_sequence(value: Any) -> bool:
    has_a_shape = isinstance(value, (BaseModel, Enum)) or any(hasattr(value, it) for it in _SHAPES)
    return isinstance(value, Iterable) and not (has_a_shape or dataclasses.is_dataclass(value))


def _simpler(value: Any) -> Any:
    """Take one step towards JSON."""
    kind: Any = type(value)
    if kind.__name__ in _MISSING:
        return None
    if isinstance(value, BaseModel):
        return to_jsonable_python(value, inf_nan_mode="constants", fallback=_simpler)
    if dataclasses.is_dataclass(value) and not hasattr(kind, "__pydantic_serializer__"):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, SimpleNamespace):
        return vars(value)
    if kind.__module__.startswith("pandas") and hasattr(value, "index") and hasattr(value, "iloc"):
        return _table(value)
    if getattr(getattr(value, "dtype", None), "kind", "") in ("M", "m") and hasattr(value, "flat"):
        # NumPy gives the finest times as bare numbers.
        return value.astype(f"{value.dtype.kind}8[us]").tolist()
    if names := getattr(getattr(value, "dtype", None), "names", None):
        return list(value) if value.ndim else dict(zip(names, value.tolist(), strict=True))
    # A named tuple or a database's row; NumPy's arrays and numbers; Polars; Arrow.
    for method in ("_asdict", "tolist", "to_dicts", "to_pylist", "to_list", "as_py"):
        if hasattr(kind, method) and type(simpler := getattr(value, method)()) is not kind:
            return simpler
    if hasattr(kind, "keys") and hasattr(kind, "__getitem__"):
        return {name: value[name] for name in value.keys()}  # noqa: SIM118
    with suppress(PydanticSerializationError):
        return to_jsonable_python(value, inf_nan_mode="constants")
    if kind.__str__ is object.__str__ and kind.__repr__ is object.__repr__:
        raise TypeError(f"a {kind.__name__} says nothing of itself")
    return str(value)


def _table(table: Any) -> Any:
    """A pandas frame as its rows, and a series by its labels. Row numbers are left out."""
    index = table.index
    is_numbered = index.names == [None] and index.dtype.kind == "i"
    if table.ndim == 1:
        if type(index).__name__ == "RangeIndex" and is_numbered:
            return table.tolist()
        return table.to_dict() if index.is_unique else [[*pair] for pair in table.items()]
    table = table if is_numbered else table.reset_index(allow_duplicates=True)
    names: list[str] = []
    for column in table.columns:
        name = (
            ",".join(filter(None, map(str, column))) if isinstance(column, tuple) else str(column)
        )
        while name in names:
            name += "_"
        names.append(name)
    return (dict(zip(names, row, strict=True)) for row in table.itertuples(index=False, name=None))

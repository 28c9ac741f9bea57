"""Before Python 3.12, pydantic takes only the `TypedDict` of `typing_extensions`."""

import operator
import sys
from functools import reduce
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin, get_type_hints, is_typeddict

import typing_extensions


def usable(hint: Any, within: tuple[Any, ...] = ()) -> Any:
    """Return the hint with each of the standard library's replaced by its twin."""
    if sys.version_info >= (3, 12) or hint in within:
        return hint
    if is_typeddict(hint):
        return _twin(hint, (*within, hint))
    origin, given = get_origin(hint), get_args(hint)
    changed = tuple(usable(argument, within) for argument in given)
    if all(map(operator.is_, changed, given)):
        return hint
    if origin in (Union, UnionType):
        return reduce(operator.or_, changed)
    return (Annotated if origin is Annotated else origin)[changed if changed[1:] else changed[0]]


def _twin(kind: Any, within: tuple[Any, ...]) -> Any:
    fields = {}
    for name, hint in get_type_hints(kind, include_extras=True).items():
        is_marked = get_origin(hint) in (typing_extensions.Required, typing_extensions.NotRequired)
        is_optional = name in kind.__optional_keys__ and not is_marked
        fields[name] = usable(typing_extensions.NotRequired[hint] if is_optional else hint, within)
    make: Any = typing_extensions.TypedDict
    twin = make(kind.__name__, fields)
    twin.__doc__ = kind.__doc__
    return twin

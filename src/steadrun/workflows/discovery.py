"""The agents that a workflow's code refers to. Their models and code are made ready ahead of it."""

import inspect
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from types import CodeType, FunctionType, MethodType
from typing import Any

from steadrun.profiles.blueprint import Blueprint

MOST_OBJECTS = 20_000
"""Keeps a large table that the code refers to from slowing each start."""

LIBRARIES = ("steadrun", "asyncio", "pydantic", "typing", "builtins", "collections")


def agents_of(function: Callable[..., Any], own: Blueprint | None) -> dict[str, Blueprint]:
    """By the key of their part. The order is the code's, so each process finds the same keys."""
    seen = {id(function), id(own)}
    unread: list[tuple[object, tuple[str, ...]]] = [(function, ())]
    found, names = dict[str, Blueprint](), Counter[str]()
    for holder, attributes in unread:
        if isinstance(holder, FunctionType):
            is_librarys = (holder.__module__ or "").partition(".")[0] in LIBRARIES
            if is_librarys and holder is not function:
                continue
            attributes = tuple(dict.fromkeys(names_in(holder.__code__)))
        for value in _reached_from(holder, attributes):
            if id(value) in seen or isinstance(value, str | int | float | bytes | None):
                continue
            seen.add(id(value))
            if isinstance(value, Blueprint):
                names[value.name] += 1
                twin = f":{names[value.name]}" if names[value.name] > 1 else ""
                found[f"agent:{value.name}{twin}"] = value
            elif len(unread) < MOST_OBJECTS:
                unread.append((value, attributes))
    return found


def names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        yield from names_in(constant) if isinstance(constant, CodeType) else ()


def _reached_from(holder: Any, names: tuple[str, ...]) -> Iterator[object]:
    """Runs none of the user's code: no property, and no `__getattr__`."""
    if isinstance(holder, FunctionType):
        yield from (holder.__globals__[name] for name in names if name in holder.__globals__)
        yield from (*(holder.__defaults__ or ()), *(holder.__kwdefaults__ or {}).values())
        yield from enclosed(holder)
    elif isinstance(holder, MethodType):
        yield from (holder.__func__, holder.__self__)
    elif isinstance(holder, partial):
        yield from (holder.func, *holder.args, *holder.keywords.values())
    elif type(holder) in (dict, list, tuple):
        yield from holder.values() if isinstance(holder, Mapping) else holder
    elif _library_of(holder) not in LIBRARIES:
        for name in names:
            value = inspect.getattr_static(holder, name, None)
            yield getattr(value, "__func__", value) if type(value) is staticmethod else value


def _library_of(holder: object) -> str:
    if inspect.ismodule(holder):
        return holder.__name__.partition(".")[0]
    return str((holder if isinstance(holder, type) else type(holder)).__module__).partition(".")[0]


def enclosed(function: FunctionType) -> Iterator[object]:
    for cell in function.__closure__ or ():
        try:
            yield cell.cell_contents
        except ValueError:  # It is not assigned yet.
            continue

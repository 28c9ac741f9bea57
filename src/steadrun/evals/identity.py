"""A digest of code with the data that it uses, by which an unchanged evaluation is known again."""

import dis
import sys
import sysconfig
from collections.abc import Iterator, Mapping, Set
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import partial
from hashlib import sha256
from pathlib import PurePath
from re import Pattern
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from pydantic import BaseModel

from steadrun.profiles.modules import source_of
from steadrun.workflows.discovery import enclosed, names_in

_PLAIN = str, bytes, int, float, type(None), Decimal, date, time, timedelta, PurePath, Enum
_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_OF_NO_EFFECT = "_declared_in", "hooks", "requests"
MOST_LEVELS = 40


def digest_of_code(*things: object) -> str:
    """It is the same in every process, which a pickle is not."""
    return sha256("\0".join(_words(things, (), set(), 0)).encode(errors="replace")).hexdigest()


def _words(thing: Any, names: tuple[str, ...], seen: set[int], level: int) -> Iterator[str]:
    """`names` are the attributes that the code in hand may read of a module."""
    if isinstance(thing, _PLAIN):
        yield repr(thing)
        return
    is_data = isinstance(thing, Mapping | Set | list | tuple)
    if level > MOST_LEVELS or (not is_data and id(thing) in seen):
        return
    if not (is_data or isinstance(thing, ModuleType)):
        seen.add(id(thing))
    yield getattr(thing, "__qualname__", None) or type(thing).__qualname__
    if isinstance(thing, FunctionType):
        names = tuple(dict.fromkeys(names_in(thing.__code__)))
    for part in _parts_of(thing, names):
        yield from _words(part, () if isinstance(thing, ModuleType) else names, seen, level + 1)


def _parts_of(thing: Any, names: tuple[str, ...]) -> list[Any]:
    match thing:
        case Mapping():
            return [part for pair in thing.items() for part in pair]
        case list() | tuple():
            return list(thing)
        case Set():
            return sorted(digest_of_code(item) for item in thing)
        case Pattern():
            return [thing.pattern, thing.flags]
        case partial():
            return [thing.func, thing.args, thing.keywords]
        case MethodType():
            return [thing.__func__, thing.__self__]
        case BaseModel():
            return [dict(thing)]
        case FunctionType():
            held = [*enclosed(thing), thing.__defaults__, thing.__kwdefaults__]
            used = [thing.__globals__[name] for name in names if name in thing.__globals__]
            return [*_text_of(thing.__code__), *used, *held] if _is_users(thing) else held
        case ModuleType():
            return [vars(thing).get(name) for name in names] if _is_users(thing) else []
        case type():
            methods = [it for it in vars(thing).values() if isinstance(it, FunctionType)]
            return [source_of(thing), *methods] if _is_users(thing) else []
    kind = type(thing)
    is_known = _is_users(kind) or kind.__module__.startswith("steadrun.")
    slots = {name: getattr(thing, name, None) for name in getattr(kind, "__slots__", ())}
    fields = getattr(thing, "__dict__", slots) if is_known else {}
    return [
        kind,
        {name: it for name, it in fields.items() if name not in _OF_NO_EFFECT},
    ]


def _is_users(thing: Any) -> bool:
    name = thing.__name__ if isinstance(thing, ModuleType) else thing.__module__ or ""
    if name.partition(".")[0] in ("steadrun", *sys.stdlib_module_names) and name != "__main__":
        return False
    return not (getattr(sys.modules.get(name), "__file__", None) or "").startswith(_INSTALLED)


def _text_of(code: CodeType) -> Iterator[object]:
    """Its instructions, since a notebook or a prompt has no source to read."""
    for step in dis.get_instructions(code):
        yield step.opname
        yield from _text_of(step.argval) if isinstance(step.argval, CodeType) else [step.argval]

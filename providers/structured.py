"""Finding the JSON in a model's reply."""

import re
from collections.abc import Iterator
from contextlib import suppress

from pydantic import JsonValue
from pydantic_core import from_json

from steadrun.providers.thinking import answer_in

MAX_REPAIRED = 200_000
MAX_CANDIDATES = 100

_FENCE = re.compile(r"^```[\w ]*\r?\n(.*?)^```", re.DOTALL | re.MULTILINE)
_OPENING = re.compile(r"[{\[]")
_TOKEN = re.compile(r""""(?:[^"\\]|\\.)*"?|[{}\[\],]""", re.DOTALL)
_LOOKS_LIKE_JSON = re.compile(r"""\{\s*(["'}/]|\w+\s*:)|\[\s*(["'{\[\]\d-]|true|false|null)""")


def json_in(text: str) -> JsonValue:
    """Raise ValueError, with a message for the model, if the text holds none."""
    try:
        return _strict(text)
    except ValueError as error:
        problem = f"the reply is not JSON ({error})"
    text = answer_in(text)
    for fenced in (text, *_FENCE.findall(text)):
        with suppress(ValueError):
            return _strict(fenced)
    # Prose has brackets too, as in "[1]", but the answer is the longest.
    candidate = max(_bracketed(text), key=len, default="")
    with suppress(ValueError):
        return _strict(candidate)
    if 0 < len(candidate) <= MAX_REPAIRED:
        from json_repair import repair_json

        with suppress(ValueError, RecursionError):
            return _strict(repair_json(candidate, skip_json_loads=True))
    raise ValueError(problem)


def _strict(text: str) -> JsonValue:
    value: JsonValue = from_json(text, allow_inf_nan=False)
    return value


def _bracketed(text: str) -> Iterator[str]:
    position = 0
    for _ in range(MAX_CANDIDATES):
        if not (opening := _OPENING.search(text, position)):
            return
        position = opening.end()
        if _LOOKS_LIKE_JSON.match(text, opening.start()):
            value, position = _value_at(text, opening.start())
            yield value


def _value_at(text: str, start: int) -> tuple[str, int]:
    """Return a bracketed value and where it ends.

    One that is cut off is closed after the last whole item of its outermost open array. Without
    such an item it is no value, for half a string or number would pass as a whole one.
    """
    closers: list[str] = []
    whole = ""
    cut_at = start
    for token in _TOKEN.finditer(text, start):
        mark = token.group()
        if mark in "{[":
            closers.append("}" if mark == "{" else "]")
            continue
        if mark in "}]":
            closers.pop()
            if not closers:
                return text[start : token.end()], token.end()
        elif mark != ",":
            continue
        if closers[-1] == "]" and closers.index("]") == len(closers) - 1:
            cut_at = token.start() if mark == "," else token.end()
            whole = "".join(reversed(closers))
    return text[start:cut_at] + whole, len(text)

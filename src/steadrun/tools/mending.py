"""Arguments as models really send them, made into what they meant.

Only a value that its schema cannot take is changed, so right arguments are never touched.
"""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from pydantic_core import from_json

_TYPES = {
    dict: "object", list: "array", str: "string", bool: "boolean", int: "integer", float: "number",
    type(None): "null",
}  # fmt: skip

Schema = Mapping[str, Any]


def mended(value: Any, schema: Schema) -> Any:
    return _mended(value, list(_choices(schema, schema, ())), schema)


def _mended(value: Any, choices: list[Schema], root: Schema) -> Any:
    if not _takes(choices, value):
        if isinstance(value, str):
            with suppress(ValueError):
                parsed = from_json(value, allow_inf_nan=False)
                value = parsed if _takes(choices, parsed) else value
        elif isinstance(value, (dict, list)) and _takes(choices, ""):
            return json.dumps(value, ensure_ascii=False)
    if isinstance(value, list):
        items = [it for choice in choices for it in _choices(choice.get("items"), root, ())]
        return [_mended(item, items, root) for item in value]
    if not isinstance(value, dict):
        return value
    fields = {}
    for name, given in value.items():
        declared = ((it.get("properties") or {}).get(name) for it in choices)
        wanted = [it for field in declared for it in _choices(field, root, ())]
        item = _mended(given, wanted, root)
        # Models say "nothing" for a parameter that they mean to leave out.
        is_left_out = item in (None, "", "null", "None") and not _takes(wanted, item)
        if not is_left_out or any(name in (it.get("required") or ()) for it in choices):
            fields[name] = item
    return fields


def _choices(schema: Any, root: Schema, followed: tuple[str, ...]) -> Iterator[Schema]:
    """Yield each schema that a value here may have to match."""
    if not isinstance(schema, dict):
        return
    ref = str(schema.get("$ref"))
    others = [it for key in ("anyOf", "oneOf", "allOf") for it in schema.get(key) or ()]
    if ref not in followed and (found := re.fullmatch(r"#/(\$defs|definitions)/([^/]+)", ref)):
        others.append(root.get(found[1], {}).get(found[2], {}))
    if not others or schema.keys() & {"type", "properties"}:
        yield schema
    for other in others:
        yield from _choices(other, root, (*followed, ref))


def _takes(choices: list[Schema], value: Any) -> bool:
    kind = _TYPES.get(type(value))
    for choice in choices:
        given = choice.get("type")
        types = given if isinstance(given, list) else [given]
        if given is None or kind in types or (kind == "integer" and "number" in types):
            return True
    return not choices

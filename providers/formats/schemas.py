"""Fitting an answer's JSON Schema to what vendors can enforce. The full one is checked later."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

from steadrun.events.profile import OutputSpec

Schema = dict[str, Any]

_MAPS = ("properties", "$defs")
_LISTS = ("anyOf", "oneOf", "allOf", "prefixItems")
_SINGLES = ("items", "additionalProperties")
_ENFORCED = {"type", "enum", "const", "$ref", "required", "title", "description", "anyOf"}
_ENFORCED |= {*_MAPS, *_SINGLES}
_TYPING = {"type", "enum", "const", "$ref", "anyOf", "oneOf"}


def prompt_for(output: OutputSpec) -> str:
    return (
        "Give your final answer as JSON, with no other text. It must match this JSON Schema:\n"
        + json.dumps(output.json_schema, ensure_ascii=False)
    )


def with_prompt(instructions: str, output: OutputSpec) -> str:
    return f"{instructions}\n\n{prompt_for(output)}".lstrip()


def openai_format(output: OutputSpec) -> dict[str, Any]:
    strict = can_be_strict(output.json_schema)
    return {
        "name": re.sub(r"[^A-Za-z0-9_-]", "_", output.name)[:64] or "answer",
        "schema": strict_schema(output.json_schema, True) if strict else output.json_schema,
        "strict": strict,
    }


def can_be_strict(schema: Schema) -> bool:
    """Strict modes cannot express a map, a tuple or a value of any type."""
    return all(
        node.keys() & _TYPING
        and not node.keys() & {"prefixItems", "allOf", "patternProperties"}
        and (node.get("type") != "array" or "items" in node)
        and (node.get("type") != "object" or _is_closed(node))
        for node in _nodes(schema)
    )


def _is_closed(node: Schema) -> bool:
    return "properties" in node and not node.get("additionalProperties")


def is_recursive(schema: Schema) -> bool:
    uses = {
        f"#/$defs/{name}": {node["$ref"] for node in _nodes(definition) if "$ref" in node}
        for name, definition in schema.get("$defs", {}).items()
    }
    while leaves := [name for name, used in uses.items() if not used & uses.keys()]:
        for name in leaves:
            del uses[name]
    return bool(uses) or any(node.get("$ref") == "#" for node in _nodes(schema))


def strict_schema(schema: Schema, require_all: bool) -> Schema:
    """Close every object, and tell in descriptions the constraints that are not enforced."""

    def tighten(node: Schema) -> Schema:
        if "$ref" in node:
            return {name: node[name] for name in ("$ref", "$defs") if name in node}
        if "oneOf" in node:
            node["anyOf"] = node.pop("oneOf")
        node.pop("discriminator", None)
        if told := {name: node.pop(name) for name in list(node) if name not in _ENFORCED}:
            node["description"] = f"{node.get('description', '')} {json.dumps(told)}".lstrip()
        if "properties" in node:
            node["additionalProperties"] = False
            if require_all:
                node["required"] = list(node["properties"])
        return node

    return _rewritten(schema, tighten)


def without_const(schema: Schema) -> Schema:
    def as_enum(node: Schema) -> Schema:
        if "const" in node:
            node["enum"] = [node.pop("const")]
        return node

    return _rewritten(schema, as_enum)


def _nodes(schema: Schema) -> Iterator[Schema]:
    yield schema
    children = [
        *(child for key in _MAPS for child in schema.get(key, {}).values()),
        *(child for key in _LISTS for child in schema.get(key, ())),
        *(schema.get(key) for key in _SINGLES),
    ]
    for child in children:
        if isinstance(child, dict):
            yield from _nodes(child)


def _rewritten(schema: Schema, change: Callable[[Schema], Schema]) -> Schema:
    def child(value: Any) -> Any:
        return _rewritten(value, change) if isinstance(value, dict) else value

    node = dict(schema)
    for key, value in schema.items():
        if key in _MAPS:
            node[key] = {name: child(item) for name, item in value.items()}
        elif key in _LISTS:
            node[key] = [child(item) for item in value]
        elif key in _SINGLES:
            node[key] = child(value)
    return change(node)

"""Fitting an answer's JSON Schema to what vendors can enforce. The full one is checked later."""

import json
import re
from typing import Any

from steadrun.events.profile import OutputSpec
from steadrun.providers.formats.schema_tree import (
    Schema,
    inlined,
    nodes,
    plain,
    rewritten,
    tell,
    types_of,
    unbounded,
)

CLAUDE_OPTIONAL_FIELDS, CLAUDE_UNIONS = 24, 16

_ENFORCED = {"type", "enum", "const", "$ref", "required", "title", "description", "anyOf"}
_ENFORCED |= {"properties", "$defs", "items", "additionalProperties"}
_TYPING = {"type", "enum", "const", "$ref", "anyOf", "oneOf"}
_INEXPRESSIBLE = {"prefixItems", "allOf", "patternProperties", "not", "if", "dependentSchemas"}


def prompt_for(output: OutputSpec) -> str:
    return (
        "Give your final answer as JSON, with no other text. It must match this JSON Schema:\n"
        + json.dumps(output.json_schema, ensure_ascii=False)
    )


def with_prompt(instructions: str, output: OutputSpec) -> str:
    return f"{instructions}\n\n{prompt_for(output)}".lstrip()


def openai_format(output: OutputSpec) -> dict[str, Any]:
    schema = _prepared(output.json_schema)
    strict = _can_be_strict(schema) and all(map(_can_require_all, nodes(schema)))
    return {
        "name": re.sub(r"[^A-Za-z0-9_-]", "_", output.name)[:64] or "answer",
        "schema": _strict(schema, True) if strict else plain(output.json_schema),
        "strict": strict,
    }


def claude_format(output: OutputSpec) -> dict[str, Any] | None:
    """None if Claude cannot enforce it."""
    schema = _prepared(output.json_schema)
    if not _can_be_strict(schema) or unbounded(schema):
        return None
    every = list(nodes(inlined(schema)))
    optional = sum(len(it.get("properties", {}).keys() - it.get("required", ())) for it in every)
    unions = sum(bool(it.keys() & {"anyOf", "oneOf"}) or len(types_of(it)) > 1 for it in every)
    if optional > CLAUDE_OPTIONAL_FIELDS or unions > CLAUDE_UNIONS:
        return None
    return {"type": "json_schema", "schema": _strict(schema, False)}


def gemini_schema(output: OutputSpec) -> Schema:
    def known_keywords(node: Schema) -> Schema:
        if "const" in node:
            node["enum"] = [node.pop("const")]
        return _lone_reference(node)

    return rewritten(_prepared(output.json_schema), known_keywords)


def _prepared(schema: Schema) -> Schema:
    """Vendors refuse or drop what stands beside a `$ref`, such as a field's description."""
    return inlined(plain(schema), only_annotated=True)


def _lone_reference(node: Schema) -> Schema:
    if "$ref" in node and len(node) > 1 and "anyOf" not in node:
        node["anyOf"] = [{"$ref": node.pop("$ref")}]
    return node


def _can_be_strict(schema: Schema) -> bool:
    """Strict modes cannot express a map, a tuple, a condition or a value of any type."""
    return all(
        node.keys() & _TYPING
        and not node.keys() & _INEXPRESSIBLE
        and len(node.keys() & {"anyOf", "oneOf", "$ref", "properties"}) < 2
        and ("array" not in types_of(node) or isinstance(node.get("items"), dict))
        and (("object" not in types_of(node) and "properties" not in node) or _is_closed(node))
        for node in nodes(schema)
    )


def _is_closed(node: Schema) -> bool:
    is_open = node.get("additionalProperties", False) is not False
    fields = node.get("properties")
    return fields is not None and not is_open and fields.keys() >= set(node.get("required", ()))


def _can_require_all(node: Schema) -> bool:
    """A model that must give a field invents one, unless there is a way to say nothing."""

    def can_be_empty(field: Schema) -> bool:
        choices = (field, *field.get("anyOf", ()), *field.get("oneOf", ()))
        return "default" in field or any({"null", "array"} & {*types_of(it)} for it in choices)

    fields, required = node.get("properties", {}), node.get("required", ())
    return all(can_be_empty(field) for name, field in fields.items() if name not in required)


def _strict(schema: Schema, require_all: bool) -> Schema:
    """Close every object, and tell in descriptions the constraints that are not enforced."""

    def tighten(node: Schema) -> Schema:
        if "oneOf" in node:
            node["anyOf"] = node.pop("oneOf")
        node.pop("discriminator", None)
        tell(node, *(name for name in node if name not in _ENFORCED))
        if "properties" in node:
            node["additionalProperties"] = False
            if require_all:
                node["required"] = list(node["properties"])
        return _lone_reference(node)

    return rewritten(schema, tighten)

"""Fitting any tool's JSON Schema to what every vendor takes.

What a vendor would refuse is told in a description instead, and the call is checked against the
full schema before it runs. The fitted one allows all declared arguments that the full one does.
"""

import re
from collections.abc import Iterator

from steadrun.providers.formats.schema_tree import (
    DEFINED,
    Schema,
    inlined,
    joined,
    plain,
    rewritten,
    tell,
    types_of,
)

_COMBINERS = ("allOf", "anyOf", "oneOf")
_NOT_AT_THE_ROOT = (*_COMBINERS, "not", "enum", "const", "if", "then", "else")
_NOT_PORTABLE = re.compile(r"\\[pP]\{|\(\?[<=!P]")


def fitted_schema(schema: Schema, references: bool) -> Schema:
    """Without `references`, definitions are written in place, for a server that drops `$ref`."""
    schema = plain(schema)
    fitted = rewritten(_object_root(schema if references else inlined(schema)), _portable)
    fitted.setdefault("properties", {})
    return fitted


def _object_root(schema: Schema) -> Schema:
    definitions, followed = schema.get("$defs", {}), set()
    root = {key: value for key, value in schema.items() if key != "$defs"}
    while (ref := root.pop("$ref", None)) and ref not in followed:
        followed.add(ref)
        root = joined(definitions[ref.removeprefix(DEFINED)], root)
    if root.keys() & _COMBINERS:
        root = _flattened(root, definitions)
    root = {**tell(root, *_NOT_AT_THE_ROOT), "type": "object"}
    return {**root, "$defs": definitions} if definitions else root


def _flattened(root: Schema, definitions: dict[str, Schema]) -> Schema:
    """Offer every branch's properties at the root, where a model looks for its parameters."""
    own, required = root.get("properties", {}), list(root.get("required", ()))
    offered: dict[str, list[Schema]] = {}
    for branch, is_certain in _branches(root, definitions, True, set()):
        required += branch.get("required", ()) if is_certain else ()
        for name, choice in branch.get("properties", {}).items():
            if name not in own and choice not in offered.setdefault(name, []):
                offered[name].append(choice)
    added = {name: it[0] if len(it) == 1 else {"anyOf": it} for name, it in offered.items()}
    flat = {**root, "properties": {**own, **added}}
    return {**flat, "required": list(dict.fromkeys(required))} if required else flat


def _branches(
    node: Schema, definitions: dict[str, Schema], is_certain: bool, seen: set[str]
) -> Iterator[tuple[Schema, bool]]:
    found = [(it, is_certain and key == "allOf") for key in _COMBINERS for it in node.get(key, ())]
    if (ref := node.get("$ref")) and ref not in seen:
        seen.add(ref)
        found.append((definitions[ref.removeprefix(DEFINED)], is_certain))
    for branch, certain in found:
        yield branch, certain
        yield from _branches(branch, definitions, certain, seen)


def _portable(node: Schema) -> Schema:
    if "array" in types_of(node) and not isinstance(node.get("items"), dict):
        if node.get("items") is False:
            node.setdefault("maxItems", len(node.get("prefixItems", ())))
        node["items"] = {}
    if "pattern" in node and _NOT_PORTABLE.search(str(node["pattern"])):
        tell(node, "pattern")
    if "properties" in node or "object" in types_of(node):
        missing = [
            name for name in node.get("required", ()) if name not in node.get("properties", {})
        ]
        if missing:
            node["properties"] = {**node.get("properties", {}), **{name: {} for name in missing}}
    return node

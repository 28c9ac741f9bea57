"""Walking a JSON Schema, and bringing one of any draft to a single plain form."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import unquote

Schema = dict[str, Any]

DEFINED = "#/$defs/"
MAX_INLINED_NODES = 2000

_MAPS = ("properties", "patternProperties", "dependentSchemas", "$defs")
_LISTS = ("anyOf", "oneOf", "allOf", "prefixItems")
_SINGLES = (
    "items", "additionalProperties", "not", "if", "then", "else", "contains", "propertyNames",
    "unevaluatedProperties", "unevaluatedItems",
)  # fmt: skip
_ANNOTATIONS = {"description", "title", "default", "examples", "deprecated"}
_NO_MEANING = ("$schema", "$id", "$anchor", "$comment", "$defs", "definitions")


def nodes(schema: Schema) -> Iterator[Schema]:
    yield schema
    children = [
        *(child for key in _MAPS for child in schema.get(key, {}).values()),
        *(child for key in _LISTS for child in schema.get(key, ())),
        *(schema.get(key) for key in _SINGLES),
    ]
    for child in children:
        if isinstance(child, dict):
            yield from nodes(child)


def rewritten(schema: Schema, change: Callable[[Schema], Schema]) -> Schema:
    """Apply `change` to a copy of each node, the innermost first."""
    return change(_with_children(schema, lambda child: rewritten(child, change)))


def _with_children(schema: Schema, change: Callable[[Schema], Schema]) -> Schema:
    def child(value: Any) -> Any:
        return change(value) if isinstance(value, dict) else value

    node = dict(schema)
    for key, value in schema.items():
        if key in _MAPS:
            node[key] = {name: child(item) for name, item in value.items()}
        elif key in _LISTS:
            node[key] = [child(item) for item in value]
        elif key in _SINGLES:
            node[key] = child(value)
    return node


def tell(node: Schema, *keys: str) -> Schema:
    """Move keywords to the description, where the model still reads them."""
    if told := {key: node.pop(key) for key in keys if key in node}:
        text = json.dumps(told, ensure_ascii=False)
        node["description"] = f"{node.get('description', '')} {text}".lstrip()
    return node


def plain(schema: Schema) -> Schema:
    """Return it in the 2020-12 draft, with every reference to an entry of the root's `$defs`."""
    names: dict[str, str] = {}
    unread: list[tuple[str, Any]] = []

    def modern(given: Any) -> Schema:
        node = _modern(given)
        if (ref := node.get("$ref")) is not None:
            if (target := _target(schema, ref)) is None:
                tell(node, "$ref")
            else:
                if ref not in names:
                    names[ref] = _new_name(ref, set(names.values()))
                    unread.append((names[ref], target))
                node["$ref"] = DEFINED + names[ref]
        return _with_children(node, modern)

    root, definitions = modern(schema), {}
    while unread:
        name, target = unread.pop(0)
        definitions[name] = modern(target)
    return {**root, "$defs": definitions} if definitions else root


def _modern(given: Any) -> Schema:
    if not isinstance(given, dict):
        return {"not": {}} if given is False else {}
    node = {key: value for key, value in given.items() if key not in _NO_MEANING}
    if isinstance(node.get("items"), list):
        node["prefixItems"] = node.pop("items")
        if "additionalItems" in node:
            node["items"] = node.pop("additionalItems")
    for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if isinstance(node.get(exclusive), bool) and node.pop(exclusive) and bound in node:
            node[exclusive] = node.pop(bound)
    if node.pop("nullable", False) is True and "type" in node and "null" not in types_of(node):
        node["type"] = [*types_of(node), "null"]
    # Servers send null, or an empty list, for what they mean to leave out.
    shapes = {**dict.fromkeys(_MAPS, dict), **dict.fromkeys((*_LISTS, "required", "enum"), list)}
    for key, shape in {**shapes, "description": str, "$ref": str}.items():
        if key in node and not (isinstance(node[key], shape) and (node[key] or shape is dict)):
            del node[key]
    if "required" in node:
        node["required"] = list(dict.fromkeys(it for it in node["required"] if isinstance(it, str)))
    for key in (key for key in _MAPS if key in node):
        node[key] = {name: _as_node(child) for name, child in node[key].items()}
    for key in (key for key in _LISTS if key in node):
        node[key] = [_as_node(child) for child in node[key]]
    return node


def _as_node(child: Any) -> Schema:
    return child if isinstance(child, dict) else _modern(child)


def types_of(node: Schema) -> list[str]:
    given = node.get("type", [])
    return given if isinstance(given, list) else [given]


def _target(root: Schema, ref: str) -> Any:
    if ref != "#" and not ref.startswith("#/"):
        return None
    found: Any = root
    for step in ref.split("/")[1:]:
        key = unquote(step).replace("~1", "/").replace("~0", "~")
        try:
            found = found[int(key) if isinstance(found, list) else key]
        except (LookupError, TypeError, ValueError):
            return None
    return found if isinstance(found, (dict, bool)) else None


def _new_name(ref: str, taken: set[str]) -> str:
    name = re.sub(r"[^\w.-]", "_", unquote(ref.rpartition("/")[2]).strip("#"), flags=re.ASCII)
    name = name or "Root"
    while name in taken:
        name += "_"
    return name


def references_in(schema: Schema) -> set[str]:
    body = {key: value for key, value in schema.items() if key != "$defs"}
    return {node["$ref"].removeprefix(DEFINED) for node in nodes(body) if "$ref" in node}


def unbounded(schema: Schema) -> set[str]:
    """Name the definitions of a plain schema that are recursive, or use one that is."""
    uses = {name: references_in(it) for name, it in schema.get("$defs", {}).items()}
    while leaves := [name for name, used in uses.items() if not used & uses.keys()]:
        for name in leaves:
            del uses[name]
    return set(uses)


def inlined(schema: Schema, only_annotated: bool = False) -> Schema:
    """Write a plain schema's definitions where they are used. A recursive one is written once."""
    definitions, room = schema.get("$defs", {}), MAX_INLINED_NODES

    def expanded(node: Schema, within: tuple[str, ...]) -> Schema:
        nonlocal room
        name = node.get("$ref", "").removeprefix(DEFINED)
        # Definitions that each use the next twice would otherwise double at every level.
        room -= bool(within)
        if not name or name in within or room < 0 or (only_annotated and len(node) == 1):
            return _with_children(node, lambda child: expanded(child, within))
        rest = expanded({key: value for key, value in node.items() if key != "$ref"}, within)
        return joined(expanded(definitions[name], (*within, name)), rest)

    root = expanded({key: value for key, value in schema.items() if key != "$defs"}, ())
    kept: dict[str, Schema] = {}
    unread = sorted(references_in(root))
    while unread:
        if (name := unread.pop()) not in kept:
            kept[name] = expanded(definitions[name], (name,))
            unread += sorted(references_in(kept[name]))
    return {**root, "$defs": kept} if kept else root


def joined(target: Schema, beside: Schema) -> Schema:
    """Return one node that says what a reference's target and its siblings both say."""
    if not beside.keys() <= _ANNOTATIONS:
        return {**beside, "allOf": [target, *beside.get("allOf", ())]}
    texts = dict.fromkeys(it["description"] for it in (beside, target) if "description" in it)
    return {**target, **beside, **({"description": " ".join(texts)} if texts else {})}

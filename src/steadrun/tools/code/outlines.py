"""A file's declarations, from its syntax tree."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import PurePath
from pkgutil import resolve_name
from typing import Literal

from tree_sitter import Language, Node, Parser

from steadrun.tools.code.source import Source

Kind = Literal["class", "function", "method", "interface", "type", "enum", "namespace", "test"]

SIGNATURE_CHARACTERS = 140

GRAMMARS = {
    suffix: f"tree_sitter_{grammar}"
    for grammar, suffixes in {
        "python:language": ".py .pyi",
        "javascript:language": ".js .jsx .mjs .cjs",
        "typescript:language_typescript": ".ts .mts .cts",
        "typescript:language_tsx": ".tsx",
        "go:language": ".go",
        "rust:language": ".rs",
    }.items()
    for suffix in suffixes.split()
}

_KINDS: dict[str, Kind] = {
    "class_definition": "class",
    "class_declaration": "class",
    "abstract_class_declaration": "class",
    "function_definition": "function",
    "function_declaration": "function",
    "generator_function_declaration": "function",
    "function_signature": "function",
    "method_definition": "method",
    "method_declaration": "method",
    "method_signature": "method",
    "abstract_method_signature": "method",
    "method_elem": "method",
    "interface_declaration": "interface",
    "type_alias_declaration": "type",
    "type_alias_statement": "type",
    "type_alias": "type",
    "type_spec": "type",
    "enum_declaration": "enum",
    "internal_module": "namespace",
    "function_item": "function",
    "function_signature_item": "function",
    "struct_item": "class",
    "impl_item": "class",
    "trait_item": "interface",
    "enum_item": "enum",
    "type_item": "type",
    "mod_item": "namespace",
}
_TEST = re.compile(rb"""(?:test|it|describe|suite)(?:\.\w+)*\(\s*(['"`]).*?(?<!\\)\1""")
_BINDINGS = ("variable_declarator", "field_definition", "public_field_definition")
_FUNCTION_VALUES = ("arrow_function", "function_expression")


@dataclass(frozen=True)
class Declaration:
    kind: Kind
    signature: str
    start: int
    end: int
    depth: int

    def __str__(self) -> str:
        return f"{'  ' * (self.depth - 1)}{self.start}-{self.end} {self.signature}"


@cache
def _language(grammar: str) -> Language:
    return Language(resolve_name(grammar)())


def outline(source: Source) -> list[Declaration] | None:
    """Return None for a language without a grammar here."""
    grammar = GRAMMARS.get(PurePath(source.name).suffix.lower())
    if grammar is None:
        return None
    tree = Parser(_language(grammar)).parse(source.data)
    found: list[Declaration] = []
    waiting: list[tuple[Node, Declaration | None]] = [(tree.root_node, None)]
    while waiting:
        node, parent = waiting.pop()
        if declaration := _declaration(node, parent, source.data):
            found.append(declaration)
        waiting += ((child, declaration or parent) for child in reversed(node.named_children))
    return found


def _declaration(node: Node, parent: Declaration | None, data: bytes) -> Declaration | None:
    kind, holder = _KINDS.get(node.type), node
    if node.type in _BINDINGS:
        value = node.child_by_field_name("value")
        if value and value.type in _FUNCTION_VALUES:
            kind, holder = "function", value
    start, end = node.start_point[0] + 1, node.end_point[0] + 1
    depth = parent.depth + 1 if parent else 1
    if node.type == "call_expression" and (
        test := _TEST.match(data, node.start_byte, node.end_byte)
    ):
        return Declaration("test", f"{test[0].decode()[:SIGNATURE_CHARACTERS]})", start, end, depth)
    if kind is None:
        return None
    if kind == "function" and parent and parent.kind == "class":
        kind = "method"
    body = holder.child_by_field_name("body")
    head = data[node.start_byte : body.start_byte if body else node.end_byte].decode()
    head = head if body else head.partition("\n")[0]
    signature = " ".join(head.split()).rstrip(":{; ")[:SIGNATURE_CHARACTERS]
    return Declaration(kind, signature, start, end, depth)

"""Every place where one file uses a name: in a call, as a value, as a type, in JSX or an import.

Found when asked for, from where the name stands in the text, so the index need not hold them all.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from tree_sitter import Node

from steadrun.knowledge.graph.syntax import MEMBERS, CallSite, FileFacts, Symbol, text_of

_NAMES_A_USE = (
    *("jsx_opening_element", "jsx_self_closing_element", "import_specifier", "export_specifier"),
    *("generic_type", "struct_expression", *MEMBERS),
)
"""Anywhere else, a node's `name` declares something or labels an argument."""
_BINDS_ALL = (
    *("parameters", "lambda_parameters", "formal_parameters", "closure_parameters"),
    *("typed_parameter", "list_splat_pattern", "dictionary_splat_pattern", "pattern_list"),
    *("tuple_pattern", "as_pattern_target", "array_pattern", "rest_pattern"),
)
_BINDS = {
    **dict.fromkeys(("assignment", "for_statement", "for_in_clause"), "left"),
    **dict.fromkeys(("default_parameter", "typed_default_parameter", "named_expression"), "name"),
    **dict.fromkeys(("variable_declarator", "parameter_declaration", "var_spec"), "name"),
    **dict.fromkeys(("required_parameter", "optional_parameter"), "pattern"),
    **dict.fromkeys(("let_declaration", "parameter"), "pattern"),
    "arrow_function": "parameter",
}
_FUNCTIONS = (
    *("function_definition", "lambda", "function_declaration", "method_definition"),
    *("arrow_function", "function_expression", "method_declaration", "func_literal"),
    *("function_item", "closure_expression"),
)
_COMPREHENSIONS = ("_comprehension", "generator_expression")
_ONE_TYPE = re.compile(r"""[:\s*&"']*(?:mut )?([\w$]+)(?: \| (?:None|null|undefined))?["']?""")


@dataclass
class Uses:
    sites: list[CallSite] = field(default_factory=list)
    quoted: list[int] = field(default_factory=list)
    """The lines with a string that might look the name up."""


def uses_in(path: str, facts: FileFacts, root: Node, name: str) -> Uses:
    found, nodes = Uses(), []
    for match in whole_word(name).finditer(facts.source):
        node = root.named_descendant_for_byte_range(*match.span())
        if node and node.type.endswith("identifier") and node.byte_range == match.span():
            nodes.append(node)
        elif node and "string" in node.type and not re.search(r"\w \w", text_of(node)):
            found.quoted.append(facts.source.count(b"\n", 0, match.start()) + 1)
    declared = {symbol.line for symbol in facts.symbols if symbol.name == name}
    bindings = (node for node in nodes if _binds(node) and _line(node) not in declared)
    hidden = [span for node in bindings if (span := _hides(node, facts.language))]
    for node in nodes:
        if (parent := node.parent) is None or _binds(node):
            continue
        is_member = parent.type in MEMBERS and parent.named_children[0] != node
        if is_member or not (_labels(node, parent) or any(node.start_byte in it for it in hidden)):
            whole = parent if is_member else node
            on = _holder(parent.named_children[0]) if is_member else None
            caller = _around(facts, line := _line(node))
            found.sites.append(CallSite(path, line, caller, name, on, _verb(whole)))
    return found


def whole_word(name: str) -> re.Pattern[bytes]:
    word = re.escape(name.encode())
    return re.compile(rb"%b(?![\w$])(?<![\w$]%b)" % (word, word))


def _line(node: Node) -> int:
    return node.start_point[0] + 1


def _above(node: Node) -> Iterator[Node]:
    while parent := node.parent:
        yield (node := parent)


def _labels(node: Node, parent: Node) -> bool:
    is_key = node.type in ("property_identifier", "field_identifier", "statement_identifier")
    return is_key or (
        node in parent.children_by_field_name("name") and parent.type not in _NAMES_A_USE
    )


def _binds(node: Node) -> bool:
    if (parent := node.parent) is None or node.type != "identifier":
        return False
    if parent.type == "expression_list" and (above := parent.parent):
        is_left = above.child_by_field_name("left") == parent
        return is_left and above.type in ("short_var_declaration", "range_clause")
    if parent.type in _BINDS:
        return node in parent.children_by_field_name(_BINDS[parent.type])
    return parent.type in _BINDS_ALL


def _hides(binding: Node, language: str) -> range | None:
    """Return the bytes in which a local name hides the project's own."""
    for scope in _above(binding):
        if scope.type in _FUNCTIONS:
            body = scope.child_by_field_name("body")
            return range(*body.byte_range) if body else None
        if scope.type.endswith(_COMPREHENSIONS):
            return range(*scope.byte_range)
        if scope.type == "class_definition":
            return None
        if language != "python" and scope.type in ("block", "statement_block"):
            statement = next(it for it in _above(binding) if it.type != "expression_list")
            return range(statement.end_byte, scope.end_byte)
    return None


def _holder(on: Node) -> str:
    """What stands before the dot, or its type if it is a parameter that declares one."""
    written = text_of(on) if on.end_byte - on.start_byte < 80 else "…"
    for function in (it for it in _above(on) if it.type in _FUNCTIONS):
        listed = function.child_by_field_name("parameters")
        for parameter in listed.named_children if listed else ():
            kind = _ONE_TYPE.fullmatch(text_of(parameter.child_by_field_name("type")))
            if kind and text_of(parameter.named_children[0]) == written:
                return kind[1]
    return written


def _verb(node: Node) -> str:
    parent = node.parent
    if parent and node in map(parent.child_by_field_name, ("function", "constructor")):
        return "calls"
    is_import = any(it.type.startswith(("import_", "use_declaration")) for it in _above(node))
    return "imports" if is_import else "uses"


def _around(facts: FileFacts, line: int) -> Symbol | None:
    holding = (symbol for symbol in reversed(facts.symbols) if symbol.line <= line <= symbol.end)
    return next(holding, None)

"""What one source file declares, calls and imports. A syntax error costs only its own region."""

import re
from dataclasses import dataclass, field
from functools import cache
from pathlib import PurePath
from pkgutil import resolve_name

from tree_sitter import Language, Node, Parser, Query, QueryCursor

from steadrun.tools.code.outlines import GRAMMARS

_SCRIPT = """
(class_declaration name: (_) @name) @class
(function_declaration name: (_) @name) @function
(generator_function_declaration name: (_) @name) @function
(method_definition name: (_) @name) @function
(variable_declarator
    name: (identifier) @name value: [(arrow_function) (function_expression)]) @function
(program (_ (variable_declarator name: (identifier) @name) @variable))
(export_statement (_ (variable_declarator name: (identifier) @name) @variable))
(call_expression function: (_) @call)
(new_expression constructor: (_) @call)
(import_statement) @import
"""
_QUERIES = {
    "python": """
        (class_definition name: (_) @name) @class
        (function_definition name: (_) @name) @function
        (module (expression_statement (assignment left: (identifier) @name) @variable))
        (call function: (_) @call)
        (import_from_statement) @import
        (import_statement) @import
    """,
    "javascript": _SCRIPT,
    "typescript": _SCRIPT
    + """
        (abstract_class_declaration name: (_) @name) @class
        (interface_declaration name: (_) @name) @protocol
        (type_alias_declaration name: (_) @name) @type
        (enum_declaration name: (_) @name) @type
        (interface_body (method_signature name: (_) @name) @function)
        (abstract_method_signature name: (_) @name) @function
    """,
    "go": """
        (type_spec name: (_) @name type: (interface_type)) @protocol
        (type_spec name: (_) @name) @class
        (function_declaration name: (_) @name) @function
        (method_declaration name: (_) @name) @function
        (method_elem name: (_) @name) @function
        (type_alias name: (_) @name) @type
        (source_file (_ (const_spec name: (identifier) @name) @variable))
        (source_file (_ (var_spec name: (identifier) @name) @variable))
        (call_expression function: (_) @call)
    """,
    "rust": """
        (struct_item name: (_) @name) @class
        (enum_item name: (_) @name) @class
        (trait_item name: (_) @name) @protocol
        (type_item name: (_) @name) @type
        (const_item name: (_) @name) @variable
        (static_item name: (_) @name) @variable
        (function_item name: (_) @name) @function
        (function_signature_item name: (_) @name) @function
        (macro_definition name: (_) @name) @function
        (call_expression function: (_) @call)
    """,
}
Imports = dict[str, tuple[str, str | None]]
MEMBERS = (
    *("attribute", "member_expression", "selector_expression", "field_expression"),
    *("scoped_identifier", "scoped_type_identifier", "qualified_type", "nested_type_identifier"),
)
_HERITAGE = ("class_heritage", "extends_type_clause")
_DOTTED = re.compile(r"[^\W\d][\w$]*(?:\.[^\W\d][\w$]*)*")


@dataclass(frozen=True, slots=True)
class Symbol:
    path: str
    qualified: str
    kind: str
    line: int
    end: int
    bases: tuple[str, ...] = ()
    receiver: str | None = None
    """What a Go method calls itself."""

    @property
    def name(self) -> str:
        return self.qualified.rpartition(".")[2]

    @property
    def owner(self) -> str:
        return self.qualified.rpartition(".")[0]


@dataclass(frozen=True, slots=True)
class CallSite:
    path: str
    line: int
    caller: Symbol | None
    name: str
    on: str | None
    """The expression before the dot."""
    verb: str = "calls"


@dataclass
class FileFacts:
    language: str
    source: bytes
    symbols: list[Symbol] = field(default_factory=list)
    calls: list[CallSite] = field(default_factory=list)
    imports: Imports = field(default_factory=dict)
    """For each local name, its module, and its name there unless it is the module itself."""
    broken: bool = False


def language_of(path: str) -> str | None:
    grammar = GRAMMARS.get(PurePath(path).suffix.lower())
    return grammar and grammar.removeprefix("tree_sitter_").partition(":")[0]


@cache
def _tools(grammar: str, language: str) -> tuple[Language, Query]:
    compiled = Language(resolve_name(grammar)())
    return compiled, Query(compiled, _QUERIES[language])


def tree_of(path: str, facts: FileFacts) -> Node:
    grammar, _ = _tools(GRAMMARS[PurePath(path).suffix.lower()], facts.language)
    return Parser(grammar).parse(facts.source).root_node


def facts_of(path: str, source: bytes) -> FileFacts:
    facts = FileFacts(str(language_of(path)), source.removeprefix(b"\xef\xbb\xbf"))
    _, query = _tools(GRAMMARS[PurePath(path).suffix.lower()], facts.language)
    root = tree_of(path, facts)
    facts.broken = root.has_error
    found: dict[tuple[int, int, bool], tuple[str, Node, Node]] = {}
    for _, captures in QueryCursor(query).matches(root):
        kind = next(name for name in captures if name != "name")
        node = captures[kind][0]
        place = node.start_byte, -node.end_byte, kind == "call"
        if kind == "protocol" or place not in found or found[place][0] == "variable":
            found[place] = kind, node, captures.get("name", [node])[0]
    open_scopes: list[tuple[int, Symbol]] = []
    for (start, _, _), (kind, node, name) in sorted(found.items(), key=lambda item: item[0]):
        while open_scopes and open_scopes[-1][0] <= start:
            open_scopes.pop()
        scope = open_scopes[-1][1] if open_scopes else None
        if kind == "import":
            facts.imports |= (
                _python_imports(node) if facts.language == "python" else _script_imports(node)
            )
        elif kind == "call":
            facts.calls += _call(path, node, scope)
        else:
            facts.symbols.append(symbol := _symbol(path, kind, node, text_of(name), scope))
            open_scopes.append((node.end_byte, symbol))
    return facts


def text_of(node: Node | None) -> str:
    return (node.text or b"").decode(errors="replace") if node else ""


def _call(path: str, callee: Node, scope: Symbol | None) -> list[CallSite]:
    if callee.type == "identifier":
        return [CallSite(path, callee.start_point[0] + 1, scope, text_of(callee), None)]
    if callee.type not in MEMBERS:
        return []
    on, name = callee.named_children[0], callee.named_children[-1]
    shown = text_of(on) if on.end_byte - on.start_byte < 80 else "…"
    return [CallSite(path, name.start_point[0] + 1, scope, text_of(name), shown)]


def _symbol(path: str, kind: str, node: Node, name: str, scope: Symbol | None) -> Symbol:
    owner, receiver = scope.qualified if scope else "", None
    bases: tuple[str, ...] = ()
    if held := node.child_by_field_name("receiver"):
        *named, owner = _DOTTED.findall(text_of(held).partition("[")[0]) or [""]
        receiver, kind = next(iter(named), None), "method"
    elif (
        kind == "function"
        and (block := node.parent and node.parent.parent)
        and block.type == "impl_item"
    ):
        implemented = text_of(block.child_by_field_name("type")).partition("<")[0]
        owner, kind = (_DOTTED.findall(implemented) or [""])[-1], "method"
    elif kind == "function" and scope and scope.kind in ("class", "protocol"):
        kind = "method"
    elif kind in ("class", "protocol"):
        names = (_DOTTED.search(text_of(base)) for base in _bases(node))
        bases = tuple(name[0] for name in names if name)
        if {"Protocol", "ABC"} & {base.rpartition(".")[2] for base in bases}:
            kind = "protocol"
    qualified = f"{owner}.{name}" if owner else name
    return Symbol(
        path, qualified, kind, node.start_point[0] + 1, node.end_point[0] + 1, bases, receiver
    )


def _bases(node: Node) -> list[Node]:
    if listed := node.child_by_field_name("superclasses"):
        return [
            base
            for base in listed.named_children
            if base.type not in ("keyword_argument", "comment")
        ]
    if node.type == "type_spec":
        body = node.child_by_field_name("type")
        members = body.named_children if body else []
        if members and members[0].type == "field_declaration_list":
            return [
                one
                for one in members[0].named_children
                if one.type == "field_declaration" and not one.child_by_field_name("name")
            ]
        return [one for one in members if one.type == "type_elem"]
    parts = [
        part
        for child in node.named_children
        if child.type in _HERITAGE
        for part in child.named_children
    ]
    spread = (part.named_children if part.type.endswith("_clause") else [part] for part in parts)
    return [base for bases in spread for base in bases if base.type != "type_arguments"]


def _python_imports(node: Node) -> Imports:
    module = text_of(node.child_by_field_name("module_name"))
    found: Imports = {}
    for item in node.children_by_field_name("name"):
        name = text_of(item.child_by_field_name("name") or item)
        found[text_of(item.child_by_field_name("alias")) or name] = (
            (module, name) if module else (name, None)
        )
    return found


def _script_imports(node: Node) -> Imports:
    module = text_of(node.child_by_field_name("source")).strip("'\"")
    found: Imports = {}
    clause = next((child for child in node.named_children if child.type == "import_clause"), None)
    for part in clause.named_children if clause else ():
        if part.type == "namespace_import":
            found[text_of(part.named_children[-1])] = module, None
        for item in (
            part.named_children
            if part.type == "named_imports"
            else [part] * (part.type == "identifier")
        ):
            name = text_of(item.child_by_field_name("name") or item)
            found[text_of(item.child_by_field_name("alias")) or name] = module, name
    return found

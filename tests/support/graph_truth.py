"""The graph of a real package, beside what Python's own `ast` and `inspect` say of it."""

import ast
import importlib
import inspect
from functools import cache
from pathlib import Path

import jedi

from steadrun.knowledge.graph.index import index_of
from steadrun.knowledge.graph.queries import SyntaxGraph
from steadrun.tools.project import Project

DEFINITIONS = (ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)


def compare(root, package):
    """Return (ours, truth) for each relation. `root` holds a copy of the importable package."""
    index = index_of(Project(Path(root).resolve()))
    declared, called, bases, reached = set(), set(), set(), set()
    for path in index.files:
        module = importlib.import_module(
            path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
        )
        for node, owner in _walk(ast.parse(Path(root, path).read_bytes()), ()):
            if isinstance(node, DEFINITIONS):
                declared.add((path, node.lineno, ".".join([*owner, node.name])))
            if isinstance(node, ast.ClassDef) and not owner:
                parents = getattr(getattr(module, node.name, None), "__bases__", ())
                bases |= {
                    (path, node.name, base.__name__)
                    for base in parents
                    if base.__module__.startswith(package)
                }
            elif isinstance(node, ast.Call) and isinstance(node.func, (ast.Name, ast.Attribute)):
                name = node.func.id if isinstance(node.func, ast.Name) else node.func.attr
                called.add((path, node.func.end_lineno, name))
                if target := _target(module, owner, node.func, package):
                    reached.add((path, node.func.end_lineno, target))
    calls = [call for facts in index.files.values() for call in facts.calls]
    classes = [symbol for symbol in index.symbols() if not symbol.owner]
    return {
        "declarations": (
            {(s.path, s.line, s.qualified) for s in index.symbols() if s.kind != "variable"},
            declared,
        ),
        "call sites": ({(call.path, call.line, call.name) for call in calls}, called),
        "base classes": (
            {(s.path, s.name, b.name) for s in classes for _, b in index.bases(s) if b},
            bases,
        ),
        "certain call targets": (
            {(c.path, c.line, t.qualified) for c in calls if (t := index.target(c))},
            reached,
        ),
    }


def compare_with_jedi(root):
    """Return (ours, truth) for the certain uses and for all. A use is a place and its target."""
    root = Path(root).resolve()
    index, project = index_of(Project(root)), jedi.Project(root)
    # Constants and the functions within functions count too.
    symbols = {(root / it.path, it.line, it.name): it for it in index.symbols()}
    names, truth = {it.name for it in index.symbols()}, set()
    for path, facts in index.files.items():
        script = jedi.Script(
            path=root / path, project=project, environment=jedi.InterpreterEnvironment()
        )
        aliases = {local for local, (_, was) in facts.imports.items() if was in names}
        for name in script.get_names(all_scopes=True, definitions=True, references=True):
            is_use = not name.is_definition() or name.line in _import_lines(facts.source)
            for meant in (
                name.goto(follow_imports=True) if is_use and name.name in names | aliases else ()
            ):
                symbol = symbols.get((meant.module_path, meant.line, meant.name))
                if symbol and (path, name.line) != (symbol.path, symbol.line):
                    truth.add((path, name.line, symbol.path, symbol.qualified))
    graph = SyntaxGraph(index)
    found = [
        ((use.path, use.line, symbol.path, symbol.qualified), sure)
        for symbol in index.symbols()
        for use, sure in graph.callers_of(symbol)
    ]
    return {
        "certain uses": ({use for use, sure in found if sure}, truth),
        "all uses": ({use for use, _ in found}, truth),
    }


@cache
def _import_lines(source):
    imports = (it for it in ast.walk(ast.parse(source)) if isinstance(it, ast.ImportFrom))
    return {line for it in imports for line in range(it.lineno, it.end_lineno + 1)}


def precision_and_recall(ours, truth):
    return len(ours & truth) / len(ours), len(ours & truth) / len(truth)


def _walk(node, owner):
    for child in ast.iter_child_nodes(node):
        yield child, owner
        yield from _walk(child, (*owner, child.name) if isinstance(child, DEFINITIONS) else owner)


def _target(module, owner, callee, package):
    """What the live module's names say that the call reaches."""
    if isinstance(callee, ast.Name):
        found = getattr(module, callee.id, None)
    else:
        on, holder = ast.unparse(callee.value), getattr(module, owner[0], None) if owner else None
        if on == "super()" and inspect.isclass(holder):
            holder = super(holder, holder)
        elif on not in ("self", "cls"):
            holder = getattr(module, on, None)
        found = getattr(holder, callee.attr, None)
    ours = str(getattr(found, "__module__", "")).startswith(package)
    return getattr(found, "__qualname__", None) if ours else None

"""import-linter keeps the kernel from the system's modules. This keeps it from their clock."""

import ast
from pathlib import Path

import grimp
import pytest

import steadrun

PURE = ("steadrun.kernel", "steadrun.projections.state", "steadrun.knowledge.phases")
IMPURE = {"now", "utcnow", "today", "token_hex", "token_urlsafe", "new", "open", "print", "input"}
MAY = {("steadrun.events.base", "new")}
"""`Record.new` dates an event for its writer. That nothing pure calls it is checked too."""


def impure_calls(source, module=""):
    for function in ast.walk(ast.parse(source)):
        if isinstance(function, ast.FunctionDef) and (module, function.name) not in MAY:
            for node in ast.walk(function):
                called = node.func if isinstance(node, ast.Call) else None
                if (name := getattr(called, "attr", getattr(called, "id", None))) in IMPURE:
                    yield f"{module}.{function.name} calls {name}"


def test_nothing_that_decide_or_evolve_imports_reads_a_clock_a_file_or_chance():
    graph = grimp.build_graph("steadrun", cache_dir=None)
    modules = {module for top in PURE for module in (top, *graph.find_descendants(top))}
    modules |= {above for module in modules for above in graph.find_upstream_modules(module)}
    assert {"steadrun.projections.calls", "steadrun.events.base"} <= modules
    found = []
    for module in sorted(modules):
        path = Path(steadrun.__file__).parents[1].joinpath(*module.split("."))
        path = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
        found += impure_calls(path.read_text(), module)
    assert found == []


@pytest.mark.parametrize("call", ["datetime.now(UTC)", "open(path)", "Record.new(s, 1, event)"])
def test_the_check_sees(call):
    assert len(list(impure_calls(f"def decide(state):\n    return {call}"))) == 1

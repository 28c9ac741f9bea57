"""The sandbox's one entrance: it checks a tool's code, or runs it."""

import ast
import builtins
import gc
import json
import random
import sys
import traceback
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import library  # type: ignore[import-not-found]
import prelude  # type: ignore[import-not-found]
import wit_world  # type: ignore[import-not-found]

NOT_ITS_VALUE = (
    "secret() and sign() give stand-ins, which code cannot encode or hash. Put one in headers or "
    'params, or use fetch(auth=(user, secret("NAME"))) or sign(secret("NAME"), message)'
)


class WitWorld(wit_world.WitWorld):  # type: ignore[misc]
    def run(self, job: str) -> str:
        """Return a result's JSON, or "!" and a failure's."""
        asked = json.loads(job)
        library.enter()
        try:
            if "arguments" in asked:
                return _run(**asked)
            return json.dumps(next(_faults(ast.parse(asked["code"])), None))
        except BaseException as error:
            return "!" + json.dumps(_failure(error))


def _run(code: str, arguments: dict[str, Any], seed: str) -> str:
    vars(random).update(seed=_seed)
    random.seed(seed)
    module = sys.modules["tool"] = ModuleType("tool")
    given = {name: getattr(prelude, name) for name in prelude.__all__}
    names = {**vars(builtins), **given, "__import__": library.guarded_import}
    vars(module).update(__builtins__=names)
    exec(compile(code, library.CODE, "exec"), vars(module))
    return str(prelude.dumped(module.run(**arguments)))


def _failure(error: BaseException) -> dict[str, object]:
    out_of_memory = isinstance(error, MemoryError)
    steps = traceback.walk_tb(error.__traceback__)
    lines = [line for frame, line in steps if frame.f_code.co_filename == library.CODE]
    text = "" if out_of_memory else str(error)[:10_000]
    if isinstance(error, UnicodeEncodeError) and "}}" + prelude.UNENCODABLE in error.object:
        text = NOT_ITS_VALUE
    return {
        "line": lines[-1] if lines else None,
        "text": f"{type(error).__name__}: {text}".encode(errors="replace").decode(),
        "denied": isinstance(error, PermissionError),
        "out_of_memory": out_of_memory,
    }


def _faults(tree: ast.Module) -> Iterator[tuple[int, str]]:
    nodes = list(ast.walk(tree))
    # An import that has a fallback may fail.
    tried = {
        inner
        for node in nodes
        if isinstance(node, ast.Try) and any(map(_catches_an_import, node.handlers))
        for inner in node.body
    }
    own = {getattr(node, "name", None) or getattr(node, "arg", None) for node in nodes}
    own |= {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    for node in nodes:
        match node:
            case ast.Import() | ast.ImportFrom() if node not in tried:
                yield from ((node.lineno, why) for why in _import_faults(node) if why)
            case ast.Call(func=ast.Name(id="open")) if "open" not in own:
                yield node.lineno, library.NO_FILES
            case ast.Call(func=ast.Name(id="input")) if "input" not in own:
                yield node.lineno, "tool code has no terminal: use ask_user()"
            case ast.Attribute(value=ast.Name(id="os"), attr="environ" | "getenv"):
                yield node.lineno, library.NO_ENVIRONMENT


def _catches_an_import(handler: ast.ExceptHandler) -> bool:
    caught = ast.unparse(handler.type) if handler.type else "Exception"
    return any(name in caught for name in ("ImportError", "ModuleNotFoundError", "Exception"))


def _import_faults(node: ast.Import | ast.ImportFrom) -> Iterator[str | None]:
    for alias in node.names:
        if isinstance(node, ast.Import):
            yield library.why_missing(alias.name)
            continue
        module = "." * node.level + (node.module or "")
        if problem := library.why_missing(module):
            yield problem
        elif f"{module}.{alias.name}" in library.CANNOT_WORK:
            yield library.why_missing(f"{module}.{alias.name}")
        elif alias.name != "*" and not hasattr(sys.modules[module], alias.name):
            yield f"the sandbox's {module} has no {alias.name!r}"


library.prepare()
# The runtime would seed it at each start, with thousands of bytes that are slow to pass in.
_seed = random.seed
vars(random).update(seed=lambda: None)
gc.freeze()  # A collection would touch, and so copy, every page of the shared image.

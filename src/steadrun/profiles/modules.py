"""Importing users' code by a file's path or a module's name."""

import inspect
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib import import_module
from pathlib import Path
from types import ModuleType

from steadrun.errors import SetupError, explain
from steadrun.events.transcript import digest_of
from steadrun.inputs import read_bytes
from steadrun.tools.function import FILE_MODULES

MAX_SOURCE_BYTES = 10_000_000
MAIN_GUARD = '`if __name__ == "__main__":`'

importing = threading.RLock()
_loading: ContextVar[str | None] = ContextVar("loading", default=None)
_file_versions: dict[str, bytes] = {}
_file_modules: dict[str, ModuleType] = {}


@contextmanager
def loading(what: str) -> Iterator[None]:
    """Mark the import of a user's code, which must not start runs of its own."""
    token = _loading.set(what)
    try:
        yield
    finally:
        _loading.reset(token)


def refuse_while_loading() -> None:
    if what := _loading.get():
        raise SetupError(f"{what} starts a run when it is imported: put that under {MAIN_GUARD}")


def load_module(source: str, folder: Path) -> ModuleType:
    """`source` is a path or a module's name, and is looked for in `folder`."""
    try:
        with importing, loading(source):
            if source.lower().endswith(".py"):
                return _from_file((folder / Path(source).expanduser()).resolve())
            _put_on_path(str(folder))
            return import_module(source)
    except SystemExit as error:
        raise SetupError(
            f"cannot load {source}: it exits when it is imported ({explain(error)}). If it parses "
            f"arguments, it is given this program's: put that under {MAIN_GUARD}"
        ) from None
    except Exception as error:
        raise SetupError(f"cannot load {source}: {explain(error)}") from None


def load_object(ref: str, folder: Path) -> object:
    source, _, name = ref.rpartition(":")
    if not source:
        raise SetupError(f"{ref!r} is neither file.py:name nor module:name")
    if name not in (variables := vars(load_module(source, folder))):
        raise SetupError(f"{source} has nothing named {name!r}")
    return variables[name]


def file_modules() -> list[ModuleType]:
    """Those loaded by a path, which no other process can import by name."""
    return list(_file_modules.values())


def _from_file(path: Path) -> ModuleType:
    """Run the file as a module, once for each version of its text."""
    source = read_bytes(path, MAX_SOURCE_BYTES)
    name = FILE_MODULES + digest_of(os.fsencode(path)).hex()
    if _file_versions.get(name) != digest_of(source):
        _put_on_path(str(path.parent))
        module = sys.modules[name] = _file_modules[name] = ModuleType(name)
        module.__file__ = str(path)
        _file_versions.pop(name, None)
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
        _file_versions[name] = digest_of(source)
    return sys.modules[name]


def _put_on_path(folder: str) -> None:
    if folder not in sys.path:
        sys.path.insert(0, folder)


def source_of(function: Callable[..., object]) -> str:
    """Return a digest of its code, or its name where that is not to be had."""
    try:
        return digest_of(inspect.getsource(function).encode()).hex()[:16]
    except (OSError, TypeError):
        return getattr(function, "__qualname__", type(function).__name__)

"""The standard library as a tool's code finds it.

WebAssembly confines the code. This only loads the library, which cannot be read later, lends it the
host's time zones and waits, and words the errors of what is missing.
"""

import asyncio
import base64
import importlib
import io
import os
import pkgutil
import sys
import time
import warnings
import zoneinfo
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from prelude import ask  # type: ignore[import-not-found]

CODE = "<tool>"
NO_FILES = "tool code has no access to files of its own: use read_file() or write_file()"
NO_ENVIRONMENT = 'tool code has no access to the environment: use secret("NAME")'
_NETWORK = "the network is reached only with fetch()"
_ALONE = "use subtasks() for work side by side"
CANNOT_WORK = {
    **dict.fromkeys(("socket", "ssl", "http.client", "urllib.request", "smtplib"), _NETWORK),
    **dict.fromkeys(("ftplib", "imaplib", "poplib", "socketserver", "http.server"), _NETWORK),
    **dict.fromkeys(("requests", "httpx", "aiohttp", "urllib3", "xmlrpc.client"), _NETWORK),
    **dict.fromkeys(("subprocess", "multiprocessing", "concurrent", "threading"), _ALONE),
    **dict.fromkeys(("glob", "shutil", "tempfile", "shelve", "dbm", "fileinput"), NO_FILES),
}
_NOT_LOADED = {
    *("antigravity", "this", "idlelib", "tkinter", "turtle", "turtledemo", "ensurepip", "venv"),
    *("pydoc", "pydoc_data", "_pyrepl", "pdb", "doctest", "unittest", "multiprocessing"),
    *("wsgiref", "xmlrpc", "curses", "ctypes", "webbrowser", "rlcompleter", "dbm", "_pydecimal"),
}


def why_missing(module: str) -> str | None:
    parts = module.split(".")
    within = (".".join(parts[: end + 1]) for end in range(len(parts)))
    advice = next((CANNOT_WORK[name] for name in within if name in CANNOT_WORK), None)
    if advice is None and module in sys.modules:
        return None
    advice = advice or "it has the standard library alone, and no package can be added"
    return f"the sandbox has no module {module!r}: {advice}"


def guarded_import(
    name: str, scope: Any = None, local: Any = None, names: Any = (), level: int = 0
) -> Any:
    if problem := why_missing(name):
        raise ModuleNotFoundError(problem, name=name)
    return __import__(name, scope, local, names, level)


def _load(name: str) -> None:
    with suppress(Exception):  # It needs what WebAssembly lacks.
        module = importlib.import_module(name)
        for inner in pkgutil.iter_modules(getattr(module, "__path__", ())):
            if inner.name != "__main__":
                _load(f"{name}.{inner.name}")


class _Environment(Mapping[str, str]):
    """Empty for the library, which looks for its own switches there."""

    def __getitem__(self, name: str) -> str:
        self._refuse_the_tool()
        raise KeyError(name)

    def __iter__(self) -> Iterator[str]:
        self._refuse_the_tool()
        return iter(())

    def __len__(self) -> int:
        return 0

    def _refuse_the_tool(self) -> None:
        frame = sys._getframe(2)
        while frame.f_back and frame.f_globals.get("__name__") in ("os", "collections.abc"):
            frame = frame.f_back
        if frame.f_code.co_filename == CODE:
            raise PermissionError(NO_ENVIRONMENT)


class _Printed(io.TextIOBase):
    def write(self, text: str) -> int:
        ask("print", text[-10_000:].encode(errors="replace").decode())
        return len(text)


class _Loop(asyncio.BaseEventLoop):
    """Has timers and no sockets."""

    def __init__(self) -> None:
        super().__init__()
        self._selector = self

    def select(self, seconds: float | None) -> None:
        if seconds is None:
            raise RuntimeError("every task waits for another")
        _sleep(seconds)

    def _process_events(self, events: object) -> None: ...

    def _write_to_self(self) -> None: ...


def _sleep(seconds: float) -> None:
    if not seconds >= 0:
        raise ValueError("sleep length must be non-negative")
    ask("sleep", seconds)


def _zone(key: str) -> io.BytesIO:
    if (data := ask("zone", key)) is None:
        raise zoneinfo.ZoneInfoNotFoundError(f"No time zone found with key {key}")
    return io.BytesIO(base64.b64decode(data))


def _no_files(event: str, arguments: object) -> None:
    if event in ("open", "os.listdir", "os.scandir", "os.mkdir", "os.remove", "os.rename"):
        raise PermissionError(NO_FILES)


def prepare() -> None:
    with warnings.catch_warnings(action="ignore"):
        for name in sorted(sys.stdlib_module_names - _NOT_LOADED):
            _load(name)
    # The import system would look for files.
    sys.meta_path.clear()
    zoneinfo.reset_tzpath([])
    vars(sys.modules["zoneinfo._common"]).update(load_tzdata=_zone)
    vars(zoneinfo).update(available_timezones=lambda: set(ask("zones")))
    vars(asyncio.events).update(new_event_loop=_Loop)
    vars(asyncio).update(new_event_loop=_Loop)
    vars(time).update(sleep=_sleep)


def enter() -> None:
    vars(os).update(environ=_Environment())
    sys.stdout = sys.stderr = _Printed()
    sys.stdin = io.StringIO()
    sys.addaudithook(_no_files)

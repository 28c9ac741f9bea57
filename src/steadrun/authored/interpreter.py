"""CPython as a WebAssembly component: built on this machine at first use, and then kept."""

import fcntl
import hashlib
import logging
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from importlib.metadata import version
from pathlib import Path

import wasmtime
from wasmtime.component import Component

GUEST = Path(__file__).with_name("guest")
_SOURCES = ("app.py", "library.py", "prelude.py", "world.wit")
_COMPONENTIZE = "import sys, componentize_py; sys.exit(componentize_py.script())"

log = logging.getLogger(__name__)


class NotBuilt(Exception):
    pass


def new_engine() -> wasmtime.Engine:
    config = wasmtime.Config()
    config.epoch_interruption = True
    return wasmtime.Engine(config)


def load(engine: wasmtime.Engine) -> Component:
    try:
        return Component.deserialize_file(engine, str(built()))
    except wasmtime.WasmtimeError:  # It was damaged, or made for another processor.
        built().unlink(missing_ok=True)
        return Component.deserialize_file(engine, str(built()))


def built() -> Path:
    """Return the compiled interpreter. Of the processes that find none, one builds it."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "steadrun"
    if (target := folder / f"python-{_fingerprint()}.cwasm").exists():
        return target
    try:
        # The file is machine code, so nobody else may write here.
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with (folder / "python.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not target.exists():
                log.warning("building the sandbox of authored tools, once: about a minute")
                with tempfile.TemporaryDirectory(dir=folder) as work:
                    _build(Path(work)).replace(target)
    except OSError as error:
        raise NotBuilt(f"{error}. Set XDG_CACHE_HOME to a folder that can be written") from None
    return target


@cache
def _fingerprint() -> str:
    parts = [version("componentize-py"), version("wasmtime"), platform.machine()]
    parts += [(GUEST / name).read_text("utf-8") for name in _SOURCES]
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:16]


def _build(work: Path) -> Path:
    for name in _SOURCES:
        shutil.copy(GUEST / name, work)
    # With this as its environment, it finds no package of the host's and no secret to bake in.
    (work / "empty" / "site-packages").mkdir(parents=True)
    environment = {"VIRTUAL_ENV": str(work / "empty"), "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", _COMPONENTIZE, "-d", "world.wit", "componentize", "app"]
    done = subprocess.run(command, cwd=work, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise NotBuilt(done.stderr.strip()[-2000:])
    compiled = work / "python.cwasm"
    with compiled.open("wb") as file:
        file.write(Component.from_file(new_engine(), work / "index.wasm").serialize())
        file.flush()
        os.fsync(file.fileno())
    return compiled


if __name__ == "__main__":
    print(built())

"""REFs: the names by which an agent is found, now and when its run is resumed."""

import os
import sys
import threading
from contextlib import chdir, nullcontext
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from steadrun.actors.code import loading
from steadrun.errors import Refused, SetupError, explain
from steadrun.events.run import Origin
from steadrun.events.transcript import digest_of
from steadrun.profiles.presets import PRESETS
from steadrun.runtime.agent import Agent
from steadrun.tools.function import FILE_MODULES

FORMS = f"a preset ({', '.join(PRESETS)}), file.py, file.py:name or module:name"

_importing = threading.RLock()
_file_versions: dict[str, bytes] = {}


@dataclass(frozen=True)
class Found:
    agent: Agent
    origin: Origin


def find(agent: Agent | str | os.PathLike[str]) -> Found:
    if isinstance(agent, Agent):
        return Found(agent, _origin_of(agent, agent._declared_in))
    if not isinstance(agent, (str, os.PathLike)):
        raise SetupError(f"an agent is an Agent or a REF, not {type(agent).__name__}")
    return _load(os.fspath(agent).strip(), os.getcwd())


def find_again(origin: Origin, run_id: str) -> Found:
    remedy = f"name the agent of run {run_id} with --agent (in Python, agent=)"
    if origin.ref is None:
        raise Refused(f"the agent was not a top-level variable of a file: {remedy}")
    if not os.path.isdir(origin.cwd):
        raise Refused(f"the run's working directory {origin.cwd} is gone: {remedy}")
    try:
        with _importing, nullcontext() if origin.cwd == os.getcwd() else chdir(origin.cwd):
            return _load(origin.ref, origin.import_root or origin.cwd)
    except SetupError as error:
        raise Refused(f"{error}; or {remedy}") from None


def _load(ref: str, import_root: str) -> Found:
    if preset := PRESETS.get(name := ref.lower()):
        agent = Agent(name, instructions=preset.instructions, budget=preset.budget)
        return Found(agent, Origin(ref=name, cwd=os.getcwd()))
    source, _, variable = (ref, "", "") if ref.lower().endswith(".py") else ref.rpartition(":")
    if not source:
        raise SetupError(f"cannot find the agent {ref!r}: give {FORMS}")
    try:
        with _importing, loading(source):
            if source.lower().endswith(".py"):
                module = _from_file(Path(source).expanduser().resolve())
            else:
                _put_on_path(import_root)
                module = import_module(source)
    except (Exception, SystemExit) as error:
        raise SetupError(f"cannot load the agent {ref}: {explain(error)}") from None
    agent = _pick(vars(module), source, variable)
    return Found(agent, _origin_of(agent, vars(module)))


def _from_file(path: Path) -> ModuleType:
    """Run the file as a module, once for each version of its text."""
    source = path.read_bytes()
    name = FILE_MODULES + digest_of(os.fsencode(path)).hex()
    if _file_versions.get(name) != digest_of(source):
        _put_on_path(str(path.parent))
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(path)
        _file_versions.pop(name, None)
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
        _file_versions[name] = digest_of(source)
    return sys.modules[name]


def _put_on_path(folder: str) -> None:
    if folder not in sys.path:
        sys.path.insert(0, folder)


def _pick(variables: dict[str, Any], source: str, wanted: str) -> Agent:
    agents = {name: value for name, value in variables.items() if isinstance(value, Agent)}
    if wanted in agents:
        return agents[wanted]
    if not wanted and len(set(agents.values())) == 1:
        return next(iter(agents.values()))
    if not agents:
        raise SetupError(f"{source} has no Agent among its top-level variables")
    problem = f"has no Agent named {wanted!r}" if wanted else "has several agents"
    raise SetupError(f"{source} {problem}: use {' or '.join(f'{source}:{n}' for n in agents)}")


def _origin_of(agent: Agent, variables: dict[str, Any]) -> Origin:
    """Work out a REF from the module in which the agent was made, or else from the script."""
    for scope in (variables, vars(sys.modules["__main__"])):
        name = next((name for name, value in list(scope.items()) if value is agent), None)
        file, spec = scope.get("__file__"), scope.get("__spec__")
        if name is None or not file or not file.lower().endswith(".py"):
            continue
        path = Path(file).resolve()
        if spec is None:
            return Origin(ref=f"{path}:{name}", cwd=os.getcwd())
        root = path.parents[spec.name.count(".") + (path.stem == "__init__")]
        return Origin(ref=f"{spec.name}:{name}", cwd=os.getcwd(), import_root=str(root))
    return Origin(ref=None, cwd=os.getcwd())

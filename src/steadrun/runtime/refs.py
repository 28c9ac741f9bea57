"""REFs: the names by which an agent is found, now and when its run is resumed."""

import os
import sys
from collections.abc import Iterable
from contextlib import chdir, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote_to_bytes

from steadrun.errors import Refused, SetupError
from steadrun.events.flows import FLOW_SKILLS
from steadrun.events.run import Origin
from steadrun.profiles.blueprint import Blueprint
from steadrun.profiles.documents import plain_key, read_text
from steadrun.profiles.modules import importing, load_module
from steadrun.profiles.parts import agents_below
from steadrun.profiles.profile_files import ProfileFile
from steadrun.profiles.root import SUFFIXES, Root
from steadrun.settings import Settings
from steadrun.yaml_input import parse_yaml

FORMS = "a preset (such as chat or coder), file.yaml, file.py, file.py:name or module:name"

AgentOrRef = Blueprint | str | os.PathLike[str]


@dataclass(frozen=True)
class Found:
    agent: Blueprint
    origin: Origin


@dataclass(frozen=True)
class Prepared:
    agent: AgentOrRef | Found
    identity: tuple[str | None, ...]
    """Equal for the same agent on the same model."""
    name: str
    fingerprint: str
    only_reads: bool


def find(agent: AgentOrRef | Found, settings: Settings) -> Found:
    if isinstance(agent, Found):
        return agent
    if isinstance(agent, Blueprint):
        return Found(agent, _origin_of(agent, agent._declared_in))
    if not isinstance(agent, (str, os.PathLike)):
        raise SetupError(f"an agent is an Agent or a REF, not {type(agent).__name__}")
    return _load(Root.of(settings), os.fspath(agent).strip(), Path.cwd())


def find_again(origin: Origin, run_id: str, settings: Settings) -> Blueprint:
    remedy = f"name the agent of run {run_id} with --agent (in Python, agent=)"
    if origin.ref is None:
        raise Refused(f"the agent was not a top-level variable of a file: {remedy}")
    if not os.path.isdir(origin.cwd):
        raise Refused(f"the run's working directory {origin.cwd} is gone: {remedy}")
    try:
        with importing, nullcontext() if origin.cwd == os.getcwd() else chdir(origin.cwd):
            return _load(
                Root.of(settings), origin.ref, Path(origin.import_root or origin.cwd)
            ).agent
    except SetupError as error:
        raise Refused(f"{error}; or {remedy}") from None


def _load(root: Root, ref: str, folder: Path, within: tuple[Path, ...] = ()) -> Found:
    if ref.partition("+")[0].lower() in FLOW_SKILLS:
        return _flow_skill(root, ref, folder)
    if ref.lower().endswith(SUFFIXES):
        path = (folder / Path(ref).expanduser()).resolve()
        return Found(_from_profile(root, path, within), Origin(ref=str(path), cwd=os.getcwd()))
    if ref.lower() in root.names("profiles"):
        agent = _from_profile(root, root.find("profiles", ref), within)
        return Found(agent, Origin(ref=ref.lower(), cwd=os.getcwd()))
    source, _, variable = (ref, "", "") if ref.lower().endswith(".py") else ref.rpartition(":")
    if not source:
        raise SetupError(f"cannot find the agent {ref!r}: give {FORMS}")
    variables = vars(load_module(source, folder))
    agent = _pick(variables, source, variable)
    return Found(agent, _origin_of(agent, variables))


def _from_profile(root: Root, path: Path, within: tuple[Path, ...]) -> Blueprint:
    if _is_a_flow(path):
        from steadrun.flows.agents import flow_arguments

        arguments = flow_arguments(path, partial(_agent_of, root), within)
    else:
        arguments = ProfileFile(path, root, partial(_agent_of, root), within).arguments()
    try:
        return Blueprint(**arguments)
    except SetupError as error:
        raise SetupError(f"{path}: {error}") from None


def flow_skill_ref(skill: str, blocks: Iterable[Path]) -> str:
    """Name one of the flow skills, with the files of the blocks that it may use."""
    return "+".join([skill, *(quote(os.fsencode(path.expanduser().resolve())) for path in blocks)])


def _flow_skill(root: Root, ref: str, folder: Path) -> Found:
    from steadrun.flows.skills import skill_arguments

    skill, *files = ref.split("+")
    paths = [folder / Path(os.fsdecode(unquote_to_bytes(file))).expanduser() for file in files]
    agent = Blueprint(**skill_arguments(skill.lower(), paths, root, partial(_agent_of, root)))
    return Found(agent, Origin(ref=flow_skill_ref(skill.lower(), paths), cwd=os.getcwd()))


def _is_a_flow(path: Path) -> bool:
    data = parse_yaml(read_text(path), path)
    return isinstance(data, dict) and not {"nodes", "edges"}.isdisjoint(map(plain_key, data))


def _agent_of(root: Root, ref: str, folder: Path, within: tuple[Path, ...]) -> Blueprint:
    return _load(root, ref, folder, within).agent


def _pick(variables: dict[str, Any], source: str, wanted: str) -> Blueprint:
    agents = {name: value for name, value in variables.items() if isinstance(value, Blueprint)}
    if wanted in agents:
        return agents[wanted]
    if not agents:
        raise SetupError(f"{source} has no Agent among its top-level variables")
    # Those that another in the file hands work to are its parts, not candidates.
    tops = set(agents.values()) - {
        part for agent in agents.values() for part in agents_below(agent)
    }
    if not wanted and len(tops) == 1:
        return tops.pop()
    problem = f"has no Agent named {wanted!r}" if wanted else "has several agents"
    raise SetupError(f"{source} {problem}: use {' or '.join(f'{source}:{n}' for n in agents)}")


def _origin_of(agent: Blueprint, variables: dict[str, Any]) -> Origin:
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

"""Skills: folders that hold a SKILL.md, with YAML front matter above the instructions."""

import json
import logging
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from steadrun.errors import SetupError
from steadrun.events.checks import SkillLoaded
from steadrun.events.profile import SkillSpec
from steadrun.profiles.documents import nearest, plain_key, read_text, validated
from steadrun.profiles.root import Resource, Root, entries
from steadrun.yaml_input import parse_yaml

EVERY_SKILL = "*"

_FRONT_MATTER = re.compile(r"\A\s*---[ \t]*\n(.*?)\n---[ \t]*(?:\n|\Z)(.*)", re.DOTALL)
# People write `description: Deploy guide: for releases`, which is not YAML until it is quoted.
_BARE_DESCRIPTION = re.compile(r"^(description:[ \t]+)([^\s'\">|].*(?:\n[ \t]+\S.*)*)", re.M | re.I)

log = logging.getLogger(__name__)


def _listed(separators: str) -> BeforeValidator:
    def split(value: Any) -> Any:
        words = re.split(separators, value) if isinstance(value, str) else None
        return value if words is None else [word.strip() for word in words if word.strip()]

    return BeforeValidator(split)


class _Header(Resource):
    name: Annotated[str, Field(pattern=r"^[\w][\w .-]{0,63}$")] | None = None
    description: Annotated[str, Field(min_length=1)]
    allowed_tools: Annotated[tuple[str, ...] | None, _listed(r"[,\s]")] = None
    keywords: Annotated[tuple[str, ...], _listed(",")] = ()


@dataclass(frozen=True)
class Skill:
    spec: SkillSpec
    path: Path
    about: Resource
    loaded: SkillLoaded
    """It travels to the actor, which may lack the file, and enters the log only if chosen."""


def skills_of(sources: Iterable[str | os.PathLike[str]], root: Root) -> dict[str, Skill]:
    """A source is a name in the root, `*` for all there, a skill's folder or a folder of those."""
    found: dict[str, Skill] = {}
    for source in sources:
        path = Path(source).expanduser()
        if source == EVERY_SKILL:
            found |= _in_root(root)
        elif isinstance(source, str) and len(path.parts) == 1 and source.lower() in _folders(root):
            found |= _named(_skill(_file_in(_folders(root)[source.lower()], root)))
        elif path.is_file() or (path.is_dir() and _files_in(path, root)):
            found |= _named(_skill(path if path.is_file() else _file_in(path, root)))
        elif path.is_dir():
            found |= _those_that_load(sorted(path.iterdir()), root)
        else:
            raise SetupError(
                f"there is no skill {str(source)!r}: {nearest(str(source), _folders(root))}"
            )
    return found


def _folders(root: Root) -> dict[str, Path]:
    folders = (path for folder in reversed(root.folders) for path in entries(folder, "skills"))
    return {path.name.lower(): path for path in folders if path.is_dir()}


def _in_root(root: Root) -> dict[str, Skill]:
    return _those_that_load(_folders(root).values(), root)


def _those_that_load(folders: Iterable[Path], root: Root) -> dict[str, Skill]:
    found: dict[str, Skill] = {}
    for folder in folders:
        if folder.is_dir() and (files := _files_in(folder, root)):
            try:
                found |= _named(_skill(files[0]))
            except SetupError as error:
                log.warning("a skill is left out: %s", error)
    return found


def _named(skill: Skill) -> dict[str, Skill]:
    return {skill.spec.name: skill}


def _files_in(folder: Path, root: Root) -> list[Path]:
    present = {path.name.lower(): path for path in folder.iterdir()}
    return [present[name] for stem in root.stems("skill") if (name := f"{stem}.md") in present]


def _file_in(folder: Path, root: Root) -> Path:
    if not (files := _files_in(folder, root)):
        raise SetupError(f"{folder} holds no SKILL.md")
    return files[0]


def _skill(path: Path) -> Skill:
    header, body = _read(path := path.resolve())
    name, description = (
        (header.name or path.parent.name).lower(),
        " ".join(header.description.split()),
    )
    if any(not re.fullmatch(r"skill\..*md", entry.name, re.I) for entry in path.parent.iterdir()):
        body += f"\n\nThis skill's other files are in {path.parent}."
    loaded = SkillLoaded(name=name, instructions=body, allowed_tools=header.allowed_tools)
    return Skill(
        SkillSpec(name=name, description=description, keywords=header.keywords),
        path,
        header,
        loaded,
    )


def _read(path: Path) -> tuple[_Header, str]:
    if not (parts := _FRONT_MATTER.match(read_text(path))):
        raise SetupError(f"{path} must begin with front matter, between two lines of ---")
    quoted = _BARE_DESCRIPTION.sub(lambda m: m[1] + json.dumps(m[2], ensure_ascii=False), parts[1])
    data = parse_yaml(f"\n{quoted}", path)
    if isinstance(data, dict):
        nested = next((v for k, v in data.items() if plain_key(k) == "metadata"), None)
        data = {**nested, **data} if isinstance(nested, dict) else data
        # Other programs' keys are passed over, but not one that looks like a misspelling of ours.
        ours = list(_Header.model_fields)
        data = {k: v for k, v in data.items() if get_close_matches(plain_key(k), ours, cutoff=0.75)}
    return validated(_Header, data, path), parts[2].strip()

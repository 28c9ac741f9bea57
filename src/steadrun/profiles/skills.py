"""Skills: folders that hold a SKILL.md, with YAML front matter above the instructions."""

import json
import logging
import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from steadrun.errors import SetupError
from steadrun.events.checks import SkillLoaded
from steadrun.events.profile import SkillSpec, ToolSpec
from steadrun.profiles.documents import nearest, plain_key, read_text, validated
from steadrun.profiles.foreign_tools import entries_in, patterns_for
from steadrun.profiles.root import Resource, Root, entries
from steadrun.projections.setup import is_allowed
from steadrun.tools.capabilities import FAMILIES
from steadrun.yaml_input import parse_yaml

EVERY_SKILL = "*"

_FRONT_MATTER = re.compile(r"\A\s*---[ \t]*\n(.*?)\n---[ \t]*(?:\n|\Z)(.*)", re.DOTALL)
# People write `description: Deploy guide: for releases`, which is not YAML until it is quoted.
_BARE_DESCRIPTION = re.compile(r"^(description:[ \t]+)([^\s'\">|].*(?:\n[ \t]+\S.*)*)", re.M | re.I)

_ENTRY = re.compile(r"^([\w-]+)[ \t]*:.*(?:\n(?:[ \t-].*)?$)*", re.M)
_IN_METADATA: dict[str, Any] = {
    "keywords": (str, list), "allowed_tools": (str, list), "version": (str, int, float),
    "owner": str, "scope": str,
}  # fmt: skip
_OWN_FOLDER = re.compile(r"\$\{(CLAUDE_)?SKILL_DIR\}|\{baseDir\}")

log = logging.getLogger(__name__)


def _listed(parse: Callable[[str], list[str]]) -> BeforeValidator:
    def split(value: Any) -> Any:
        words = parse(value) if isinstance(value, str) else None
        return value if words is None else [word.strip() for word in words if word.strip()]

    return BeforeValidator(split)


class _Header(Resource):
    name: Annotated[str, Field(pattern=r"^[\w][\w .-]{0,63}$")] | None = None
    description: Annotated[str, Field(min_length=1)]
    allowed_tools: Annotated[tuple[str, ...] | None, _listed(entries_in)] = None
    keywords: Annotated[tuple[str, ...], _listed(lambda text: text.split(","))] = ()
    disable_model_invocation: bool = False


@dataclass(frozen=True)
class Skill:
    spec: SkillSpec
    path: Path
    about: Resource
    loaded: SkillLoaded
    """It travels to the actor, which may lack the file, and enters the log only if chosen."""
    allowed: tuple[str, ...] = ()
    """Its `allowed-tools`, as written."""
    is_offered: bool = True
    """False if only a caller may choose it."""

    def loaded_for(self, tools: Sequence[ToolSpec]) -> SkillLoaded:
        def is_met(entry: str) -> bool:
            return any(is_allowed(spec.name, patterns_for(entry)) for spec in tools)

        unmatched = [entry for entry in self.allowed if not is_met(entry)]
        if len(unmatched) < len(self.allowed):
            # A skill of ours may name more built-in tools than one agent has.
            unmatched = [it for it in unmatched if it.partition("_")[0] not in FAMILIES]
        return self.loaded.model_copy(update={"unmatched": tuple(unmatched)})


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
    body = _OWN_FOLDER.sub(lambda _: str(path.parent), body)
    allowed = header.allowed_tools
    patterns = allowed and tuple(dict.fromkeys(it for one in allowed for it in patterns_for(one)))
    loaded = SkillLoaded(name=name, instructions=body, allowed_tools=patterns)
    return Skill(
        SkillSpec(name=name, description=description, keywords=header.keywords),
        path,
        header,
        loaded,
        allowed or (),
        not header.disable_model_invocation,
    )


def _read(path: Path) -> tuple[_Header, str]:
    if not (parts := _FRONT_MATTER.match(read_text(path))):
        raise SetupError(f"{path} must begin with front matter, between two lines of ---")
    # Other hosts' keys need not even be YAML. Their lines stay, so that an error's is the file's.
    ours = _ENTRY.sub(lambda m: m[0] if _is_ours(m[1]) else "\n" * m[0].count("\n"), parts[1])
    quoted = _BARE_DESCRIPTION.sub(lambda m: m[1] + json.dumps(m[2], ensure_ascii=False), ours)
    data = parse_yaml(f"\n{quoted}", path) or {}
    if isinstance(data, dict):
        nested = next((v for k, v in data.items() if plain_key(k) == "metadata"), None)
        data = {k: v for k, v in data.items() if plain_key(k) != "metadata" and _is_ours(k)}
        # Any key may be there, with any meaning.
        for key, value in nested.items() if isinstance(nested, dict) else ():
            is_free = plain_key(key) not in map(plain_key, data)
            if (
                is_free
                and plain_key(key) in _IN_METADATA
                and isinstance(value, _IN_METADATA[plain_key(key)])
            ):
                data[key] = value
    return validated(_Header, data, path), parts[2].strip()


def _is_ours(key: object) -> bool:
    """True also of what looks like a misspelling, but not of `short-description`."""
    name, known = plain_key(key), ["metadata", *_Header.model_fields]
    if any(name != it and it in name and len(name) > len(it) + 1 for it in known):
        return False
    return bool(get_close_matches(name, known, cutoff=0.75))

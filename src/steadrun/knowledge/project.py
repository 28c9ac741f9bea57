"""A picture of a project for prompts: its facts, its modules, and a map of each."""

import math
import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from pydantic import BaseModel, Field

from steadrun.knowledge.graph.index import Index
from steadrun.knowledge.graph.syntax import language_of
from steadrun.tools.code.walking import walk
from steadrun.tools.project import Project

MODULE_FILES, MAP_FILES = 60, 40
OTHER_SOURCES = {
    ".c", ".cc", ".cpp", ".cs", ".ex", ".h", ".java", ".kt", ".m", ".php",
    ".rb", ".rs", ".scala", ".sh", ".sql", ".swift",
}  # fmt: skip


class Module(BaseModel):
    id: str = Field(min_length=1)
    name: str = ""
    owned_files: list[str] = Field(min_length=1)


def source_files(project: Project, folder: str = ".") -> list[str]:
    paths = walk(project, project.folder(folder))
    return [
        path
        for path in paths
        if language_of(path) or posixpath.splitext(path)[1].lower() in OTHER_SOURCES
    ]


def facts_of(project: Project) -> dict[str, Any]:
    files = source_files(project)
    return {
        "name": project.root.name,
        "source_files": len(files),
        "file_types": dict(Counter(posixpath.splitext(path)[1] for path in files).most_common(8)),
        "folders": dict(Counter(posixpath.dirname(path) or "." for path in files).most_common(40)),
        "top_level": list(walk(project, project.root, 1))[:60],
    }


def modules_of(files: Sequence[str]) -> list[Module]:
    """A module for each folder below the one that holds them all."""
    return list(_by_folder(Module(id=".", owned_files=list(files)))) if files else []


def split(modules: Iterable[Module]) -> Iterator[Module]:
    for module in modules:
        if len(module.owned_files) <= MODULE_FILES:
            yield module
        elif len(parts := list(_by_folder(module))) > 1:
            yield from split(parts)
        else:
            size = math.ceil(
                len(module.owned_files) / math.ceil(len(module.owned_files) / MODULE_FILES)
            )
            for number, start in enumerate(range(0, len(module.owned_files), size), 1):
                yield Module(
                    id=f"{module.id} ({number})",
                    owned_files=module.owned_files[start : start + size],
                )


def _by_folder(module: Module) -> Iterator[Module]:
    common = posixpath.commonpath([posixpath.dirname(path) for path in module.owned_files])
    groups = defaultdict(list)
    for path in module.owned_files:
        first, is_deeper, _ = posixpath.relpath(path, common or ".").partition("/")
        groups[posixpath.join(common, first) if is_deeper else common or "."].append(path)
    return (Module(id=folder, owned_files=files) for folder, files in groups.items())


def map_of(module: Module, all_modules: Sequence[Module], index: Index) -> str:
    files = module.owned_files
    imports = Counter(
        name
        for path in files
        if path in index.files
        for name, _ in index.files[path].imports.values()
    )
    siblings = [other.name or other.id for other in all_modules if other is not module]
    lines = [
        f"Module: {module.name or module.id}. Analyse only this module.",
        f"Files ({len(files)}): {', '.join(files[:MAP_FILES])}",
        f"It imports: {', '.join(name for name, _ in imports.most_common(20)) or 'nothing known'}",
        f"Other modules, which others analyse: {', '.join(siblings[:MAP_FILES]) or 'none'}",
    ]
    return "\n".join(lines)


def rounds_for_module(files: int) -> int:
    return next(
        rounds for most, rounds in ((10, 18), (30, 26), (60, 34), (math.inf, 40)) if files <= most
    )


def rounds_for_project(files: int) -> int:
    """24 up to 40 files, 32 at 100 and 40 from 200."""
    return round(
        24 + 8 * (min(max(files, 40), 100) - 40) / 60 + 8 * (min(max(files, 100), 200) - 100) / 100
    )

"""The project's files, less what git ignores and what is protected."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from pathspec import GitIgnoreSpec

from steadrun.tools.code.source import MAX_FILE_BYTES
from steadrun.tools.project import Project, is_protected
from steadrun.tools.results import ToolError

_Rules = tuple[tuple[str, GitIgnoreSpec], ...]
"""Each ignore file with the folder that it governs, the innermost first."""


def walk(project: Project, folder: Path, depth: int = 200) -> Iterator[str]:
    """Yield paths from the root, in order. A folder's ends in a slash, and precedes its files."""
    rules = _with((), "", project.root / ".git/info/exclude")
    prefix = ""
    for part in folder.relative_to(project.root).parts:
        rules = _with(rules, prefix, project.root / prefix / ".gitignore")
        prefix += f"{part}/"
    return _walk(project, prefix, rules, depth, {project.name_of(p) for p in project.private})


def _walk(
    project: Project, prefix: str, rules: _Rules, depth: int, skip: set[str]
) -> Iterator[str]:
    try:
        entries = sorted(os.scandir(project.root / prefix), key=lambda entry: entry.name)
    except OSError:
        return
    rules = _with(rules, prefix, project.root / prefix / ".gitignore")
    for entry in entries:
        path = prefix + entry.name
        if is_protected(entry.name) or path in skip:
            continue
        if entry.is_dir(follow_symlinks=False):
            if not _ignored(rules, f"{path}/"):
                yield f"{path}/"
                if depth > 1:
                    yield from _walk(project, f"{path}/", rules, depth - 1, skip)
        elif _is_file(project, entry, path) and not _ignored(rules, path):
            yield path


def _is_file(project: Project, entry: os.DirEntry[str], path: str) -> bool:
    if not entry.is_symlink():
        return entry.is_file()
    try:
        return project.resolve(path).is_file()
    except (ToolError, OSError):
        return False


def _with(rules: _Rules, prefix: str, file: Path) -> _Rules:
    if not os.path.isfile(file) or file.is_symlink() or file.stat().st_size > MAX_FILE_BYTES:
        return rules
    patterns: list[Any] = []
    for line in file.read_text("utf-8-sig", "replace").splitlines():
        with suppress(ValueError):  # Git too passes over a line that is no pattern.
            patterns += GitIgnoreSpec.from_lines([line]).patterns
    return ((prefix, GitIgnoreSpec(patterns)), *rules)


def _ignored(rules: _Rules, path: str) -> bool:
    for prefix, spec in rules:
        if (verdict := spec.check_file(path[len(prefix) :]).include) is not None:
            return verdict
    return False

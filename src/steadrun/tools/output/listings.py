"""Matches of a search, and lists of files."""

import re
from collections import defaultdict

from steadrun.tools.output.summary import Summary
from steadrun.wording import counted

MATCH_CHARACTERS = 200

_COMPLAINT = re.compile(r"(grep|rg|find|ls): |Binary file |\[[\d,]+ bytes were not kept")


def _apart(lines: list[str]) -> tuple[list[str], list[str]]:
    """Return the program's complaints, and the rest."""
    complaints = [line for line in lines if _COMPLAINT.match(line)]
    return complaints, [line for line in lines if not _COMPLAINT.match(line)]


def matches(lines: list[str]) -> Summary | None:
    complaints, rest = _apart(lines)
    files: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for line in dict.fromkeys(rest):
        if not (match := re.fullmatch(r"([^:]*[./][^:]*):(\d+):(.*)", line)):
            return None
        files[match[1]][match[3].strip()[:MATCH_CHARACTERS]].append(match[2])
    found = [
        line
        for path, texts in files.items()
        for line in (path, *(f"  {','.join(at)}: {text}" for text, at in texts.items()))
    ]
    tally = f"{counted(len(set(rest)), 'match', 'matches')} in {counted(len(files), 'file')}"
    return Summary([tally, *complaints], found, failed=bool(complaints))


def tree(lines: list[str]) -> Summary | None:
    complaints, paths = _apart(lines)
    # Columns mean that more than names was asked for.
    if any(re.search(r"\t|  |^ ", path) for path in paths):
        return None
    return _tree(paths, complaints)


def recursive_ls(lines: list[str]) -> Summary | None:
    complaints, rest = _apart(lines)
    if not rest[0].endswith(":") or any(line.startswith("total ") for line in rest):
        return None
    paths, folder = [], ""
    for previous, line in zip(["", *rest], rest, strict=False):
        if line.endswith(":") and not previous:
            folder = line[:-1]
        elif line:
            paths.append(f"{folder}/{line}")
    return _tree(paths, complaints)


def _tree(paths: list[str], complaints: list[str]) -> Summary:
    folders: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for path in paths:
        *parents, name = (part for part in path.removeprefix("./").split("/") if part)
        for depth in range(len(parents)):
            folders.setdefault(tuple(parents[:depth]), [])
        folders[tuple(parents)].append(name)
    lines = []
    for folder, names in sorted(folders.items()):
        files = ", ".join(sorted(n for n in names if n != "." and (*folder, n) not in folders))
        lines.append(f"{'  ' * len(folder)}{folder[-1] if folder else '.'}/ {files}".rstrip())
    return Summary(
        [counted(len(paths), "entry", "entries"), *complaints], lines, failed=bool(complaints)
    )

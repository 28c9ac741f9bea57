"""Checking citations: the lines were really read, and the code still says so."""

import re
from collections.abc import Iterable, Sequence

from pydantic import JsonValue

from steadrun.events.knowledge import Citation
from steadrun.knowledge.collector import CITATIONS, Collection, within_reach
from steadrun.knowledge.ledger import Evidence
from steadrun.knowledge.recipes import Recipe
from steadrun.tools.code.source import Source, load
from steadrun.tools.context import ToolContext
from steadrun.tools.project import Project
from steadrun.tools.results import ToolError

MAX_CITED_LINES = 200
HOW = "Cite E-3@5-12 for lines 5 to 12 of the file in result E-3, or path:5-12."

_RANGE = r"L?(\d{1,9})(?:\s*[-\u2013]\s*L?(\d{1,9}))?"
_BY_LABEL = re.compile(rf"\[?(E-\d+)\]?(?:@{_RANGE})?", re.I)
_BY_PATH = re.compile(rf"(?:\./)?(.+?)(?::{_RANGE})?")


def work_of(context: ToolContext) -> Collection:
    if context._store is None or context._run is None:
        raise ToolError("evidence is available only inside a run.", "unavailable")
    return within_reach(context._store, context._run)


def as_facts(citations: Iterable[Citation]) -> dict[str, JsonValue]:
    return {CITATIONS: [citation.model_dump() for citation in citations]}


def cited(refs: Sequence[str], work: Collection, project: Project) -> tuple[Citation, ...]:
    if not refs:
        raise ToolError(f"it cites no evidence. {HOW}")
    return tuple(
        dict.fromkeys(found for ref in refs for found in _resolved(ref.strip(), work, project))
    )


def entry_of(label: str, work: Collection) -> Evidence:
    found = next((entry for entry in reversed(work.entries) if entry.label == label.upper()), None)
    if found is None:
        known = ", ".join(dict.fromkeys(entry.label for entry in work.entries[-20:])) or "none yet"
        raise ToolError(f"there is no evidence {label}. Entries: {known}.", "not-found")
    return found


def _resolved(ref: str, work: Collection, project: Project) -> list[Citation]:
    if named := _BY_LABEL.fullmatch(ref):
        shown = entry_of(named[1], work).lines
    elif named := _BY_PATH.fullmatch(ref):
        seen = {
            n: text for entry in work.entries for n, text in entry.lines.get(named[1], {}).items()
        }
        shown = {named[1]: seen} if seen else {}
    if not named or not shown:
        raise ToolError(f"{ref!r} shows no lines that you have read. Read them first. {HOW}")
    if named[2] is None:
        return [
            _checked(project, path, lines, *_first_stretch(lines)) for path, lines in shown.items()
        ]
    start, end = int(named[2]), int(named[3] or named[2])
    if not 0 <= end - start < MAX_CITED_LINES:
        raise ToolError(f"{ref!r} must be a range of 1 to {MAX_CITED_LINES} lines.")
    holders = [
        path for path, lines in shown.items() if all(n in lines for n in range(start, end + 1))
    ]
    if len(holders) != 1:
        problem = (
            f"could be {' or '.join(holders)}: cite the path"
            if holders
            else "has lines that you never read"
        )
        raise ToolError(f"{ref!r} {problem}.")
    return [_checked(project, holders[0], shown[holders[0]], start, end)]


def _first_stretch(lines: dict[int, str]) -> tuple[int, int]:
    start = end = min(lines)
    while end + 1 in lines and end + 1 - start < MAX_CITED_LINES:
        end += 1
    return start, end


def _checked(project: Project, path: str, seen: dict[int, str], start: int, end: int) -> Citation:
    source = _source(project, path)
    now = source.lines[start - 1 : end] if source else []
    if len(now) != end - start + 1 or not all(
        map(_same, now, (seen[n] for n in range(start, end + 1)))
    ):
        raise ToolError(f"{path}:{start}-{end} has changed since it was read. Read it again.")
    return Citation(path=path, start=start, end=end, text="\n".join(now))


def _same(line: str, shown: str) -> bool:
    """A search shows only part of a long line, and marks the cut."""
    part = shown.strip("…")
    return line.rstrip() == shown.rstrip() or (part != shown and part in line)


def _source(project: Project, path: str) -> Source | None:
    try:
        return load(project, project.resolve(path))
    except ToolError:
        return None


def is_fresh(citation: Citation, project: Project) -> bool:
    """Lines that have only moved are still true."""
    source = _source(project, citation.path)
    return source is not None and f"\n{citation.text}\n" in "\n".join(["", *source.lines, ""])


def hashes_of(recipe: Recipe, project: Project) -> dict[str, str]:
    sources = {citation.path: _source(project, citation.path) for citation in recipe.citations}
    return {path: source.fingerprint.sha256 if source else "" for path, source in sources.items()}


def is_stale(recipe: Recipe, project: Project) -> bool:
    """Its code has changed, and nobody has judged it against the files as they now are."""
    changed = not all(is_fresh(citation, project) for citation in recipe.citations)
    return changed and hashes_of(recipe, project) != recipe.judged_files


def cited_finding(
    references: Sequence[str], context: ToolContext
) -> tuple[tuple[str, ...], dict[str, JsonValue]]:
    """Return what a finding cites: as paths, and as facts for its result."""
    citations = cited(references, work_of(context), Project.here(context))
    return tuple(map(str, citations)), as_facts(citations)

"""Searching the project, and laying out what was found."""

import json
import re
import subprocess
import sys
from itertools import chain, zip_longest
from typing import Any

from pathspec import GitIgnoreSpec

from steadrun.tools.code import scanner
from steadrun.tools.code.source import MAX_FILE_BYTES
from steadrun.tools.code.walking import walk
from steadrun.tools.project import Project
from steadrun.tools.results import ToolError
from steadrun.wording import counted

SEARCH_SECONDS = 20.0


def search(
    project: Project,
    patterns: list[str],
    glob: str | None,
    regex: bool,
    keep: int,
    around: int,
    secrets: list[str],
) -> str:
    for pattern in patterns:
        if "\n" in pattern:
            raise ToolError("a pattern matches within one line, so it cannot hold a line break.")
        try:
            re.compile(pattern if regex else "")
        except (re.error, OverflowError, RecursionError) as error:
            raise ToolError(f"{pattern!r} is not a regular expression: {error}.") from None
    files = [path for path in walk(project, project.root) if not path.endswith("/")]
    if glob:
        files = list(map(str, _selection(glob).match_files(files)))
        if not files:
            return f"No file matches the glob {glob}."
    found = _scan(
        project,
        files=files,
        patterns=patterns,
        regex=regex,
        keep=keep,
        around=around,
        secrets=secrets,
    )
    matches = sorted(list(filter(None, chain(*zip_longest(*found["kept"]))))[:keep])
    tally = f"{counted(found['total'], 'match', 'matches')} in {counted(found['files'], 'file')}"
    heading = tally if matches else "No matches"
    if len(matches) < found["total"]:
        heading += f"; showing {len(matches)}"
    if found["skipped"]:
        heading += f" (skipped {counted(found['skipped'], 'file')}: too large or unreadable)"
    if not (matches or regex) and any(
        re.search(r"\\[bdsw.(]|\.[*+]|\||^\^|\$$", p) for p in patterns
    ):
        heading += ". For a regular expression, set regex=true"
    return "\n".join([f"{heading}.", *_laid_out(matches)])


def _selection(glob: str) -> GitIgnoreSpec:
    globs = [glob.removeprefix("./")]
    if braces := re.fullmatch(r"(.*)\{([^{}]*)\}(.*)", globs[0]):
        globs = [braces[1] + choice + braces[3] for choice in braces[2].split(",")]
    try:
        return GitIgnoreSpec.from_lines(["*", *globs] if glob.startswith("!") else globs)
    except ValueError:
        raise ToolError(f"{glob!r} is not a valid glob.") from None


def _scan(project: Project, **job: Any) -> Any:
    try:
        done = subprocess.run(
            [sys.executable, "-I", "-S", scanner.__file__],
            input=json.dumps({**job, "max_bytes": MAX_FILE_BYTES}).encode(),
            cwd=project.root,
            capture_output=True,
            timeout=SEARCH_SECONDS,
            check=True,
        )
    except subprocess.TimeoutExpired:
        problem = f"the search took over {SEARCH_SECONDS:g} s: simplify the pattern or give a glob."
        raise ToolError(problem, "timeout") from None
    return json.loads(done.stdout)


def _laid_out(matches: list[Any]) -> list[str]:
    """As grep does: a colon after the number of a matching line, a dash after its neighbours'."""
    hits = {(path, number) for path, number, _ in matches}
    lines = {(path, n): text for path, _, shown in matches for n, text in shown}
    lines |= {(path, n): text for path, hit, shown in matches for n, text in shown if n == hit}
    laid = []
    for (path, n), text in sorted(lines.items()):
        if (path, n) not in hits and (path, n - 1) not in lines:
            laid.append(path)  # Or the line would seem to follow the match above.
        laid.append(f"{path}:{n}: {text}" if (path, n) in hits else f"  {n}- {text}")
    return laid

"""A project's own instructions for agents."""

from contextlib import suppress
from itertools import islice

from steadrun.tools.code.source import load
from steadrun.tools.code.walking import walk
from steadrun.tools.project import Project
from steadrun.tools.results import ToolError

NAME = "AGENTS.md"
DEPTH, MOST_ENTRIES, MOST_OTHERS = 4, 5000, 20


def project_guidance(room: int) -> str:
    project, lines = Project.here(), []
    with suppress(ToolError, OSError):
        if text := "\n".join(load(project, project.resolve(NAME)).lines).strip():
            rest = f"\n[It goes on: read {NAME} for the rest.]" * (len(text) > room)
            lines.append(
                f"The project's {NAME}, which the user's own words outrank:\n{text[:room]}{rest}"
            )
    below = islice(walk(project, project.root, DEPTH), MOST_ENTRIES)
    if others := [path for path in below if path.endswith(f"/{NAME}")][:MOST_OTHERS]:
        lines.append(f"Before you work in its folder, read: {', '.join(others)}")
    return "\n\n".join(lines)

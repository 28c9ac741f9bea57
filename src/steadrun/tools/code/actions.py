"""The `code` tools, as the model sees them."""

from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Annotated

from pydantic import Field, PositiveInt

from steadrun.projections.files import Sighting, facts_of, facts_of_change, in_view, last_known
from steadrun.tools.code import reading, writing
from steadrun.tools.code.outlines import GRAMMARS, Kind, outline
from steadrun.tools.code.searching import search
from steadrun.tools.code.source import Source, load
from steadrun.tools.code.walking import walk
from steadrun.tools.context import ToolContext
from steadrun.tools.function import tool
from steadrun.tools.output.fitting import fitted, room_in
from steadrun.tools.parameters import AsList
from steadrun.tools.project import Project
from steadrun.tools.results import ToolError, ToolOutput
from steadrun.wording import counted

MAX_ENTRIES = 5000

_Text = Annotated[str, Field(min_length=1)]


@tool(effect="read")
def code_search(
    patterns: Annotated[list[_Text], Field(min_length=1, max_length=10), AsList],
    context: ToolContext,
    glob: str | None = None,
    max_results: Annotated[int, Field(ge=1, le=50)] = 10,
    context_lines: Annotated[int, Field(ge=0, le=10)] = 2,
    regex: bool = False,
) -> ToolOutput:
    """Find the project's lines that hold any of the patterns. Lower-case text matches any case."""
    keep = min(max_results, context._quota.matches)
    return fitted(
        search(
            Project.here(context), patterns, glob, regex, keep, context_lines, context._scrub.forms
        ),
        context,
    )


@tool(effect="read")
def code_read(
    context: ToolContext,
    path: str | None = None,
    file_paths: Annotated[list[str], Field(max_length=5), AsList] | None = None,
    start_line: PositiveInt | None = None,
    end_line: PositiveInt | None = None,
    max_lines: PositiveInt | None = None,
) -> ToolOutput:
    """Read a file, or several, with line numbers. A long file gives an outline: ask for lines."""
    paths = list(dict.fromkeys(filter(None, [path, *(file_paths or ())])))
    if not paths:
        raise ToolError("give a path, or file_paths.")
    project, span = Project.here(context), reading.Span(start_line, end_line, max_lines)
    parts: list[str] = []
    sightings: dict[str, Sighting] = {}
    for index, one in enumerate(paths):
        room = (room_in(context) - sum(len(part) + 2 for part in parts)) // (len(paths) - index)
        try:
            source = load(project, project.resolve(one, reading=True))
            text, sightings[source.name] = reading.read(source, span, context._past, room)
        except (ToolError, OSError) as error:
            if len(paths) == 1:
                raise
            text = f"Error: {error}"
        parts.append(text)
    output = fitted("\n\n".join(parts), context)
    if output.full:
        # Something was cut, so no line counts as seen.
        sightings = {name: Sighting(fingerprint=s.fingerprint) for name, s in sightings.items()}
    if not sightings:
        return replace(output, failure="invalid-input")
    return replace(output, facts=facts_of(sightings))


@tool(effect="read")
def code_outline(
    path: str,
    context: ToolContext,
    kinds: list[Kind] | None = None,
    max_depth: PositiveInt | None = None,
) -> ToolOutput:
    """List a source file's declarations with their line ranges."""
    project = Project.here(context)
    source = load(project, project.resolve(path, reading=True))
    declarations = outline(source)
    if declarations is None:
        raise ToolError(f"{source.name} has no outline. Outlines cover {' '.join(GRAMMARS)}.")
    lines = [
        str(found)
        for found in declarations
        if (not kinds or found.kind in kinds) and found.depth <= (max_depth or found.depth)
    ]
    heading = f"{source.name}: {_length(source)}, {counted(len(lines), 'declaration')}"
    return fitted("\n".join([heading, *lines]), context)


@tool(effect="read")
def code_structure(
    context: ToolContext, directory: str = ".", depth: Annotated[int, Field(ge=1, le=5)] = 3
) -> ToolOutput:
    """Show a directory as a tree."""
    project = Project.here(context)
    folder = project.folder(directory)
    above = len(folder.relative_to(project.root).parts)
    # A shallower tree tells more than a deep one with its middle cut out.
    for levels in range(depth, 0, -1):
        lines = [f"{project.name_of(folder)}/"]
        for path in islice(walk(project, folder, levels), MAX_ENTRIES):
            parts = path.rstrip("/").split("/")
            lines.append("  " * (len(parts) - above) + parts[-1] + "/" * path.endswith("/"))
        if len(lines) > MAX_ENTRIES:
            lines.append(f"[stopped at {MAX_ENTRIES} entries]")
        if levels < depth:
            lines.append(f"[cut to depth {levels}: ask for one directory]")
        if len(text := "\n".join(lines)) <= room_in(context):
            break
    return fitted(text, context)


@tool(effect="idempotent")
def code_write(
    path: str, content: str, context: ToolContext, create_directories: bool = False
) -> ToolOutput:
    """Create a file, or replace all of one whose every line you have read."""
    project = Project.here(context)
    done = writing.write(project, project.resolve(path), content, create_directories, context)
    return _changed("Wrote", done, reading.sighting_of(done.source, 1, len(done.source.lines)))


@tool(effect="idempotent")
def code_edit(path: str, old: _Text, new: str, context: ToolContext) -> ToolOutput:
    """Replace text that occurs exactly once in a file you have read. Edits apply in order."""
    project = Project.here(context)
    source = (done := writing.edit(project, project.resolve(path), old, new, context)).source
    # A model that knew the whole file still does.
    for seen in in_view(writing.past_of(context), source.name):
        if seen.start == 1 and seen.to_the_end:
            whole = reading.sighting_of(source, 1, len(source.lines), seen.since)
            return _changed("Edited", done, whole)
    return _changed("Edited", done, Sighting(fingerprint=source.fingerprint))


@tool(effect="idempotent")
def code_delete(path: str, context: ToolContext) -> ToolOutput:
    """Delete a text file that you have read."""
    project = Project.here(context)
    real = _not_a_link(project, path)
    facts = facts_of_change(project.name_of(real), writing.delete(project, real, context))
    return ToolOutput(f"Deleted {project.name_of(real)}.", facts=facts)


@tool(effect="idempotent")
def code_move(path: str, new_path: str, context: ToolContext) -> ToolOutput:
    """Move or rename a file. It never replaces another."""
    project = Project.here(context)
    change = writing.move(project, _not_a_link(project, path), project.resolve(new_path), context)
    facts = facts_of_change(change.path, change)
    known = last_known(writing.past_of(context), str(change.moved_from))
    if known and known.sha256 == change.after:
        facts |= facts_of({change.path: Sighting(fingerprint=known)})
    return ToolOutput(f"Moved {change.moved_from} to {change.path}.", facts=facts)


def _not_a_link(project: Project, path: str) -> Path:
    real = project.resolve(path)
    if (project.root / path).is_symlink():
        raise ToolError(f"{path} is a link to {project.name_of(real)}: use the terminal for it.")
    return real


def _changed(verb: str, done: writing.Written, sighting: Sighting) -> ToolOutput:
    name = done.source.name
    facts = facts_of({name: sighting}) | facts_of_change(name, done.change)
    return ToolOutput(f"{verb} {name}: it has {_length(done.source)}.", facts=facts)


def _length(source: Source) -> str:
    return counted(len(source.lines), "line")

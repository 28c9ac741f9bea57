"""The `evidence` tools, as the model sees them."""

import re
from typing import Annotated

from pydantic import Field

from steadrun.knowledge.citing import entry_of, work_of
from steadrun.knowledge.ranking import ranked, words
from steadrun.tools.context import ToolContext
from steadrun.tools.function import tool
from steadrun.tools.output.fitting import fitted
from steadrun.tools.results import ToolError, ToolOutput


@tool(effect="read")
def evidence_get(ref: str, context: ToolContext) -> ToolOutput:
    """Show an earlier result again, as it was: E-3, or only some of its file's lines, E-3@5-12."""
    if not (named := re.fullmatch(r"(E-\d+)(?:@(\d{1,9})(?:-(\d{1,9}))?)?", ref.strip(), re.I)):
        raise ToolError("give a label such as E-3, or E-3@5-12.")
    entry = entry_of(named[1], work_of(context))
    body = [entry.call.output]
    if named[2]:
        wanted = range(int(named[2]), int(named[3] or named[2]) + 1)
        body = [
            f"{path}:{n}|{text}"
            for path, lines in entry.lines.items()
            for n, text in lines.items()
            if n in wanted
        ]
    if not body:
        raise ToolError(f"{entry.label} showed none of those lines.", "not-found")
    return fitted(
        "\n".join([f"{entry.label} ({entry.call.tool}, sha256 {entry.sha256[:12]})", *body]),
        context,
    )


@tool(effect="read")
def evidence_search(
    query: str, context: ToolContext, limit: Annotated[int, Field(ge=1, le=8)] = 8
) -> ToolOutput:
    """Find the earlier results that mention something."""
    entries, wanted = work_of(context).entries, set(words(query))
    lines = []
    for position in ranked(query, [entry.call.output for entry in entries])[:limit]:
        best = max(
            entries[position].call.output.split("\n"),
            key=lambda line: len(wanted & set(words(line))),
        )
        lines.append(
            f"{entries[position].label} {', '.join(entries[position].lines)}: {best[:200]}"
        )
    return fitted("\n".join(lines) or "No evidence matches.", context)

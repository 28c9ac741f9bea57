"""The `tool` tools, as the model sees them."""

import json
from functools import partial
from typing import Annotated, Any

from pydantic import Field

from steadrun.authored import installing, registry
from steadrun.authored.guide import GUIDE
from steadrun.authored.search import ranked
from steadrun.authored.steps import place_of, stepwise
from steadrun.authored.verifying import verify
from steadrun.authored.wizard import conjure
from steadrun.tools.context import ToolContext
from steadrun.tools.function import tool
from steadrun.tools.results import ToolOutput
from steadrun.tools.screening import screened_by

_Text = Annotated[str, Field(max_length=8000)]


@tool(effect="read")
def tool_search(
    context: ToolContext, query: _Text = "", limit: Annotated[int, Field(ge=1, le=50)] = 10
) -> ToolOutput:
    """Find installed tools, which you can then call. An exact name gives that tool's source."""
    definitions = [entry.current.definition for entry in registry.entries(place_of(context)[0])]
    found: list[dict[str, Any]]
    if matches := [one for one in definitions if one.name.lower() == query.strip().lower()]:
        found = [{**one.content, "revision": one.revision} for one in matches]
    else:
        best = ranked(definitions, query)[:limit]
        matches = [one for _, one in best]
        found = [{"name": one.name, "description": one.description, "score": n} for n, one in best]
    specs = tuple(one.spec for one in matches)
    known = context._profile.tools if context._profile else ()
    return ToolOutput(
        json.dumps(found, ensure_ascii=False), tools=tuple(s for s in specs if s not in known)
    )


@tool(effect="idempotent")
def tool_wizard(request: _Text, context: ToolContext, url: _Text | None = None) -> ToolOutput:
    """Have a tool researched, written, installed and verified, in one step.

    Args:
        request: What it must do, with its inputs and its result.
        url: The API's OpenAPI document, or else its address or documentation.
    """
    return stepwise(context, partial(conjure, request, url))


@screened_by(installing.judge)
@tool(
    effect="idempotent",
    description=f"Install a tool, and run its examples. It is callable at your next step.\n{GUIDE}",
)
def tool_install(
    name: str,
    description: str,
    parameters: dict[str, Any],
    code: str,
    context: ToolContext,
    examples: list[dict[str, Any]] | None = None,
    source: dict[str, str] | None = None,
    uses_model: str | None = None,
    long_description: str | None = None,
    publisher: str | None = None,
    display: dict[str, Any] | None = None,
) -> ToolOutput:
    return stepwise(context, installing.install)


@tool(effect="idempotent")
def tool_verify(name: str, context: ToolContext) -> ToolOutput:
    """Run each example of an installed tool twice, and record whether the results agree."""
    return stepwise(context, partial(verify, name))

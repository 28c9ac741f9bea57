"""The `graph` tools, as the model sees them."""

from typing import Annotated

from pydantic import Field

from steadrun.knowledge.backends import CodeGraph, backends_of
from steadrun.knowledge.graph.index import index_of
from steadrun.knowledge.graph.queries import OF_USES, QueryType, SyntaxGraph
from steadrun.tools.context import ToolContext
from steadrun.tools.function import tool
from steadrun.tools.output.fitting import fitted
from steadrun.tools.project import Project
from steadrun.tools.results import ToolError, ToolOutput

UNSEEN = "It may still be used by a framework, by a computed name, or from outside the project."


@tool(effect="read")
def graph_overview(context: ToolContext) -> ToolOutput:
    """Count the project's source files and declarations."""
    return fitted("\n".join(_graph(context).overview()), context)


@tool(effect="read")
def graph_query(
    type: QueryType,
    context: ToolContext,
    entity: str | None = None,
    limit: Annotated[int, Field(ge=1, le=200)] = 20,
) -> ToolOutput:
    """Ask about declarations, inheritance and uses in Python, TypeScript, JavaScript, Go and Rust.

    `callers` and `impact` find every use of a name, and not only calls.

    Args:
        entity: A name, such as Store, Store.append or store.py:append.
    """
    if not entity and type not in ("class", "protocol", "search"):
        raise ToolError(f"a {type} query needs an entity.")
    lines = list((graph := _graph(context)).query(type, entity))
    more = [f"[{len(lines) - limit} more: raise the limit]"] if len(lines) > limit else []
    shown = lines[:limit] or [f"Nothing found for {type} of {entity}."]
    if entity and type in OF_USES and isinstance(graph, SyntaxGraph):
        more += graph.doubts(entity)
        more += [UNSEEN] * (not lines)
    return fitted("\n".join([*shown, *more]), context)


def _graph(context: ToolContext) -> CodeGraph:
    return backends_of(context).graph or SyntaxGraph(index_of(Project.here(context)))

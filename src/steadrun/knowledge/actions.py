"""The `knowledge` tools, as the model sees them."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, JsonValue

from steadrun.events.knowledge import (
    Citation,
    Draft,
    Line,
    Operation,
    RecipeKind,
    RecipeManaged,
    Text,
)
from steadrun.events.strategies import FanOutSpec
from steadrun.knowledge import citing
from steadrun.knowledge.backends import KnowledgeStore, backends_of
from steadrun.knowledge.collector import Collection
from steadrun.knowledge.ranking import search
from steadrun.knowledge.store import RecipeStore, one_of
from steadrun.knowledge.wording import markdown, one_line
from steadrun.projections.runs import load_run
from steadrun.tools.context import ToolContext
from steadrun.tools.function import tool
from steadrun.tools.output.fitting import fitted
from steadrun.tools.project import Project
from steadrun.tools.results import ToolError, ToolOutput
from steadrun.tools.screening import Screening, screened_by

FOR_PEOPLE = ("approve", "reject", "publish", "update")
"""Knowledge counts as reviewed only if a person had the last word on these."""

_Limit = Annotated[int, Field(ge=1, le=50)]
_Refs = Annotated[list[str], Field(max_length=20)]


class Content(BaseModel):
    markdown: Text
    rationale: Text = ""


class Reasoning(BaseModel):
    evidence_refs: _Refs = Field(default=[], description="Such as E-3@5-12.")
    sources: _Refs = Field(default=[], description="Such as src/app.py:5-12.")


@tool(effect="read")
def knowledge_prime(
    task_goal: str, context: ToolContext, keywords: list[str] | None = None, limit: _Limit = 5
) -> ToolOutput:
    """Get the reviewed project knowledge that bears on a task, before you start it."""
    found = search(_shelf(context).recipes(), " ".join([task_goal, *(keywords or ())]))
    reviewed = [recipe for recipe in found if recipe.state != "pending"][:limit]
    lines = (f"{one_line(recipe)}\n  When: {recipe.when_clause}" for recipe in reviewed)
    return fitted("\n".join(lines) or "No reviewed knowledge bears on that.", context)


@tool(effect="read")
def knowledge_search(
    query: str,
    context: ToolContext,
    kind: RecipeKind | None = None,
    category: str | None = None,
    limit: _Limit = 10,
) -> ToolOutput:
    """Search what is known of this project: its rules, patterns and facts."""
    found = [r for r in search(_shelf(context).recipes(), query) if kind in (None, r.kind)]
    found = [
        r for r in found if not category or category.casefold() == (r.category or "").casefold()
    ]
    project = Project.here(context)
    lines = (
        one_line(r) + " Its code has changed since." * citing.is_stale(r, project)
        for r in found[:limit]
    )
    return fitted("\n".join(lines) or "No recipe matches.", context)


@tool(effect="read")
def knowledge_detail(id: str, context: ToolContext) -> ToolOutput:
    """Show one recipe in full."""
    return fitted(markdown(one_of(_shelf(context).recipes(), id)), context)


@tool(effect="idempotent")
def knowledge_submit(
    title: Line,
    description: Line,
    content: Content,
    kind: RecipeKind,
    trigger: Line,
    when_clause: Line,
    do_clause: Line,
    reasoning: Reasoning,
    context: ToolContext,
    dont_clause: Line | None = None,
    core_code: Text | None = None,
    tags: Annotated[list[Line], Field(max_length=20)] | None = None,
) -> ToolOutput:
    """Submit a recipe for review. It must cite lines that were read, and have not changed since.

    Args:
        trigger: A few words by which to find it.
        core_code: Copied exactly from the cited lines.
    """
    work = citing.work_of(context)
    citations = citing.cited(
        [*reasoning.evidence_refs, *reasoning.sources], work, Project.here(context)
    )
    code = core_code and core_code.replace("\r\n", "\n").strip()
    if code and not any(code in citation.text for citation in citations):
        raise ToolError("core_code is not a verbatim part of the cited lines.")
    draft = Draft(
        title=title,
        description=description,
        kind=kind,
        trigger=trigger,
        when_clause=when_clause,
        do_clause=do_clause,
        dont_clause=dont_clause,
        core_code=code or None,
        tags=tuple(tags or ()),
        category=_dimension(context),
        citations=citations,
        **content.model_dump(),
    )
    recipe = _shelf(context).submit(draft, context.idempotency_key, context.run_id)
    facts = {
        **citing.as_facts(citations),
        "recipe": recipe.id,
        "misses": _missed(work, draft),
    }
    return ToolOutput(f"Submitted {recipe.id} for review.", facts=facts)


def _screen(operation: str, **_: object) -> Screening:
    return Screening(approval=operation in FOR_PEOPLE)


@screened_by(_screen)
@tool(effect="idempotent")
def knowledge_manage(
    operation: Literal[Operation, "validate", "review-queue"],
    context: ToolContext,
    id: str = "",
    reason: Text = "",
    data: dict[str, Any] | None = None,
) -> ToolOutput:
    """Act on a recipe. `evolve` proposes the change in `reason`; `validate` checks its citations.

    Args:
        data: For update, the new fields. For score, {"score": n}. For review, {"review": "pass"}.
    """
    shelf, project = _shelf(context), Project.here(context)
    if operation == "review-queue":
        staged = (r for r in shelf.recipes() if r.state == "staging" and r.review is None)
        return fitted(
            "\n".join(map(one_line, staged)) or "No staged recipe awaits review.", context
        )
    recipe = one_of(shelf.recipes(), id)
    if operation == "validate":
        states = (
            f"{c}: {'unchanged' if citing.is_fresh(c, project) else 'changed'}"
            for c in recipe.citations
        )
        return fitted("\n".join(states), context)
    if operation in ("evolve", "deprecate") and not reason.strip():
        raise ToolError(f"{operation} needs a reason.")
    change = RecipeManaged(
        recipe=recipe.id,
        key=context.idempotency_key,
        run_id=context.run_id,
        operation=operation,
        reason=reason,
        data=data or {},
        files=citing.hashes_of(recipe, project),
    )
    state = shelf.manage(change).state
    return ToolOutput(
        f"Recorded {operation}: {recipe.id} is {state}.",
        facts={"recipe": recipe.id, "operation": operation},
    )


def _shelf(context: ToolContext) -> KnowledgeStore:
    if own := backends_of(context).knowledge:
        return own
    if context._store is None or context._run is None:
        raise ToolError("knowledge is available only inside a run.", "unavailable")
    return RecipeStore(context._store, context._run.setup.started.namespace)


def _dimension(context: ToolContext) -> str | None:
    """The item of a fan-out that this run works for, such as a topic or a module."""
    state, store = context._run, context._store
    while store and state and (lineage := state.setup.started.lineage):
        child, state = state.run_id, load_run(store, lineage.parent)
        if isinstance(state.profile.strategy, FanOutSpec):
            return next(key for key, one in state.children.items() if one.run_id == child)
    return None


def _missed(work: Collection, draft: Draft) -> JsonValue:
    """Return the numbers of the findings whose lines this recipe does not touch."""

    def touches(found: Citation) -> bool:
        same_file = (cited for cited in draft.citations if cited.path == found.path)
        return any(cited.start <= found.end and found.start <= cited.end for cited in same_file)

    findings = enumerate(work.findings)
    return (
        [n for n, one in findings if not any(map(touches, one.citations))]
        if work.findings
        else None
    )

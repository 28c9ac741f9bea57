"""The typed reading of what a domain run did, whether or not it succeeded."""

from collections import Counter
from collections.abc import Sequence
from typing import TypeVar

from pydantic import BaseModel

from steadrun.events.knowledge import Link, RecipeManaged
from steadrun.events.store import Store
from steadrun.events.tree import CHILD_MARK
from steadrun.knowledge import shapes
from steadrun.knowledge.backends import KnowledgeStore
from steadrun.knowledge.coverage import unread
from steadrun.knowledge.guidance import DECISIONS
from steadrun.knowledge.recipes import LIVE, Recipe
from steadrun.projections.result import Result, result_of
from steadrun.projections.runs import load_run
from steadrun.tools.project import Project

M = TypeVar("M", bound=BaseModel)


def shaped(shape: type[M], result: Result) -> M | None:
    if result.status != "success" or result.output is None:
        return None
    return (
        result.output if isinstance(result.output, shape) else shape.model_validate(result.output)
    )


def translation(summary: str, usage_guide: str, result: Result) -> shapes.Translation:
    if english := shaped(shapes.English, result):
        return shapes.Translation(**english.model_dump())
    error = result.error.message if result.error else None
    return shapes.Translation(summary_en=summary, usage_guide_en=usage_guide, error=error)


def relations(batches: Sequence[Sequence[Recipe]], result: Result) -> shapes.Relations:
    ids = {recipe.id for batch in batches for recipe in batch}
    done = [
        (batch, child)
        for batch, child in zip(batches, result.children, strict=False)
        if child.status == "success"
    ]
    said = [
        one
        for _, child in done
        for one in shapes.RelationList.model_validate(child.output).relations
    ]
    real = {
        (r.source, r.to, r.type): r for r in said if r.source != r.to and {r.source, r.to} <= ids
    }
    return shapes.Relations(
        analyzed=sum(len(batch) for batch, _ in done), relations=list(real.values())
    )


class Outputs:
    """Those that are read from the log and the recipes."""

    def __init__(self, store: Store, shelf: KnowledgeStore) -> None:
        self._store, self._shelf = store, shelf

    def scan(self, name: str, files: list[str], summarize: bool, result: Result) -> shapes.Scan:
        recipes = self._recipes_of(result.run_id)
        runs = [result, *(self._result(child.run_id) for child in result.children)]
        counts = sum((Counter(run.diagnostics) for run in runs), Counter[str]())
        scan = shapes.Scan(
            target_name=name, extracted=len(recipes), recipes=recipes, diagnostics=dict(counts)
        )
        scan.unread = unread(self._store, result.run_id, Project.here(), files)
        for first in recipes[:1] if summarize else ():
            scan.title, scan.summary = first.title, first.description
            scan.usage_guide, scan.tags = first.markdown, list(first.tags)
        return scan

    def related(self, batches: Sequence[Sequence[Recipe]], result: Result) -> shapes.Relations:
        """Store each relation with the recipe that it starts from, once for the run."""
        found = relations(batches, result)
        for recipe in (it for it in self._shelf.recipes() if it.state in LIVE):
            own = [
                Link(to=it.to, type=it.type, evidence=it.evidence)
                for it in found.relations
                if it.source == recipe.id
            ]
            links = {(it.to, it.type): it.model_dump() for it in (*recipe.relations, *own)}
            if own:
                change = RecipeManaged(
                    recipe=recipe.id,
                    key=f"relate {result.run_id} {recipe.id}",
                    run_id=result.run_id,
                    operation="update",
                    reason=recipe.reason,
                    data={"relations": [*links.values()]},
                )
                self._shelf.manage(change)
        return found

    def bootstrap(self, result: Result) -> shapes.Bootstrap:
        parts = self._parts(result)
        return shapes.Bootstrap(dimensions=parts, abandoned=_abandoned(parts))

    def mining(self, result: Result) -> shapes.Mining:
        parts = self._parts(result)
        return shapes.Mining(modules=parts, abandoned=_abandoned(parts))

    def evolution(self, result: Result) -> shapes.Evolution:
        past = load_run(self._store, result.run_id).past if result.run_id else ()
        last = {
            str(call.facts["recipe"]): call.facts["operation"]
            for call in reversed(list(past))
            if "operation" in call.facts
        }
        proposed, deprecated, skipped = (
            [recipe for recipe, done in last.items() if done == how] for how in DECISIONS
        )
        return shapes.Evolution(
            proposed=proposed,
            deprecated=deprecated,
            skipped=skipped,
            iterations=result.usage.model_calls,
            tool_calls=result.usage.tool_calls,
            reply=result.output or "No recipe has gone stale.",
        )

    def _result(self, run_id: str) -> Result:
        return result_of(self._store, load_run(self._store, run_id))

    def _recipes_of(self, run_id: str) -> list[Recipe]:
        return [
            recipe
            for recipe in self._shelf.recipes()
            if f"{recipe.run_id}{CHILD_MARK}".startswith(run_id + CHILD_MARK)
        ]

    def _parts(self, result: Result) -> list[shapes.Part]:
        children = load_run(self._store, result.run_id).children
        results = {key: self._result(child.run_id) for key, child in children.items()}
        return [
            shapes.Part(
                id=key,
                run_id=part.run_id,
                status=part.status,
                recipes=[recipe.id for recipe in self._recipes_of(part.run_id)],
                reason=part.error.message if part.error else None,
            )
            for key, part in results.items()
        ]


def _abandoned(parts: list[shapes.Part]) -> list[shapes.Part]:
    return [part for part in parts if part.status != "success"]

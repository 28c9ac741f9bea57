"""Domain runs: a preset, fitted to a project."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast, get_args

from pydantic import BaseModel, ValidationError

from steadrun.errors import SetupError, explain
from steadrun.events.run import RunStarted, run_stream
from steadrun.events.spending import Usage
from steadrun.events.store import Store
from steadrun.events.tree import MAX_CHILDREN
from steadrun.knowledge import project as picture
from steadrun.knowledge import shapes
from steadrun.knowledge.backends import Backends, KnowledgeStore
from steadrun.knowledge.citing import is_stale
from steadrun.knowledge.graph.index import index_of
from steadrun.knowledge.outputs import Outputs, shaped, translation
from steadrun.knowledge.recipes import LIVE
from steadrun.knowledge.store import RecipeStore
from steadrun.knowledge.wording import markdown, one_line
from steadrun.profiles.documents import nearest
from steadrun.profiles.strategies import FanOut, Item, Single
from steadrun.projections.result import Result
from steadrun.runtime import refs
from steadrun.runtime.agent import Agent
from steadrun.runtime.handle import RunHandle
from steadrun.runtime.local import LocalClient
from steadrun.tools.project import Project
from steadrun.tools.results import ToolError
from steadrun.wording import counted

RELATION_BATCH = 20
LISTED_FILES = 200
SUMMARY_ROUNDS = 12


@dataclass(frozen=True)
class Task:
    found: refs.Found | None
    """None if there is nothing to do, and so no run."""
    prompt: str
    read: Callable[[Result], BaseModel | None]


class Domain:
    def __init__(
        self, client: LocalClient, namespace: str | None, backends: Callable[[], Backends] | None
    ) -> None:
        self._client, self._store, self._factory = client, client.store, backends
        self._project, own = Project.here(), backends() if backends else Backends()
        self.namespace = namespace or client.settings.memory_namespace
        self.shelf: KnowledgeStore = own.knowledge or RecipeStore(client.store, self.namespace)
        self._outputs = Outputs(client.store, self.shelf)
        self._facts = own.facts or (lambda: picture.facts_of(self._project))

    def plan(self, stage: str) -> Task:
        stages = {name.lower(): name for name in get_args(shapes.PlanStage)}
        if (name := stages.get(stage.lower().replace("-", "").replace("_", ""))) is None:
            raise SetupError(f"the stage is one of {', '.join(stages.values())}, not {stage!r}")
        topics = "\n".join(f"- {item.id}: {item.prompt}" for item in self._dimensions())
        prompt = f"Plan the stage {name}.\n\nDimensions:\n{topics}\n\n{self._about()}"
        return Task(self._preset("plan"), prompt, partial(shaped, shapes.MiningPlan))

    def translate(self, summary: str, usage_guide: str) -> Task:
        prompt = json.dumps({"summary": summary, "usage_guide": usage_guide}, ensure_ascii=False)
        found = self._preset("translation") if (summary + usage_guide).strip() else None
        return Task(found, prompt, partial(translation, summary, usage_guide))

    def scan(self, paths: Sequence[str], label: str | None, summarize: bool) -> Task:
        files, name = self._files(paths), label or ", ".join(paths)
        found = self._preset("scan")
        if summarize:
            budget = found.agent.budget.model_copy(update={"rounds": SUMMARY_ROUNDS})
            found = replace(found, agent=found.agent._with(budget=budget))
        aim = (
            "Sum up what it is for, and how to use it"
            if summarize
            else "Extract its rules, patterns and facts"
        )
        prompt = f"Analyse {name}. {aim}.\nFiles ({len(files)}): {', '.join(files[:LISTED_FILES])}"
        return Task(found, prompt, partial(self._outputs.scan, name, files, summarize))

    def bootstrap(self, dimensions: Sequence[str]) -> Task:
        known = {str(item.id): item for item in self._dimensions()}
        for stray in {name.lower() for name in dimensions} - known.keys():
            raise SetupError(f"there is no dimension {stray!r}: {nearest(stray, known)}")
        chosen = [known[name] for name in dict.fromkeys(map(str.lower, dimensions or known))]
        rounds = picture.rounds_for_project(len(self._files(["."])))
        found = self._fanned("bootstrap", [(item, rounds) for item in chosen])
        prompt = f"Build up knowledge of this project, on one topic.\n{self._about()}"
        return Task(found, prompt, self._outputs.bootstrap)

    def mine(
        self, paths: Sequence[str], modules: Iterable[Mapping[str, Any]] | None, cap: int | None
    ) -> Task:
        try:
            given = [picture.Module.model_validate(module) for module in modules or ()]
        except ValidationError as error:
            raise SetupError(f"a module is {{id, name, owned_files}}: {explain(error)}") from None
        for module in given:
            module.owned_files = self._files(module.owned_files)
        everyone = list(picture.split(given or picture.modules_of(self._files(paths))))
        if len(chosen := everyone[:cap]) > MAX_CHILDREN or not chosen:
            raise SetupError(
                f"there are {len(chosen):,} modules, and a run mines 1 to {MAX_CHILDREN:,}"
            )
        index = index_of(self._project)
        items = [
            (
                Item(
                    picture.map_of(module, everyone, index),
                    id=module.id,
                    label=module.name or module.id,
                ),
                picture.rounds_for_module(len(module.owned_files)),
            )
            for module in chosen
        ]
        prompt = f"Build up knowledge of one module.\n{self._about()}"
        return Task(self._fanned("mining", items), prompt, self._outputs.mining)

    def evolve(self) -> Task:
        stale = [r for r in self.shelf.recipes() if r.state in LIVE and is_stale(r, self._project)]
        found = self._preset("evolution", strategy=Single(_undecided=tuple(r.id for r in stale)))
        prompt = "\n\n".join(
            [self._about(), "The code that these recipes cite has changed:", *map(markdown, stale)]
        )
        return Task(found if stale else None, prompt, self._outputs.evolution)

    def relate(self) -> Task:
        recipes = [recipe for recipe in self.shelf.recipes() if recipe.state in LIVE]
        starts = range(0, len(recipes), RELATION_BATCH)
        batches = [recipes[start : start + RELATION_BATCH] for start in starts]
        items = [
            (Item("\n".join(map(one_line, batch)), label=f"{batch[0].id} to {batch[-1].id}"), None)
            for batch in batches
        ]

        found = self._fanned("relation", items) if len(recipes) > 1 else None
        return Task(
            found,
            "Find how these recipes relate to one another.",
            partial(self._outputs.related, batches),
        )

    def _preset(self, name: str, **changes: Any) -> refs.Found:
        """It keeps the preset's REF, by which it is resumed: what is changed here is in the log."""
        found = refs.find(name, self._client.settings)
        origin = found.origin.model_copy(update={"ref": None}) if self._factory else found.origin
        return refs.Found(found.agent._with(resources=self._factory, **changes), origin)

    def _fanned(self, name: str, items: Sequence[tuple[Item, int | None]]) -> refs.Found:
        preset = _fan_out_of(self._preset(name))
        worker = cast(Agent, preset.agent)._with(resources=self._factory)
        sized = (
            replace(item, budget=worker.budget.model_copy(update={"rounds": n}) if n else None)
            for item, n in items
        )
        return self._preset(name, strategy=FanOut(sized, preset.concurrency, agent=worker))

    def _dimensions(self) -> tuple[Item, ...]:
        return _fan_out_of(self._preset("bootstrap")).items

    def _about(self) -> str:
        return f"Project facts: {json.dumps(dict(self._facts()), ensure_ascii=False)}"

    def _files(self, paths: Sequence[str]) -> list[str]:
        files = []
        try:
            for path in paths:
                if not (real := self._project.resolve(path)).exists():
                    raise SetupError(f"there is no file or directory {path}")
                files += (
                    [self._project.name_of(real)]
                    if real.is_file()
                    else picture.source_files(self._project, path)
                )
        except ToolError as error:
            raise SetupError(str(error)) from None
        if not files:
            raise SetupError(f"there are no source files in {', '.join(paths)}")
        return list(dict.fromkeys(files))


def _fan_out_of(found: refs.Found) -> FanOut:
    if not isinstance(strategy := found.agent.strategy, FanOut) or strategy.agent is None:
        raise SetupError(f"the profile {found.agent.name!r} must be a fan_out with an agent")
    return strategy


def carry_out(
    domain: Domain,
    task: Task,
    model: str | None,
    run_id: str | None,
    wait: Callable[[RunHandle], Result],
) -> Result:
    """Return the run's result with the typed one as its output, whatever its status."""
    if task.found is None:
        result = Result(
            run_id="",
            status="success",
            reason="nothing_to_do",
            pending=[],
            usage=Usage(),
            children=[],
            warnings=[],
            diagnostics={},
        )
    else:
        prompt = _prompt_of(domain._store, run_id, task.found.agent.name) or task.prompt
        start = domain._client.start
        result = wait(start(task.found, prompt, run_id, model=model, namespace=domain.namespace))
    typed = task.read(result)
    if isinstance(typed, shapes.Scan) and typed.unread:
        some = "; ".join(f"{path}: {lines}" for path, lines in list(typed.unread.items())[:3])
        left = f"{counted(len(typed.unread), 'file')} went unread in part or whole ({some})"
        result = result.model_copy(update={"warnings": [*result.warnings, left]})
    return result if typed is None else result.model_copy(update={"output": typed})


def _prompt_of(store: Store, run_id: str | None, preset: str) -> str | None:
    """A prompt describes the project, which may have changed since the run that is being joined."""
    first = store.read(run_stream(run_id), limit=1) if run_id and run_id.isprintable() else []
    if (
        first
        and isinstance(started := first[0].event, RunStarted)
        and started.profile.name == preset
    ):
        return None if preset == "translation" else started.prompt
    return None

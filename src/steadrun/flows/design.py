"""Designing a flow: draft, configure, validate, try the sample and reflect, up to three times."""

from dataclasses import dataclass, field

from pydantic import Field, JsonValue

from steadrun.events.base import Value
from steadrun.flows.advisors import Advice, advise
from steadrun.flows.blocks import GENERATE
from steadrun.flows.brief import Brief
from steadrun.flows.changes import changes_between, whole
from steadrun.flows.configuring import Configured, Configurer
from steadrun.flows.directing import Director
from steadrun.flows.document import Flow
from steadrun.flows.drafting import FlowDraft
from steadrun.flows.preflight import Preflight, replanned
from steadrun.flows.proposals import Form
from steadrun.flows.reflecting import Review, notes_by_rule, notes_on_form, review
from steadrun.flows.tasks import Task
from steadrun.flows.validation import InvalidFlow, spec_of
from steadrun.flows.wording import Traits, traits_in, traits_of
from steadrun.kernel.strategies.flow_survey import Survey

PASSES = 3


class Attempt(Value):
    number: int
    flow: dict[str, JsonValue]
    configuration: Configured
    problems: tuple[str, ...] = ()
    """What makes it invalid."""
    outputs: dict[str, JsonValue]
    """Of each node, on the sample."""
    received: dict[str, JsonValue] = Field(default_factory=dict)
    """The prompt of each model node, and the arguments of each tool."""
    skipped: tuple[str, ...] = ()
    review: Review | None = None
    error: str | None = None
    notes: dict[str, list[str]]
    satisfactory: bool


@dataclass
class Designer:
    director: Director
    brief: Brief
    checked: Preflight
    request: str
    sample: str | None
    guidance: str
    flow: Flow = field(default_factory=Flow)
    attempts: list[Attempt] = field(default_factory=list)
    advice: list[Advice] = field(default_factory=list)
    invented: bool = False

    def __post_init__(self) -> None:
        self._follow(self.checked)

    def _follow(self, checked: Preflight) -> None:
        self.checked, self._tasks = checked, list(checked.task_graph.tasks)
        self._blocks = {it.task: str(it.block) for it in checked.node_analyses}
        self.traits = {
            task.id: self._traits_of(task)
            for task in self._tasks
            if self.brief.pool[self._blocks[task.id]].action == "generate"
        }
        """Of the tasks that a model does."""
        self._notes: dict[str, list[str]] = {}

    def _traits_of(self, task: Task) -> Traits:
        ruled = traits_of(task.description, self.brief.rules)
        is_listed = not task.for_each and any(task.id == it.for_each for it in self._tasks)
        form = task.output or (Form(format="list", count=ruled.count) if is_listed else None)
        return traits_in(form, ruled.task_type, is_listed) if form else ruled

    async def design(self) -> None:
        await self.take_advice()
        for number in range(1, PASSES + 1):
            self.director.changes.append(whole("started", f"pass {number}", self.flow))
            worth_another = await self._pass(number)
            self.director.changes.append(whole("finished", f"pass {number}", self.flow))
            if self.attempts[-1].satisfactory or not worth_another:
                return

    async def take_advice(self) -> None:
        """The advisors speak on the last step that a model does, unless the graph has."""
        last = next((task for task in reversed(self._tasks) if task.id in self.traits), None)
        if last is None or last.output or any(last.id == it.for_each for it in self._tasks):
            return
        kind = await advise(self.director, self.brief, "task-type", last.description)
        form = await advise(self.director, self.brief, "output-contract", last.description)
        self.advice += [kind, form]
        changes: dict[str, object] = {"task_type": kind.choice, "format": form.choice}
        changes |= {} if form.choice == "json" else {"json_schema": None, "fields": ()}
        self.traits[last.id] = self.traits[last.id].model_copy(update=changes)

    async def draft_and_configure(self, number: int) -> tuple[FlowDraft, Configured]:
        draft = FlowDraft(self.brief, self._tasks, self._blocks)
        bare = draft.flow(self.request)
        if not self.flow.nodes:
            self._change_to(bare)
        flow, configured = await Configurer(
            self.director,
            self.brief,
            bare,
            self.request,
            self.sample,
            self.guidance,
            {draft.node_of[task]: traits for task, traits in self.traits.items()},
            {draft.node_of[task]: notes for task, notes in self._notes.items()},
        ).configure(f"prompts {number}")
        self._change_to(flow)
        self.invented = draft.invented or configured.invented_sample
        return draft, configured

    def _change_to(self, flow: Flow) -> None:
        self.director.changes += changes_between(self.flow, flow)
        self.flow = flow

    async def _pass(self, number: int) -> bool:
        """Return whether another pass could do better."""
        draft, configured = await self.draft_and_configure(number)
        attempt = Attempt(
            number=number,
            flow=self.flow.as_data(),
            configuration=configured,
            outputs={},
            notes={},
            satisfactory=False,
        )
        try:
            found = await self.director.attempt(
                f"sample {number}", spec_of(self.flow, self.brief.pool)
            )
        except InvalidFlow as invalid:
            problems = tuple(problem.message for problem in invalid.problems)
            self.attempts.append(attempt.model_copy(update={"problems": problems}))
            return False
        key = f"review {number}"
        said = (
            None
            if found.failure
            else await review(self.director, key, self.request, self.flow, found)
        )
        notes = self._notes_on(draft, found, said)
        is_rejected = said is not None and not said.fulfils
        outcome = {
            "outputs": found.outputs,
            "received": found.received,
            "skipped": tuple(sorted(found.skipped)),
            "review": said,
            "error": found.failure.message if found.failure else None,
            "notes": {draft.node_of[task]: told for task, told in notes.items()},
            "satisfactory": not (notes or found.failure or is_rejected),
        }
        self.attempts.append(attempt.model_copy(update=outcome))
        if number == PASSES:
            return False
        wants_tasks = said is not None and is_rejected and (said.restructure or not notes)
        if said and wants_tasks and await self._replan(said.restructure or said.reason, number + 1):
            return True
        if not found.failure:
            for task in sorted(notes.keys() & self._notes.keys()):
                self._add_revision(task, notes[task])
        self._notes |= notes
        # Prompts cannot mend a tool that failed, or a call that a person turned down.
        return bool(notes)

    def _notes_on(
        self, draft: FlowDraft, found: Survey, said: Review | None
    ) -> dict[str, list[str]]:
        notes: dict[str, list[str]] = {}
        items = [item for loop in found.items.values() for item in loop]
        for task, traits in self.traits.items():
            node, told = draft.node_of[task], list[str]()
            if node in found.failures:
                told.append("An earlier attempt gave no usable result: keep to the form.")
            is_looped = any(it.id == task and it.for_each for it in self._tasks)
            for holder in items if is_looped else [found]:
                if node in holder.outputs and not self._is_excused(task, holder.outputs[node]):
                    told += notes_on_form(holder.outputs[node], traits)
                    told += [] if said else notes_by_rule(holder.outputs[node], self.brief.rules)
            if said and not said.fulfils:
                told += [it.note for it in said.notes if it.node == node]
            if told:
                notes[task] = list(dict.fromkeys(told))
        return notes

    async def _replan(self, fault: str, number: int) -> bool:
        tried = "; ".join(f"{it.id}: {it.description} (reads {it.reads})" for it in self._tasks)
        lessons = [self.guidance, f"These tasks were tried: {tried}", f"What was wrong: {fault}"]
        guidance = "\n".join(filter(None, lessons))
        checked = await replanned(self.director, self.brief, self.request, guidance, number)
        if checked and checked.feasible:
            self._follow(checked)
        elif checked:
            self.director.warnings.append(f"a better design lacks a block. {checked.reason}")
        return bool(checked and checked.feasible)

    def _is_excused(self, task: str, output: JsonValue) -> bool:
        return self.director.made_up(output) or _revision_of(task) in self.traits

    def _add_revision(self, faulty: str, notes: list[str]) -> None:
        """A better prompt was not enough, so a further step puts the result right."""
        name = _revision_of(faulty)
        place, task = next((n, it) for n, it in enumerate(self._tasks, 1) if it.id == faulty)
        self._tasks = [other.renamed({faulty: name}) for other in self._tasks]
        self._tasks[place - 1] = task.model_copy(update={"show": False})
        description = f"Rewrite the input so that it does this: {task.description}"
        changes = {"id": name, "description": description, "depends_on": (faulty,)}
        revision = task.model_copy(update=changes)
        self._tasks.insert(place, revision)
        self._blocks[name], self.traits[name] = GENERATE, self.traits[faulty]
        self._notes[name] = notes


def _revision_of(task: str) -> str:
    return f"{task}-revised"


def final_traits(traits: dict[str, Traits]) -> Traits | None:
    return next(reversed(traits.values()), None)

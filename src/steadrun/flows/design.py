"""Designing a flow: draft, configure, validate, try the sample and reflect, up to three times."""

from dataclasses import dataclass, field

from pydantic import JsonValue

from steadrun.events.base import Value
from steadrun.flows.advisors import Advice, advise
from steadrun.flows.blocks import GENERATE
from steadrun.flows.brief import Brief
from steadrun.flows.changes import changes_between, whole
from steadrun.flows.configuring import Configured, Configurer
from steadrun.flows.directing import Director
from steadrun.flows.document import Flow
from steadrun.flows.drafting import FlowDraft
from steadrun.flows.preflight import Preflight
from steadrun.flows.reflecting import notes_on
from steadrun.flows.tasks import Task
from steadrun.flows.validation import InvalidFlow, spec_of
from steadrun.flows.wording import Traits, traits_of

PASSES = 3


class Attempt(Value):
    number: int
    flow: dict[str, JsonValue]
    configuration: Configured
    problems: tuple[str, ...] = ()
    """What makes it invalid."""
    outputs: dict[str, JsonValue]
    """Of each node, on the sample."""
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
        self._tasks = list(self.checked.task_graph.tasks)
        self._blocks = {it.task: str(it.block) for it in self.checked.node_analyses}
        pool, rules = self.brief.pool, self.brief.rules
        self.traits = {
            task.id: traits_of(task.description, rules)
            for task in self._tasks
            if pool[self._blocks[task.id]].action == "generate"
        }
        """Of the tasks that a model does."""
        self._notes: dict[str, list[str]] = {}

    def design(self) -> None:
        self.take_advice()
        for number in range(1, PASSES + 1):
            self.director.changes.append(whole("started", f"pass {number}", self.flow))
            worth_another = self._pass(number)
            self.director.changes.append(whole("finished", f"pass {number}", self.flow))
            if self.attempts[-1].satisfactory or not worth_another:
                return

    def take_advice(self) -> None:
        """The advisors speak on the last step that a model does, which shapes the result."""
        if not self.traits:
            return
        last = next(task for task in reversed(self._tasks) if task.id in self.traits)
        kind = advise(self.director, self.brief, "task-type", last.description)
        form = advise(self.director, self.brief, "output-contract", last.description)
        self.advice += [kind, form]
        changes = {"task_type": kind.choice, "format": form.choice}
        # A format that the request names outright is not a matter for advice.
        if self.traits[last.id].format == "json":
            del changes["format"]
        self.traits[last.id] = self.traits[last.id].model_copy(update=changes)

    def draft_and_configure(self, number: int) -> tuple[FlowDraft, Configured]:
        draft = FlowDraft(self.brief, self._tasks, self._blocks)
        bare = draft.flow(self.request)
        if not self.flow.nodes:
            self._change_to(bare)
        flow, configured = Configurer(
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

    def _pass(self, number: int) -> bool:
        """Return whether another pass could do better."""
        draft, configured = self.draft_and_configure(number)
        attempt = Attempt(
            number=number,
            flow=self.flow.as_data(),
            configuration=configured,
            outputs={},
            notes={},
            satisfactory=False,
        )
        try:
            found = self.director.attempt(f"sample {number}", spec_of(self.flow, self.brief.pool))
        except InvalidFlow as invalid:
            problems = tuple(problem.message for problem in invalid.problems)
            self.attempts.append(attempt.model_copy(update={"problems": problems}))
            return False
        notes: dict[str, list[str]] = {}
        for task, traits in self.traits.items():
            node = draft.node_of[task]
            if node in found.failures:
                notes[task] = ["An earlier attempt gave no usable result: keep to the form."]
            elif node in found.outputs and not self._is_excused(task, found.outputs[node]):
                notes[task] = notes_on(found.outputs[node], traits, self.brief.rules)
        notes = {task: said for task, said in notes.items() if said}
        outcome = {
            "outputs": found.outputs,
            "error": found.failure.message if found.failure else None,
            "notes": {draft.node_of[task]: said for task, said in notes.items()},
            "satisfactory": not notes and not found.failure,
        }
        self.attempts.append(attempt.model_copy(update=outcome))
        if not found.failure:
            for task in sorted(notes.keys() & self._notes.keys()):
                self._add_revision(task, notes[task])
        self._notes |= notes
        # Prompts cannot mend a tool that failed, or a call that a person turned down.
        return bool(notes)

    def _is_excused(self, task: str, output: JsonValue) -> bool:
        return self.director.made_up(output) or _revision_of(task) in self.traits

    def _add_revision(self, faulty: str, notes: list[str]) -> None:
        """A better prompt was not enough, so a further step puts the result right."""
        name = _revision_of(faulty)
        place, task = next((n, it) for n, it in enumerate(self._tasks, 1) if it.id == faulty)
        for index, other in enumerate(self._tasks):
            sources = tuple(name if it == faulty else it for it in other.depends_on)
            self._tasks[index] = other.model_copy(update={"depends_on": sources})
        description = f"Rewrite the input so that it does this: {task.description}"
        revision = Task(
            id=name, description=description, capabilities=task.capabilities, depends_on=(faulty,)
        )
        self._tasks.insert(place, revision)
        self._blocks[name], self.traits[name] = GENERATE, self.traits[faulty]
        self._notes[name] = notes


def _revision_of(task: str) -> str:
    return f"{task}-revised"


def final_traits(traits: dict[str, Traits]) -> Traits | None:
    return next(reversed(traits.values()), None)

"""A request's task graph: by the rules, or from what a model says."""

import re
from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter
from itertools import chain

from steadrun.errors import SetupError
from steadrun.events.base import Value, rare
from steadrun.flows.blocks import BUILT_IN, WIRING, Block, Pool, best_match
from steadrun.flows.brief import Brief
from steadrun.flows.manifests import Rules, matches
from steadrun.flows.proposals import INPUT, Argument, Condition, Form, ProposedTask, TaskGraph
from steadrun.flows.registry import slug
from steadrun.flows.wording import reach_of, stages_of, traits_of, words_of

MAX_TASKS = 20
THINKING = ("ai-generation",)


class Task(Value):
    id: str
    description: str
    capabilities: tuple[str, ...]
    depends_on: tuple[str, ...] = ()
    """Tasks, and the flow's inputs: `input`, or `input-NAME` where it has several."""
    name: str = rare("")
    output: Form | None = rare(None)
    show: bool = rare(False)
    when: Condition | None = rare(None)
    for_each: str = rare("")
    arguments: tuple[Argument, ...] = rare(())

    def renamed(self, names: Mapping[str, str]) -> "Task":
        """Return it with its references to other tasks changed."""

        def to(name: str) -> str:
            return names.get(name, name)

        changes = {
            "depends_on": tuple(dict.fromkeys(map(to, self.depends_on))),
            "when": self.when and self.when.model_copy(update={"task": to(self.when.task)}),
            "for_each": to(self.for_each),
            "arguments": tuple(
                it.model_copy(update={"task": to(it.task)}) for it in self.arguments
            ),
        }
        return self.model_copy(update=changes)

    @property
    def reads(self) -> list[str]:
        others = (
            self.for_each,
            self.when.task if self.when else "",
            *(it.task for it in self.arguments),
        )
        return [*self.depends_on, *filter(None, others)]


class Unsound(Exception):
    """Why a model's tasks make no graph, in words for that model."""


def with_inferred_capabilities(block: Block, rules: Rules) -> Block:
    """A tool named `fetch_inbox` can read email, without being told so."""
    if block.action not in ("tool", "agent"):
        return block
    texts = block.id.replace("-", " ").replace("_", " "), block.description.partition("\n")[0]
    reaches = (reach_of(text, rules) for text in texts)
    # The name outranks the description, and a tool that replies to mail does not also fetch it.
    inferred = next(filter(None, (reach.writes or reach.reads for reach in reaches)), None)
    capabilities = dict.fromkeys(filter(None, [*block.capabilities, inferred]))
    return block.model_copy(update={"capabilities": tuple(capabilities)})


def tasks_by_rule(job: str, brief: Brief) -> list[Task]:
    rules, tasks = brief.rules, list[Task]()
    stages = stages_of(job, rules)
    clauses = list(chain.from_iterable(stages))
    ends: tuple[str, ...] = ()
    resource, seen = None, 0
    for stage in stages:
        start, ends = ends, ()
        for clause in stage:
            seen += 1
            reach = reach_of(clause, rules, resource)
            is_joined = any(matches(rules.joins, later) for later in clauses[seen:])
            # A clause opens a branch unless it needs what came just before it.
            follows = bool(
                matches(rules.joins, clause)
                or matches(rules.waits, clause)
                or reach.writes
                or (matches(rules.refers_back, clause) and not is_joined)
                or (len(ends) == 1 and start == ends)
            )
            sources = ends if ends and follows else start
            ends = () if follows else ends
            for capabilities in _needs(clause, brief, resource, len(sources)):
                name = f"t{len(tasks) + 1}"
                tasks.append(
                    Task(id=name, description=clause, capabilities=capabilities, depends_on=sources)
                )
                sources = (name,)
            if tasks[-1].capabilities[0] not in THINKING:
                start = sources
            ends, resource = (*ends, *sources), reach.resource or resource
    if len(tasks) > MAX_TASKS:
        raise SetupError(f"the request is over the limit of {MAX_TASKS} steps")
    return tasks


def _needs(clause: str, brief: Brief, resource: str | None, sources: int) -> list[tuple[str, ...]]:
    """Return the capabilities of each task in one clause."""
    rules, reach = brief.rules, reach_of(clause, brief.rules, resource)
    if not reach.capabilities and (block := _named_in(clause, brief.pool)):
        return [(slug(block.id),)]
    if matches(rules.waits, clause) and sources:
        return [("delay",)]
    if matches(rules.plain_join, clause) and sources > 1:
        return [("text-join",)]
    traits = traits_of(clause, rules)
    thinking = brief.templates.for_type(traits.task_type).capabilities
    if traits.format == "json":
        thinking = tuple(dict.fromkeys([*thinking, "structured-output"]))
    steps = (reach.reads,), thinking if reach.thinks else (), (reach.writes,)
    return [needed for step in steps if (needed := tuple(filter(None, step)))]


def _named_in(clause: str, pool: Pool) -> Block | None:
    own = (block for name, block in pool.items() if name not in BUILT_IN)
    named = [block for block in own if words_of(block.id) <= words_of(clause)]
    return max(named, key=lambda block: len(words_of(block.id)), default=None)


def tasks_proposed(graph: TaskGraph, pool: Pool) -> list[Task]:
    """Put a model's tasks in order, under ids of our own."""
    given = {it.id: _task(it) for it in graph.tasks}
    if len(given) != len(graph.tasks):
        raise Unsound("two tasks have one id")
    if len(given) > MAX_TASKS:
        raise Unsound(f"there may be at most {MAX_TASKS} tasks")
    for task in given.values():
        if unknown := set(task.reads) - {*given, INPUT}:
            raise Unsound(f"{task.id} reads {min(unknown)!r}, which is no task")
    try:
        order = TopologicalSorter({it.id: it.reads for it in given.values()}).static_order()
        ordered = [given[name] for name in order if name in given]
    except CycleError as error:
        raise Unsound(f"these tasks wait for each other: {', '.join(error.args[1])}") from None
    actions = {it.id: _action(it, pool) for it in ordered}
    inputs = [name for name, action in actions.items() if action == "input"]
    work = [it for it in ordered if actions[it.id] not in ("input", "view")]
    views = {it.id: it.depends_on for it in ordered if actions[it.id] == "view"}
    if not work or any(views.keys() & set(it.reads) for it in work):
        raise Unsound("some task must do the work, and none may read a task that only shows")
    names = {name: f"{INPUT}-{_plain(name) or n}" for n, name in enumerate(inputs, 1)}
    names = dict.fromkeys(inputs, INPUT) if len(inputs) == 1 else names
    names |= {it.id: f"t{number}" for number, it in enumerate(work, 1)}
    shown = set(chain.from_iterable(views.values()))
    for task in work:
        _check_condition(task, given)
        _check_loop(task, given)
    return [
        it.renamed(names).model_copy(update={"id": names[it.id], "show": it.show or it.id in shown})
        for it in work
    ]


def _plain(name: str) -> str:
    return "-".join(re.findall(r"[^\W_]+", name.lower()))[:40]


def _task(proposed: ProposedTask) -> Task:
    if not (text := " ".join(proposed.description.split())):
        raise Unsound(f"{proposed.id} has no description")
    own = {
        "description": text,
        "capabilities": tuple(filter(None, map(slug, proposed.capabilities))) or THINKING,
        "name": name if len(name := _plain(proposed.id)) > 2 or not name.isascii() else "",
    }
    return Task.model_validate(proposed.model_dump() | own)


def _action(task: Task, pool: Pool) -> str | None:
    block = best_match(pool, task.capabilities)
    if task.capabilities == ("text-output",) and task.depends_on:
        return "view"
    if block is None and all(best_match(pool, [name]) for name in task.capabilities):
        raise Unsound(f"no one block has all the capabilities of {task.id}: split that task")
    if block and block.action in WIRING and block.action not in ("input", "view"):
        raise Unsound(f"{task.id} is no task: use `when`, `for_each` or `arguments` in its place")
    for argument in task.arguments if block and block.action == "tool" else ():
        if block and argument.name not in block.inputs:
            raise Unsound(f"{block.id} takes {', '.join(block.inputs)}, and no {argument.name!r}")
    return block.action if block else None


def _check_loop(task: Task, tasks: Mapping[str, Task]) -> None:
    def loop_of(name: str) -> str:
        while name in tasks and tasks[name].for_each:
            name = tasks[name].for_each
        return name

    over = tasks.get(task.for_each)
    if over and over.for_each and over.output and over.output.format == "list":
        raise Unsound(f"{task.id} would be a loop in a loop: gather {over.id} into one list first")
    tested = tasks.get(task.when.task) if task.when and task.when.test != "contains" else None
    if tested and tested.for_each and (not task.for_each or loop_of(task.id) != loop_of(tested.id)):
        raise Unsound(
            f"{task.id} tests {tested.id}, which runs for each item: give it that for_each"
        )


def _check_condition(task: Task, tasks: Mapping[str, Task]) -> None:
    """A test that can never pass would skip its task in silence."""
    when = task.when
    if not (when and when.task in tasks and (form := tasks[when.task].output)):
        return
    fields = {it.name: it.options for it in form.fields}
    if when.field and when.field not in fields:
        raise Unsound(f"{task.id} tests the field {when.field!r}, which {when.task} does not give")
    options = fields[when.field] if when.field else form.options
    is_exact = when.test in ("is", "is_not")
    if is_exact and options and when.value.casefold() not in map(str.casefold, options):
        raise Unsound(f"{task.id} waits for {when.value!r}, which {when.task} never gives")

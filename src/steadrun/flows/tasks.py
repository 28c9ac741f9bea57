"""A request's task graph: by the rules, or from what a model says."""

from graphlib import CycleError, TopologicalSorter
from itertools import chain

from pydantic import BaseModel

from steadrun.errors import SetupError
from steadrun.events.base import Value
from steadrun.flows.blocks import BUILT_IN, Block, Pool, best_match
from steadrun.flows.brief import Brief
from steadrun.flows.manifests import Rules, matches
from steadrun.flows.registry import slug
from steadrun.flows.wording import reach_of, stages_of, traits_of, words_of

MAX_TASKS = 20
THINKING = ("ai-generation",)


class Task(Value):
    id: str
    description: str
    capabilities: tuple[str, ...]
    depends_on: tuple[str, ...] = ()


class ProposedTask(BaseModel):
    id: str
    description: str
    capabilities: list[str]
    depends_on: list[str]


class TaskGraph(BaseModel):
    tasks: list[ProposedTask]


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


def tasks_proposed(graph: TaskGraph, pool: Pool) -> list[Task] | None:
    """Put a model's tasks in order. Return None if they make no graph."""
    by_id = {task.id: task for task in graph.tasks}
    sources = {task.id: task.depends_on for task in graph.tasks}
    if len(by_id) != len(graph.tasks) or len(by_id) > MAX_TASKS:
        return None
    if not set(chain.from_iterable(sources.values())) <= by_id.keys():
        return None
    try:
        order = list(TopologicalSorter(sources).static_order())
    except CycleError:
        return None
    tasks: list[Task] = []
    stands_for: dict[str, tuple[str, ...]] = {}
    for proposed in map(by_id.__getitem__, order):
        capabilities = tuple(filter(None, map(slug, proposed.capabilities))) or THINKING
        after = tuple(dict.fromkeys(t for s in proposed.depends_on for t in stands_for[s]))
        block = best_match(pool, capabilities)
        if block and block.action in ("input", "view"):  # The draft adds these itself.
            stands_for[proposed.id] = after
            continue
        if not (text := " ".join(proposed.description.split())):
            return None
        name = f"t{len(tasks) + 1}"
        tasks.append(Task(id=name, description=text, capabilities=capabilities, depends_on=after))
        stands_for[proposed.id] = (name,)
    return tasks or None

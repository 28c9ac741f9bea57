"""Preflight: whether the pool has a block for every task of a request."""

from collections.abc import Iterator
from typing import Literal

from pydantic import JsonValue

from steadrun.events.base import Value
from steadrun.events.flows import PREFLIGHT
from steadrun.flows.advisors import MODEL, Advice, advise
from steadrun.flows.blocks import GENERATE, WIRING, best_match
from steadrun.flows.brief import Brief
from steadrun.flows.directing import Director
from steadrun.flows.manifests import GENERIC
from steadrun.flows.proposals import TaskGraph
from steadrun.flows.tasks import THINKING, Task, Unsound, tasks_by_rule, tasks_proposed
from steadrun.flows.wording import reach_of, traits_of

SURE_TEMPLATE = 0.8

Source = Literal["template", "model", "rules"]


class Graph(Value):
    source: Source
    template: str | None = None
    tasks: tuple[Task, ...]


class Analysis(Value):
    task: str
    block: str | None
    how: Literal["matched", "delegated", "missing"]
    missing: tuple[str, ...] = ()


class Proposal(Value):
    id: str
    purpose: str
    capabilities: tuple[str, ...]
    inputs: dict[str, str]
    outputs: dict[str, str]
    config: dict[str, JsonValue]


class Preflight(Value):
    feasible: bool
    task_graph: Graph
    node_analyses: tuple[Analysis, ...]
    required_capabilities: list[str]
    available_capabilities: list[str]
    missing_capabilities: list[str]
    proposed_blocks: tuple[Proposal, ...]
    reason: str
    recommended_action: str
    advice: tuple[Advice, ...]
    generic: bool
    """Some task was understood by neither a model nor a rule, and is passed on as it stands."""


async def preflight(director: Director, brief: Brief, job: str, guidance: str = "") -> Preflight:
    advice: list[Advice] = []
    graph = await _asked(director, brief, job, guidance, "task graph")
    return await _checked(
        director, brief, graph or await _by_rule(director, brief, job, advice), "", advice
    )


async def replanned(
    director: Director, brief: Brief, job: str, guidance: str, number: int
) -> Preflight | None:
    graph = await _asked(director, brief, job, guidance, f"task graph {number}")
    return await _checked(director, brief, graph, f" {number}", []) if graph else None


async def _checked(
    director: Director, brief: Brief, graph: Graph, key: str, advice: list[Advice]
) -> Preflight:
    analyses = [await _analysis(director, brief, task, graph, key, advice) for task in graph.tasks]
    pairs = list(zip(graph.tasks, analyses, strict=True))
    missing = list(dict.fromkeys(name for analysis in analyses for name in analysis.missing))
    proposals = {it.missing: _proposal(task, it.missing) for task, it in pairs if it.missing}
    unread = (
        it.block == GENERATE and traits_of(task.description, brief.rules).task_type == GENERIC
        for task, it in pairs
    )
    return Preflight(
        feasible=not missing,
        task_graph=graph,
        node_analyses=tuple(analyses),
        required_capabilities=sorted({name for task in graph.tasks for name in task.capabilities}),
        available_capabilities=sorted({c for it in brief.pool.values() for c in it.capabilities}),
        missing_capabilities=missing,
        proposed_blocks=tuple(proposals.values()),
        reason=f"No block can do: {', '.join(missing)}." if missing else "Every task has a block.",
        recommended_action="Write the proposed blocks as tools, and give their file with --blocks."
        if missing
        else "Design it with `steadrun flow design`.",
        advice=tuple(advice),
        generic=graph.source == "rules" and any(unread),
    )


async def _asked(
    director: Director, brief: Brief, job: str, guidance: str, key: str
) -> Graph | None:
    """The model has a second try at a graph that does not hold together."""
    lessons = ["", "What earlier runs taught, which may change the tasks:", guidance] * bool(
        guidance
    )
    lines = ["Capabilities:", *_catalog(brief), "", "Request:", job, *lessons]
    for name in (key, f"{key} again"):
        said = await director.ask(name, brief.instructions[PREFLIGHT], "\n".join(lines), TaskGraph)
        if said is None:
            return None
        try:
            return Graph(source="model", tasks=tuple(tasks_proposed(said, brief.pool)))
        except Unsound as fault:
            wrong = said.model_dump_json(exclude_defaults=True)
            lines += ["", f"Your answer was {wrong}", why := f"It cannot be built: {fault}."]
    director.warnings.append(f"{key}: the rules stood in for the model. {why}")
    return None


def _catalog(brief: Brief) -> Iterator[str]:
    for block in brief.pool.values():
        if block.action == "input" or block.action not in WIRING:
            named = (name + "?" * (not it.required) for name, it in block.config.items())
            takes = f" Parameters: {', '.join(named) or 'none'}." * (block.action == "tool")
            yield f"- {', '.join(block.capabilities)}: {block.description}{takes}"


async def _by_rule(director: Director, brief: Brief, job: str, advice: list[Advice]) -> Graph:
    ruled, templates = tasks_by_rule(job, brief), brief.templates.templates
    if len(ruled) == 1 and THINKING[0] in ruled[0].capabilities:
        name = traits_of(job, brief.rules).task_type
        if name not in templates or templates[name].confidence < SURE_TEMPLATE:
            advice.append(chosen := await advise(director, brief, "template", job))
            name = chosen.choice if chosen.source == "model" else GENERIC
        if name != GENERIC:
            needs = tuple(dict.fromkeys([*ruled[0].capabilities, *templates[name].capabilities]))
            task = ruled[0].model_copy(update={"capabilities": needs})
            return Graph(source="template", template=name, tasks=(task,))
    return Graph(source="rules", tasks=tuple(ruled))


async def _analysis(
    director: Director, brief: Brief, task: Task, graph: Graph, key: str, advice: list[Advice]
) -> Analysis:
    if block := best_match(brief.pool, task.capabilities):
        return Analysis(task=task.id, block=block.id, how="matched")
    lacking = tuple(name for name in task.capabilities if not best_match(brief.pool, [name]))
    had = best_match(brief.pool, set(task.capabilities) - set(lacking))
    is_outside = (
        not lacking
        # The model names outside work so, as it is told to.
        or any(name.endswith(("-read", "-write", "-send")) for name in lacking)
        or (had and had.action in ("tool", "agent"))
        or (graph.source != "model" and reach_of(task.description, brief.rules).capabilities)
    )
    if not is_outside:
        text = f"{task.description} ({', '.join(lacking)})"
        advice.append(
            chosen := await advise(director, brief, "delegation", text, f"{task.id}{key}")
        )
        if chosen.choice == MODEL:
            return Analysis(task=task.id, block=GENERATE, how="delegated")
    return Analysis(task=task.id, block=None, how="missing", missing=lacking or task.capabilities)


def _proposal(task: Task, missing: tuple[str, ...]) -> Proposal:
    reads = all(name.endswith("-read") for name in missing)
    return Proposal(
        id=missing[0],
        purpose=f"{'Fetch what is needed' if reads else 'Act'} for the step: {task.description}",
        capabilities=missing,
        inputs={} if reads and not task.depends_on else {"query" if reads else "content": "text"},
        outputs={"output": "any"},
        config={"source" if reads else "destination": {"kind": "text", "required": False}},
    )

"""The flow skills as runs: what each does from its request to its result."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import to_jsonable_python

from steadrun.errors import SetupError, explain
from steadrun.events.flows import CONFIGURER, DESIGNER, PREFLIGHT, PROBER, Closing
from steadrun.events.strategies import DirectedSpec
from steadrun.flows.assessment import assess
from steadrun.flows.blocks import Pool
from steadrun.flows.brief import Brief, Job, Knowledge
from steadrun.flows.changes import changes_between
from steadrun.flows.configuring import Configurer
from steadrun.flows.design import Designer, final_traits
from steadrun.flows.directing import Director, next_move
from steadrun.flows.document import Flow
from steadrun.flows.manifests import matches
from steadrun.flows.preflight import Preflight, preflight
from steadrun.flows.probes import probe
from steadrun.flows.registry import AgentOf, Registry
from steadrun.flows.tasks import with_inferred_capabilities
from steadrun.flows.validation import InvalidFlow, spec_of
from steadrun.flows.wording import traits_of, without_sample
from steadrun.profiles.policies import Policy
from steadrun.profiles.root import Root
from steadrun.profiles.skills import skills_of
from steadrun.profiles.strategies import Wired
from steadrun.tools.context import ToolContext
from steadrun.tools.function import tool
from steadrun.wording import counted

UNCONFIGURED = ("missing_required_config", "missing_input")
"""The faults that configuring may put right."""


class SampleGuard(Policy):
    """Trying a design must not send, pay or write unless a person says so."""

    def __init__(self, reads: Iterable[str]) -> None:
        self._reads = frozenset(reads)

    def needs_approval(self, tool: str, arguments: Mapping[str, Any]) -> bool:
        return tool not in self._reads


@tool(effect="read")
def flow_director(context: ToolContext) -> str:
    """Say what comes next in the work on a flow."""
    return next_move(context, _work)


def skill_arguments(skill: str, files: list[Path], root: Root, agent_of: AgentOf) -> dict[str, Any]:
    registry, known = Registry(agent_of), Knowledge.of(root)
    for path in files:
        registry.add_file(path.resolve())
    texts = {
        name: found.loaded.instructions
        for name in (PREFLIGHT, DESIGNER, CONFIGURER)
        for found in skills_of([name], root).values()
    }
    brief = Brief(
        **dict(known),
        skill=skill,
        instructions=texts,
        pool={
            name: with_inferred_capabilities(it, known.rules) for name, it in registry.pool.items()
        },
        definitions=tuple(registry.definitions),
    )
    tools = [flow_director, *registry.tools.values()]
    below = [it for agent in registry.agents.values() for it in agent._toolset.resolve()]
    writers = {
        it.spec.name for it in (*tools, *below) if it.spec.effect != "read" or it.spec.screened
    }
    guard = SampleGuard({it.spec.name for it in (*tools, *below)} - writers)
    spec = DirectedSpec(director=flow_director.spec.name, brief=brief.model_dump(mode="json"))
    return {
        "name": skill,
        "tools": tools,
        "policies": [guard] if registry.definitions else [],
        "strategy": Wired(spec, registry.agents),
    }


def require_configurable(flow: Flow, pool: Pool, source: object) -> None:
    try:
        spec_of(flow, pool, source)
    except InvalidFlow as invalid:
        if faults := [it.message for it in invalid.problems if it.code not in UNCONFIGURED]:
            raise SetupError(f"{source}: {'; '.join(faults)}") from None


def _work(director: Director) -> Closing:
    brief = Brief.model_validate(director.brief)
    job = Job.in_prompt(director.state.setup.started.prompt).checked()
    if brief.skill == PROBER:
        found = probe(director, brief.pool, job.request, job.inputs)
        lines = [found.error or f"{found.block} gave {found.observed}.", *found.corrections]
        return _closing(director, lines, dict(found), found.error)
    request, quoted = without_sample(job.request, brief.rules)
    job = job.model_copy(update={"request": request, "sample": job.sample or quoted})
    if job.flow is not None and brief.skill == CONFIGURER:
        return _configure(director, brief, job)
    checked = preflight(director, brief, request)
    facts = {"missing_capabilities": not checked.feasible, "generic_template": checked.generic}
    if brief.skill == PREFLIGHT:
        return _closing(director, _findings(checked), dict(checked), None, **facts)
    if not checked.feasible:
        value = {"status": "infeasible", "flow": None, "attempts": (), "preflight": checked}
        return _closing(director, _findings(checked), value, checked.reason, **facts)
    designer = Designer(director, brief, checked, request, job.sample, job.guidance)
    return (_design if brief.skill == DESIGNER else _draft)(designer)


def _design(designer: Designer) -> Closing:
    designer.design()
    last, passes = designer.attempts[-1], len(designer.attempts)
    faults = [*last.problems, *filter(None, [last.error])]
    faults = faults or [f"{node}: {note}" for node, notes in last.notes.items() for note in notes]
    shortfall = None if last.satisfactory else f"pass {passes} fell short: {'; '.join(faults)}"
    value = {
        "status": "failed" if shortfall else "designed",
        "flow": last.flow,
        "traits": final_traits(designer.traits),
        "attempts": designer.attempts,
        "advice": designer.advice,
        "preflight": designer.checked,
    }
    size = counted(len(designer.flow.nodes), "node")
    summary = f"No design: {shortfall}" if shortfall else f"Designed {size}, in pass {passes}."
    return _closing(designer.director, [summary], value, shortfall, **_doubts(designer))


def _draft(designer: Designer) -> Closing:
    """With no flow given, there is the request's own draft to configure."""
    _, configured = designer.draft_and_configure(1)
    value = {"flow": designer.flow.as_data(), **dict(configured), "preflight": designer.checked}
    summary = f"Configured {counted(len(configured.suggestions), 'node')}."
    shortfall = _fault_in(designer.flow, designer.brief)
    return _closing(designer.director, [summary], value, shortfall, **_doubts(designer))


def _configure(director: Director, brief: Brief, job: Job) -> Closing:
    try:
        given = Flow.model_validate(job.flow)
    except ValidationError as error:
        raise SetupError(f"the flow: {explain(error)}") from None
    require_configurable(given, brief.pool, "the flow")
    configurer = Configurer(director, brief, given, job.request, job.sample, job.guidance)
    flow, configured = configurer.configure("prompts")
    director.changes += changes_between(given, flow)
    return _closing(
        director,
        [f"Configured {counted(len(configured.suggestions), 'node')}."],
        {"flow": flow.as_data(), **dict(configured)},
        _fault_in(flow, brief),
        synthetic_sample=configured.invented_sample,
        **_json_doubts(flow, brief, job.request),
    )


def _fault_in(flow: Flow, brief: Brief) -> str | None:
    try:
        spec_of(flow, brief.pool)
    except InvalidFlow as invalid:
        return str(invalid)
    return None


def _doubts(designer: Designer) -> dict[str, bool]:
    return {
        "generic_template": designer.checked.generic,
        "synthetic_sample": designer.invented,
        **_json_doubts(designer.flow, designer.brief, designer.request),
    }


def _json_doubts(flow: Flow, brief: Brief, request: str) -> dict[str, bool]:
    if _fault_in(flow, brief):
        return {}
    asking = [node for node in spec_of(flow, brief.pool).nodes if node.action == "generate"]
    shaped = [
        node
        for node in asking
        if node.config.get("output_schema") or any(wire.port == "schema" for wire in node.wires)
    ]
    loose = [node for node in asking if node.config.get("json_output") and node not in shaped]
    texts = [request, *(node.label for node in flow.nodes if node.label)]
    wanted = bool(matches(brief.rules.wants_json, request)) or any(
        traits_of(text, brief.rules).format == "json" for text in texts
    )
    return {
        "json_not_enabled": wanted and bool(asking) and not (shaped or loose),
        "json_without_schema": wanted and bool(loose),
        "text_became_json": not wanted and bool(shaped or loose),
    }


def _findings(checked: Preflight) -> list[str]:
    tasks = zip(checked.task_graph.tasks, checked.node_analyses, strict=True)
    return [
        f"{'Feasible' if checked.feasible else 'Infeasible'}. {checked.reason}",
        *(f"  {task.id} {task.description}: {it.block or 'no block'}" for task, it in tasks),
        *(
            f"Proposed block {it.id} (in: {', '.join(it.inputs) or 'none'}). {it.purpose}"
            for it in checked.proposed_blocks
        ),
        checked.recommended_action,
    ]


def _closing(
    director: Director,
    lines: list[str],
    value: dict[str, Any],
    shortfall: str | None,
    **facts: bool,
) -> Closing:
    assessment = assess(no_success=shortfall, mock_model=director.is_mock, **facts)
    warnings = [f"Warning: {warning}" for warning in director.warnings]
    whole = {**value, "assessment": assessment, "warnings": director.warnings}
    return Closing(
        summary="\n".join([*lines, *warnings, *assessment.lines()]),
        value=to_jsonable_python(whole),
        shortfall=shortfall,
    )

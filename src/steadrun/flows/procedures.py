"""What each flow skill does, from its request to its result."""

from typing import Any

from pydantic import ValidationError
from pydantic_core import to_jsonable_python

from steadrun.errors import SetupError, explain
from steadrun.events.flows import CONFIGURER, DESIGNER, PREFLIGHT, PROBER, Closing
from steadrun.flows.assessment import assess, json_doubts
from steadrun.flows.brief import Brief, Job
from steadrun.flows.changes import changes_between
from steadrun.flows.configuring import Configurer
from steadrun.flows.design import Designer, final_traits
from steadrun.flows.directing import Director
from steadrun.flows.document import Flow
from steadrun.flows.preflight import Preflight, preflight
from steadrun.flows.probes import probe
from steadrun.flows.validation import fault_in, require_configurable
from steadrun.flows.wording import without_sample
from steadrun.wording import counted


async def carry_out(director: Director) -> Closing:
    brief = Brief.model_validate(director.brief)
    job = Job.in_prompt(director.state.setup.started.prompt).checked()
    if brief.skill == PROBER:
        found = await probe(director, brief.pool, job.request, job.inputs)
        lines = [found.error or f"{found.block} gave {found.observed}.", *found.corrections]
        return _closing(director, lines, dict(found), found.error)
    request, quoted = without_sample(job.request, brief.rules)
    job = job.model_copy(update={"request": request, "sample": job.sample or quoted})
    if job.flow is not None and brief.skill == CONFIGURER:
        return await _configure(director, brief, job)
    checked = await preflight(director, brief, request, job.guidance)
    facts = {"missing_capabilities": not checked.feasible, "generic_template": checked.generic}
    facts["rules_only"] = checked.task_graph.source != "model"
    if brief.skill == PREFLIGHT:
        return _closing(director, _findings(checked), dict(checked), None, **facts)
    if not checked.feasible:
        value = {"status": "infeasible", "flow": None, "attempts": (), "preflight": checked}
        return _closing(director, _findings(checked), value, checked.reason, **facts)
    designer = Designer(director, brief, checked, request, job.sample, job.guidance)
    return await (_design if brief.skill == DESIGNER else _draft)(designer)


async def _design(designer: Designer) -> Closing:
    await designer.design()
    last, passes = designer.attempts[-1], len(designer.attempts)
    faults = [*last.problems, *filter(None, [last.error])]
    faults = faults or [f"{node}: {note}" for node, notes in last.notes.items() for note in notes]
    faults += [last.review.reason] if last.review and not last.review.fulfils else []
    if last.skipped:
        designer.director.warnings.append(f"the sample did not reach {', '.join(last.skipped)}.")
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


async def _draft(designer: Designer) -> Closing:
    """With no flow given, there is the request's own draft to configure."""
    _, configured = await designer.draft_and_configure(1)
    value = {"flow": designer.flow.as_data(), **dict(configured), "preflight": designer.checked}
    summary = f"Configured {counted(len(configured.suggestions), 'node')}."
    shortfall = fault_in(designer.flow, designer.brief.pool)
    return _closing(designer.director, [summary], value, shortfall, **_doubts(designer))


async def _configure(director: Director, brief: Brief, job: Job) -> Closing:
    try:
        given = Flow.model_validate(job.flow)
    except ValidationError as error:
        raise SetupError(f"the flow: {explain(error)}") from None
    require_configurable(given, brief.pool, "the flow")
    configurer = Configurer(director, brief, given, job.request, job.sample, job.guidance)
    flow, configured = await configurer.configure("prompts")
    director.changes += changes_between(given, flow)
    return _closing(
        director,
        [f"Configured {counted(len(configured.suggestions), 'node')}."],
        {"flow": flow.as_data(), **dict(configured)},
        fault_in(flow, brief.pool),
        synthetic_sample=configured.invented_sample,
        unreviewed=True,
        **json_doubts(flow, brief, job.request),
    )


def _doubts(designer: Designer) -> dict[str, bool]:
    by_rule = designer.checked.task_graph.source != "model"
    json = json_doubts(designer.flow, designer.brief, designer.request) if by_rule else {}
    forms = designer.traits.values()
    if any(it.format == "json" and not it.json_schema for it in forms) and not by_rule:
        json["json_without_schema"] = True
    return {
        "generic_template": designer.checked.generic,
        "rules_only": by_rule,
        "unreviewed": not (designer.attempts and designer.attempts[-1].review),
        "synthetic_sample": designer.invented,
        **json,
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
    if director.is_mock:  # That says these two already.
        facts |= {"rules_only": False, "unreviewed": False}
    assessment = assess(no_success=shortfall, mock_model=director.is_mock, **facts)
    warnings = [f"Warning: {warning}" for warning in director.warnings]
    whole = {**value, "assessment": assessment, "warnings": director.warnings}
    return Closing(
        summary="\n".join([*lines, *warnings, *assessment.lines()]),
        value=to_jsonable_python(whole),
        shortfall=shortfall,
    )

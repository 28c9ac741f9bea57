"""The commands that work out a flow."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from steadrun.cli import describe
from steadrun.cli.flow_files import Out, require_free, save
from steadrun.cli.flow_runs import File, pairs_in
from steadrun.cli.options import Id, Json, Model, runtime_for
from steadrun.cli.output import reserving_stdout, say, stderr, write, write_json, write_table
from steadrun.cli.runs import exit_code_of
from steadrun.cli.watching import offering_to_resume
from steadrun.events import flows
from steadrun.projections.result import Result
from steadrun.projections.runs import load_run
from steadrun.runtime import refs
from steadrun.runtime.handle import RunHandle, wait_for
from steadrun.settings import load_settings

if TYPE_CHECKING:
    from steadrun.flows.brief import Brief, Job

Text = Annotated[str, typer.Argument(metavar="TEXT", help="The job, in a sentence.")]
Blocks = Annotated[
    list[Path] | None,
    typer.Option(
        metavar="FILE", help="Tools and agents to use, in Python or YAML. May be repeated."
    ),
]
Sample = Annotated[str | None, typer.Option(metavar="TEXT", help="An input to try the flow on.")]


def preflight(
    text: Text, blocks: Blocks = None, model: Model = None, run_id: Id = None, as_json: Json = False
) -> int:
    """Say whether the blocks at hand can do a job, and which are missing."""
    from steadrun.flows.brief import Job

    return _work(flows.PREFLIGHT, Job(request=text), blocks, model, run_id, None, as_json)


def design(
    text: Text,
    sample: Sample = None,
    blocks: Blocks = None,
    out: Out = None,
    model: Model = None,
    run_id: Id = None,
    as_json: Json = False,
) -> int:
    """Design a flow for a job, try it on a sample, and print it."""
    from steadrun.flows.brief import Job

    job = Job(request=text, sample=sample)
    return _work(flows.DESIGNER, job, blocks, model, run_id, out, as_json)


def configure(
    file: File,
    text: Text,
    sample: Sample = None,
    out: Out = None,
    model: Model = None,
    run_id: Id = None,
    as_json: Json = False,
) -> int:
    """Fill in the config that a flow's nodes lack, and print the flow."""
    from steadrun.flows.brief import Job
    from steadrun.flows.document import read_flow
    from steadrun.flows.validation import require_configurable

    flow = read_flow(file)
    brief = _brief(flows.CONFIGURER, blocks := [file] if flow.blocks else [])
    require_configurable(flow, brief.pool, file)
    anchored = flow.model_copy(update={"blocks": brief.definitions})
    job = Job(request=text, sample=sample, flow=anchored.as_data())
    return _work(flows.CONFIGURER, job, blocks, model, run_id, out, as_json)


def probe(
    block: Annotated[str, typer.Argument(metavar="BLOCK", help="A block's id.")],
    inputs: Annotated[
        list[str] | None,
        typer.Option("--input", metavar="NAME=VALUE", help="For a port or a config key."),
    ] = None,
    blocks: Blocks = None,
    model: Model = None,
    as_json: Json = False,
) -> int:
    """Run one block, and propose corrections to its documentation."""
    from steadrun.flows.brief import Job
    from steadrun.flows.probes import probe_flow
    from steadrun.flows.validation import named, spec_of

    pool = _brief(flows.PROBER, blocks or []).pool
    job = Job(request=named(block, pool) or block, inputs=dict(pairs_in(inputs or [])))
    spec_of(probe_flow(pool, job.request, job.inputs), pool, "the probe")
    return _work(flows.PROBER, job, blocks, model, None, None, as_json)


def list_blocks(blocks: Blocks = None, as_json: Json = False) -> None:
    """List the blocks, with their ports and capabilities."""
    pool = _brief(flows.PREFLIGHT, blocks or []).pool.values()
    if as_json:
        return write_json(list(pool))
    rows = (
        [it.id, *map(", ".join, ([*it.inputs], [*it.outputs], [*it.config], [*it.capabilities]))]
        for it in pool
    )
    return write_table(("block", "inputs", "outputs", "config", "capabilities"), rows)


def follow(handle: RunHandle) -> Result:
    """Wait for a design, with its changes on a terminal as they are made."""
    with offering_to_resume(handle):
        for record in handle.events() if stderr.is_terminal else ():
            if isinstance(record.event, flows.FlowChanged):
                change = record.event.change
                say(f"  {change.of} {change.action}: {change.subject}", "dim")
        return wait_for(handle)


def _brief(skill: str, blocks: list[Path]) -> "Brief":
    from steadrun.flows.brief import Brief

    with reserving_stdout():
        strategy: Any = refs.find(
            refs.flow_skill_ref(skill, blocks), load_settings()
        ).agent.strategy
    return Brief.model_validate(strategy.spec.brief)


def _work(
    skill: str,
    job: "Job",
    blocks: list[Path] | None,
    model: str | None,
    run_id: str | None,
    out: Path | None,
    as_json: bool,
) -> int:
    from steadrun.flows.document import Flow
    from steadrun.flows.tasks import tasks_by_rule
    from steadrun.flows.wording import without_sample

    prompt, ref = job.as_prompt(), refs.flow_skill_ref(skill, blocks or [])
    require_free(out)
    if skill in (flows.PREFLIGHT, flows.DESIGNER):
        # So that a request with too many steps is refused before there is a run.
        brief = _brief(skill, blocks or [])
        tasks_by_rule(without_sample(job.request, brief.rules)[0], brief)
    with reserving_stdout(), runtime_for() as runtime:
        result = follow(runtime.start(ref, prompt, run_id, stream=False, model=model))
        ending = load_run(runtime.store, result.run_id).ending
        events = [record.event for record in runtime.events(result.run_id)]
    data = result.output.get("flow") if isinstance(result.output, dict) else None
    flow = Flow.model_validate(data) if data and result.status == "success" else None
    if as_json:
        write_json(result)
    else:
        if flow and not out:
            write(flow.as_yaml(), end="")
        if ending:
            (say if flow else write)(ending.output)
        say("\n".join(describe.standing(result)))
    if flow and out:
        save(flow, out, [event.change for event in events if isinstance(event, flows.FlowChanged)])
    return exit_code_of(result)

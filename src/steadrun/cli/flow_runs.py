"""The commands that check a flow and run it."""

import json
from pathlib import Path
from typing import Annotated

import typer

from steadrun.cli import describe
from steadrun.cli.options import Id, Json, Model, runtime_for
from steadrun.cli.output import reserving_stdout, say, write, write_json
from steadrun.cli.runs import exit_code_of
from steadrun.cli.watching import watch
from steadrun.errors import SetupError
from steadrun.events.strategies import FlowSpec
from steadrun.kernel.strategies.flow_values import Unfit, coerced
from steadrun.profiles.documents import nearest
from steadrun.profiles.root import SUFFIXES
from steadrun.profiles.strategies import Wired
from steadrun.projections.runs import load_run, read_run
from steadrun.runtime import refs
from steadrun.settings import load_settings

File = Annotated[Path, typer.Argument(metavar="FILE", help="A flow, in YAML.")]
Inputs = Annotated[
    list[str] | None,
    typer.Option("--input", metavar="NAME=VALUE", help="An input node's value. May be repeated."),
]


def run(
    file: File, inputs: Inputs = None, model: Model = None, run_id: Id = None, as_json: Json = False
) -> int:
    """Run a flow until it ends or waits. An id that exists joins that run."""
    from steadrun.flows.report import report_of

    with reserving_stdout(as_json):
        flow = load_flow(file)
        prompt = json.dumps(_given(inputs or [], flow), ensure_ascii=False, sort_keys=True)
        for node in flow.nodes if model else ():
            if node.action == "generate" and (own := node.config.get("model") or model) != model:
                say(f"node {node.id!r} keeps the model in its config, {own}", "dim")
        with runtime_for() as runtime:
            handle = runtime.start(file, prompt, run_id, stream=False, model=model)
            result = watch(handle, show_text=False, show_output=False)
            state = load_run(runtime.store, result.run_id)
            records = read_run(runtime.store, result.run_id)
    if as_json:
        ran = state.profile.strategy
        report = dict(report_of(records, ran)) if isinstance(ran, FlowSpec) else {}
        write_json(dict(result) | report)
    else:
        if state.ending and result.status == "success":
            write(state.ending.output)
        say("\n".join(describe.standing(result)))
    return exit_code_of(result)


def check(file: File, as_json: Json = False) -> None:
    """Validate a flow, and run nothing."""
    with reserving_stdout():
        order = [node.id for node in load_flow(file).nodes]
    if as_json:
        write_json({"valid": True, "order": order})
    else:
        write(f"{file} is valid: {', '.join(order)}")


def load_flow(file: Path) -> FlowSpec:
    if file.suffix.lower() not in SUFFIXES:
        raise SetupError(f"{file} is not a flow: its name must end in .yml or .yaml")
    strategy = refs.find(file, load_settings()).agent.strategy
    if not isinstance(strategy, Wired) or not isinstance(strategy.spec, FlowSpec):
        raise SetupError(f"{file} is not a flow: it has no nodes")
    return strategy.spec


def pairs_in(inputs: list[str]) -> list[tuple[str, str]]:
    for item in inputs:
        if "=" not in item:
            raise SetupError(f"--input takes NAME=VALUE, not {describe.brief(item)!r}")
    return [(name.strip(), value) for name, _, value in (item.partition("=") for item in inputs)]


def _given(inputs: list[str], flow: FlowSpec) -> dict[str, str]:
    from steadrun.flows.validation import named

    nodes = {node.id: node for node in flow.nodes if node.action == "input"}
    given: dict[str, str] = {}
    for written, value in pairs_in(inputs):
        if not (name := named(written, nodes)):
            raise SetupError(f"the flow has no input node {written!r}: {nearest(written, nodes)}")
        if name in given:
            raise SetupError(f"--input {name} is given twice")
        try:
            coerced(value, nodes[name].output, f"--input {name}")
        except Unfit as problem:
            raise SetupError(str(problem)) from None
        given[name] = value
    for name, node in nodes.items():
        if name not in given and "input" not in node.config:
            raise SetupError(f"node {name!r} has no text: give it with --input {name}=TEXT")
    return given

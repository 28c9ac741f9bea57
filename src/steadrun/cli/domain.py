"""The commands that build knowledge of the project in the working directory."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from pydantic import BaseModel
from pydantic_core import to_json

from steadrun.cli import describe
from steadrun.cli.options import Id, Json, Model, Namespace, runtime_for
from steadrun.cli.output import reserving_stdout, say, write, write_json
from steadrun.cli.runs import exit_code_of
from steadrun.cli.watching import watch
from steadrun.errors import SetupError
from steadrun.profiles.documents import read_text
from steadrun.projections.result import Result
from steadrun.yaml_input import parse_yaml

if TYPE_CHECKING:
    from steadrun.knowledge import Knowledge

Paths = Annotated[
    list[str] | None, typer.Argument(metavar="[PATH]...", help="[default: the project]")
]


def plan(
    stage: Annotated[
        str, typer.Option(help="coldStart, deepMining or moduleMining.")
    ] = "coldStart",
    model: Model = None,
    run_id: Id = None,
    as_json: Json = False,
) -> int:
    """Decide which dimensions and modules to mine."""
    return _run(model, None, as_json, lambda knowledge: knowledge.plan(stage, id=run_id))


def scan(
    paths: Paths = None,
    label: Annotated[str | None, typer.Option(help="What to call them.")] = None,
    summarize: Annotated[bool, typer.Option("--summarize", help="Aim at a usage guide.")] = False,
    model: Model = None,
    namespace: Namespace = None,
    run_id: Id = None,
    as_json: Json = False,
) -> int:
    """Analyse some files or folders, and submit recipes."""
    return _run(
        model,
        namespace,
        as_json,
        lambda on: on.scan(*paths or (), label=label, summarize=summarize, id=run_id),
    )


def bootstrap(
    dimension: Annotated[
        list[str] | None, typer.Option(help="Only this topic. May be repeated.")
    ] = None,
    model: Model = None,
    namespace: Namespace = None,
    run_id: Id = None,
    as_json: Json = False,
) -> int:
    """Analyse the whole project, a topic at a time, and submit recipes."""
    return _run(model, namespace, as_json, lambda on: on.bootstrap(dimension or (), id=run_id))


def mine(
    paths: Paths = None,
    modules: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A JSON or YAML list of {id, name, owned_files}."),
    ] = None,
    cap: Annotated[int | None, typer.Option(min=1, help="At most this many modules.")] = None,
    model: Model = None,
    namespace: Namespace = None,
    run_id: Id = None,
    as_json: Json = False,
) -> int:
    """Analyse the project a module at a time, and submit recipes."""
    listed = parse_yaml(read_text(modules), modules) if modules else None
    if modules and not (listed and isinstance(listed, list)):
        raise SetupError(f"{modules} must hold a list of modules")
    return _run(
        model,
        namespace,
        as_json,
        lambda on: on.mine(*paths or (), modules=listed, cap=cap, id=run_id),
    )


def evolve(
    model: Model = None, namespace: Namespace = None, run_id: Id = None, as_json: Json = False
) -> int:
    """Judge each recipe whose cited code has changed."""
    return _run(model, namespace, as_json, lambda knowledge: knowledge.evolve(id=run_id))


def relate(
    model: Model = None, namespace: Namespace = None, run_id: Id = None, as_json: Json = False
) -> int:
    """Find how the recipes relate to one another."""
    return _run(model, namespace, as_json, lambda knowledge: knowledge.relate(id=run_id))


def translate(
    summary: Annotated[str, typer.Argument(metavar="[SUMMARY]")] = "",
    usage_guide: Annotated[str, typer.Option(help="A usage guide to go with it.")] = "",
    model: Model = None,
    run_id: Id = None,
    as_json: Json = False,
) -> int:
    """Put a summary and a usage guide into English."""
    return _run(
        model, None, as_json, lambda knowledge: knowledge.translate(summary, usage_guide, id=run_id)
    )


COMMANDS = (bootstrap, scan, mine, plan, evolve, relate, translate)


def _run(
    model: str | None, namespace: str | None, as_json: bool, do: Callable[["Knowledge"], Result]
) -> int:
    from steadrun.knowledge import Knowledge

    with reserving_stdout(as_json), runtime_for() as runtime:
        knowledge = Knowledge(runtime, model=model, namespace=namespace)
        knowledge._wait = lambda handle: watch(handle, show_text=False, show_output=False)
        result = do(knowledge)
    if as_json:
        write_json(result)
        return exit_code_of(result)
    if isinstance(typed := result.output, BaseModel):
        data = typed.model_dump(exclude_none=True, exclude={"recipes": {"__all__": _DETAIL}})
        write(to_json(data, indent=2).decode())
    say("\n".join(describe.standing(result)) if result.run_id else "There was nothing to do.")
    return exit_code_of(result)


_DETAIL = {"markdown", "rationale", "citations", "core_code", "judged_files", "proposals", "reason"}
"""`steadrun knowledge show` prints these."""

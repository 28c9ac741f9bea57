"""The commands for flows. Each imports what it needs, so that other commands start no slower."""

from collections.abc import Callable

import typer

from steadrun.cli import flow_design, flow_files, flow_runs, lab


def register(app: typer.Typer) -> None:
    group = typer.Typer(help="Check, design, configure and run flows.", rich_markup_mode=None)
    commands: list[Callable[..., object]] = [
        flow_runs.run,
        flow_runs.check,
        flow_design.preflight,
        flow_design.design,
        flow_design.configure,
        flow_design.probe,
        flow_files.draw,
        flow_design.list_blocks,
    ]
    for command in commands:
        group.command(command.__name__.removeprefix("list_"))(command)
    app.add_typer(group, name="flow")
    app.command()(lab.lab)

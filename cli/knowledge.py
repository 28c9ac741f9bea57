"""The commands for knowledge."""

import typer


def register(app: typer.Typer) -> None:
    pass

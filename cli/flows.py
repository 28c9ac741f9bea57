"""The commands for flows."""

import typer


def register(app: typer.Typer) -> None:
    pass

"""The commands for authored."""

import typer


def register(app: typer.Typer) -> None:
    pass

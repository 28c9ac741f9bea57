"""`steadrun token`."""

from typing import Annotated

import typer

from steadrun.cli.options import Json, existing_store, runtime_for
from steadrun.cli.output import say, write, write_json, write_table
from steadrun.runtime.tokens import RIGHTS

app = typer.Typer(help="Create, list and revoke the tokens of tenants.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(metavar="NAME", help="Signs the token's decisions.")]


@app.command()
def create(
    name: Name,
    can: Annotated[str, typer.Option(help="Its rights, with commas between.")] = ",".join(RIGHTS),
) -> None:
    """Print a new token. Only its hash is kept, so it cannot be shown again."""
    with runtime_for() as runtime:
        write(runtime.create_token(name, can))


@app.command("list")
def list_(as_json: Json = False) -> None:
    """List the tokens in force: those of --tenant, or else all."""
    with runtime_for() as runtime:
        if not existing_store(runtime):
            tokens = []
        elif runtime.settings.tenant:
            tokens = runtime.tokens()
        else:
            tokens = [one for name in runtime.tenants() for one in runtime.tenant(name).tokens()]
    if as_json:
        return write_json(tokens)
    if not tokens:
        return say("No tokens.")
    rows = (
        (one.name, one.tenant, ",".join(one.can), f"{one.created_at.astimezone():%Y-%m-%d %H:%M}")
        for one in tokens
    )
    return write_table(("name", "tenant", "can", "created"), rows)


@app.command()
def revoke(name: Name) -> None:
    """End a token at once, on every server of the store."""
    with runtime_for() as runtime:
        runtime.revoke_token(name)
    say(f"Revoked {name}.")

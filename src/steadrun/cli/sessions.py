"""`steadrun session`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from steadrun.cli.options import Json, Run, existing_store, runtime_for
from steadrun.cli.output import say, write, write_json, write_table
from steadrun.errors import SetupError
from steadrun.inputs import bulk_file

app = typer.Typer(help="List, read, add to and rewind conversations.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(metavar="SESSION", help="The session's name.")]
Limit = Annotated[int | None, typer.Option(min=1, help="Only so many of the newest.")]


@app.command("list")
def list_(limit: Limit = None, as_json: Json = False) -> None:
    """List the sessions, the latest to change first."""
    with runtime_for() as runtime:
        found = runtime.client.sessions(limit, 0) if existing_store(runtime) else []
    if as_json:
        return write_json(found)
    if not found:
        return say("No sessions.")
    rows = (
        (it.name, f"{it.updated_at.astimezone():%Y-%m-%d %H:%M}", it.last_run or "") for it in found
    )
    return write_table(("session", "updated", "last run"), rows)


@app.command()
def show(
    name: Name,
    limit: Limit = None,
    tools: Annotated[bool, typer.Option("--tools", help="Add calls and results.")] = False,
    as_json: Json = False,
) -> None:
    """Print a conversation."""
    with runtime_for() as runtime:
        found = (
            runtime.session(name).messages(limit, tools=tools) if existing_store(runtime) else []
        )
    if as_json:
        return write_json(found)
    for message in found:
        turn = f" ({message.run_id})" if message.role == "user" and message.run_id else ""
        calls = (f"{call.tool}({call.as_json})" for call in message.calls)
        write("\n".join(filter(None, [f"--- {message.role}{turn}", message.text, *calls])))
    return None if found else say("No messages.")


@app.command()
def add(
    name: Name,
    role: Annotated[str, typer.Argument(metavar="ROLE", help="user or assistant.")],
    text: Annotated[str, typer.Argument(metavar="TEXT")],
) -> None:
    """Add a message that asks for no answer."""
    with runtime_for() as runtime:
        runtime.session(name).add(role, text)  # type: ignore[arg-type]


@app.command()
def seed(
    name: Name,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A JSON list of role and content.")],
) -> None:
    """Begin a session with another system's history."""
    try:
        with bulk_file(file) as lines:
            messages = json.loads(b"".join(lines))
    except (ValueError, RecursionError) as error:
        raise SetupError(f"{file} is not JSON: {error}") from None
    with runtime_for() as runtime:
        runtime.session(name).seed(messages)


@app.command()
def rewind(name: Name, run: Run) -> None:
    """Drop a turn and the later ones from the conversation."""
    with runtime_for(run) as runtime:
        runtime.session(name).rewind(run)

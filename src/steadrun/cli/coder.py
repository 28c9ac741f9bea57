"""`steadrun undo`, and `steadrun grants` for the commands that a person has allowed."""

from pathlib import Path
from typing import Annotated

import typer

from steadrun.cli.options import Json, existing_store, runtime_for
from steadrun.cli.output import say, write, write_json
from steadrun.errors import NEEDS_THE_STORE, Refused, UnknownRun
from steadrun.events.store import Store
from steadrun.runtime.runtime import Runtime
from steadrun.tools.code import undoing
from steadrun.tools.terminal import grants as commands
from steadrun.wording import counted


def undo(
    run: Annotated[str, typer.Argument(metavar="RUN", help="The run's id.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would change.")] = False,
    as_json: Json = False,
) -> None:
    """Take back a run's changes to files, unless one of them has been changed since."""
    with runtime_for(run) as runtime:
        if not (store := _store(runtime)):
            raise UnknownRun(f"there is no run {run!r}")
        done = undoing.undo(store, run, dry_run)
    if as_json:
        return write_json(vars(done))
    verbs = ("would restore", "would remove") if dry_run else ("restored", "removed")
    lines = [f"{verbs[0]} {name}" for name in done.restored]
    lines += [f"{verbs[1]} {name}" for name in done.removed]
    write("\n".join(lines) or "Nothing to undo.")
    if done.commands:
        say(f"warning: it also ran {counted(done.commands, 'command')}, whose changes stay")
    return None


def grants(
    revoke: Annotated[
        str | None, typer.Option(metavar="COMMAND", help="Take one back, or with `all` every one.")
    ] = None,
    as_json: Json = False,
) -> None:
    """List the commands that `approve --grant` has allowed in this project."""
    project = str(Path.cwd())
    with runtime_for() as runtime:
        standing = commands.standing(store, project) if (store := _store(runtime)) else {}
        if revoke not in (None, "all", *standing):
            raise Refused(f"{revoke!r} has no grant here: see `steadrun grants`")
        if revoke and store:
            commands.revoke(store, project, list(standing) if revoke == "all" else [revoke])
            standing = commands.standing(store, project)
    if as_json:
        return write_json([{"command": name, "until": it.until} for name, it in standing.items()])
    ends = {
        n: f"until {it.until:%Y-%m-%d %H:%M} UTC" if it.until else "always"
        for n, it in standing.items()
    }
    return write("\n".join(f"{name}  ({end})" for name, end in ends.items()) or "No grants.")


def _store(runtime: Runtime) -> Store | None:
    if runtime.settings.server:
        raise Refused(NEEDS_THE_STORE)
    return existing_store(runtime)

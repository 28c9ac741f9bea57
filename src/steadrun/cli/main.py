"""The entry point: the commands, and one line with an exit code for whatever goes wrong."""

import io
import logging
import os
import signal
import sys
from contextvars import copy_context
from functools import partial
from importlib.metadata import version
from pkgutil import resolve_name
from typing import Annotated, Any

import typer
from typer.main import get_command

from steadrun.cli.options import chosen_tenant
from steadrun.cli.output import EXIT_INTERRUPTED, EXIT_MISUSE, Terminated, say
from steadrun.errors import SteadrunError
from steadrun.garbage import collector_paused, spare_the_collector
from steadrun.tenancy import checked_tenant

COMMANDS = {
    "runs": ("run", "resume", "approve", "reject", "resolve", "answer", "cancel", "fork", "wait"),
    "watching": ("watch_run",),
    "retry": ("retry",),
    "coder": ("undo", "grants"),
    "workflows": ("signal", "check"),
    "batch": ("batch",),
    "evaluation": ("eval_cases", "cases", "score"),
    "worker": ("worker", "workers"),
    "chat": ("chat",),
    "serving": ("serve", "mcp"),
    "searching": ("list_runs", "usage"),
    "reading": ("show", "events", "replay", "rebuild"),
    "context": ("context",),
    "resources": ("resources",),
    "archive": ("export", "import_", "erase", "compact", "backup", "restored"),
    "tenants": ("tenants", "allowance"),
    "trace": ("trace",),
    "models": ("models",),
    "doctor": ("doctor",),
    "demo": ("demo",),
}
"""Functions, by their modules."""
GROUPS = {
    "schedules": "schedule",
    "memory": "memory",
    "authored": "tools",
    "tokens": "token",
    "sessions": "session",
}
"""Modules whose `app` is a group of commands, and its name."""
FEATURES = ("flows", "knowledge", "console")
"""Modules that register their own commands."""
OF_ALL_TENANTS = {
    *("worker", "workers", "serve", "rebuild", "compact", "backup", "restored", "tenants"),
    *("models", "resources", "doctor", "demo"),
}


def app_for(wanted: str | None = None) -> typer.Typer:
    """Hold the wanted command alone if it is a plain one, so that it starts sooner."""
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.callback(invoke_without_command=True)(_steadrun)
    plain = {f.partition("_")[0]: (module, f) for module in COMMANDS for f in COMMANDS[module]}
    for name, (module, function) in plain.items():
        if wanted == name or wanted not in plain:
            app.command(name)(resolve_name(f"steadrun.cli.{module}:{function}"))
    if wanted not in plain:
        for module, name in GROUPS.items():
            app.add_typer(resolve_name(f"steadrun.cli.{module}:app"), name=name)
        for module in FEATURES:
            resolve_name(f"steadrun.cli.{module}:register")(app)
    return app


def command_for(wanted: str | None = None) -> Any:
    """Every command that works on one tenant's data takes `--tenant`."""
    holder = typer.Typer(add_completion=False)
    holder.command()(_tenant_option)
    (option,) = get_command(holder).params
    unvisited: list[Any] = [root := get_command(app_for(wanted))]
    while unvisited:
        if below := getattr(command := unvisited.pop(), "commands", None):
            unvisited += (
                it
                for name, it in below.items()
                if command is not root or name not in OF_ALL_TENANTS
            )
        if command is root or not below:
            command.params.append(option)
    return root


def _tenant_option(
    tenant: Annotated[
        str | None,
        typer.Option(
            expose_value=False,
            callback=lambda value: _choose(value),
            help="Work on this tenant's data.",
        ),
    ] = None,
) -> None:
    pass


def _choose(tenant: str | None) -> None:
    if tenant is not None:
        chosen_tenant.set(checked_tenant(tenant))


def _steadrun(
    invocation: typer.Context,
    show_version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Run LLM agents that survive crashes. Start with `steadrun demo`."""
    if show_version or invocation.invoked_subcommand is None:
        print(f"steadrun {version('steadrun')}" if show_version else invocation.get_help())
        raise typer.Exit


def exit_code(arguments: list[str], own_process: bool = False) -> int:
    try:
        with collector_paused():
            command = command_for(next(iter(arguments), None))
            if own_process:
                spare_the_collector()
        run = partial(command.main, arguments, prog_name="steadrun", standalone_mode=False)
        return int(copy_context().run(run) or 0)
    except SteadrunError as error:
        say(f"error: {' '.join(str(error).split())}")
    except (typer.Abort, KeyboardInterrupt):
        return EXIT_INTERRUPTED
    except typer.TyperException as error:
        say(f"error: {error.format_message()} See `steadrun --help`.")
    return EXIT_MISUSE


def _terminate(*_: object) -> None:
    raise Terminated


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    logging.getLogger("steadrun").addHandler(logging.StreamHandler())
    signal.signal(signal.SIGTERM, _terminate)
    # httpx would load its own command line, with click and Pygments, unless that seems missing.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    try:
        code = exit_code(sys.argv[1:], own_process=True)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        code = 0
    sys.exit(code)

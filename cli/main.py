"""The entry point: the commands, and one line with an exit code for whatever goes wrong."""

import io
import logging
import os
import signal
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from steadrun.cli import (
    archive,
    authored,
    batch,
    carrying,
    chat,
    console,
    context,
    demo,
    doctor,
    flows,
    knowledge,
    memory,
    models,
    reading,
    resources,
    serving,
    trace,
)
from steadrun.cli.output import EXIT_INTERRUPTED, EXIT_MISUSE, Terminated, say
from steadrun.errors import SteadrunError

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (
    carrying.run,
    carrying.resume,
    carrying.approve,
    carrying.reject,
    carrying.resolve,
    carrying.answer,
    carrying.cancel,
    carrying.fork,
    batch.batch,
    chat.chat,
    serving.serve,
    serving.mcp,
    reading.list_runs,
    reading.show,
    reading.events,
    context.context,
    reading.replay,
    resources.resources,
    reading.rebuild,
    archive.export,
    archive.import_,
    archive.erase,
    trace.trace,
    models.models,
    doctor.doctor,
    demo.demo,
):
    app.command(command.__name__.partition("_")[0])(command)
app.add_typer(memory.app, name="memory")
app.add_typer(authored.app, name="tools")
for feature in (flows, knowledge, console):
    feature.register(app)


@app.callback(invoke_without_command=True)
def _steadrun(
    invocation: typer.Context,
    show_version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Run LLM agents that survive crashes. Start with `steadrun demo`."""
    if show_version or invocation.invoked_subcommand is None:
        print(f"steadrun {version('steadrun')}" if show_version else invocation.get_help())
        raise typer.Exit


def exit_code(arguments: list[str]) -> int:
    try:
        return int(app(arguments, prog_name="steadrun", standalone_mode=False) or 0)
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
    try:
        code = exit_code(sys.argv[1:])
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        code = 0
    sys.exit(code)

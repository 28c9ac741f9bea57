"""The commands that only read the store."""

import json
import sys
from typing import Annotated, get_args

import typer

from steadrun.cli import describe
from steadrun.cli.options import Json, OtherRef, Run, existing_store, runtime_for
from steadrun.cli.output import (
    EXIT_FAILED,
    reserving_stdout,
    say,
    write,
    write_json,
    write_table,
)
from steadrun.events.erasure import RunErased
from steadrun.projections.result import Status, result_of
from steadrun.projections.runs import read_run
from steadrun.projections.state import fold
from steadrun.projections.views import view_of
from steadrun.runtime.handle import resume_command
from steadrun.runtime.reading import store_exists
from steadrun.server.console.assets import shared_page
from steadrun.wording import counted

SHARED_ENTRIES = 100_000
TABLE_ROWS = 200
STATUSES = [status for group in get_args(Status) for status in get_args(group)]


def list_runs(
    status: Annotated[str | None, typer.Option(help=f"Only these: {', '.join(STATUSES)}.")] = None,
    limit: Annotated[
        int | None,
        typer.Option(min=0, help=f"At most this many. By default {TABLE_ROWS:,}, or all as JSON."),
    ] = None,
    as_json: Json = False,
) -> None:
    """List the runs, newest first."""
    if status is not None and status.lower() not in STATUSES:
        raise typer.BadParameter(f"--status takes one of {', '.join(STATUSES)}.")
    capped = limit is None and not as_json
    with runtime_for() as runtime:
        store, wanted = existing_store(runtime), TABLE_ROWS + 1 if capped else limit
        rows = runtime.client.listings(status and status.lower(), wanted) if store else []
    if as_json:
        return write_json([row.result for row in rows])
    if not rows:
        return say("No runs.")
    cells = (
        (
            row.result.run_id,
            describe.status(row.result),
            row.agent,
            f"{row.updated_at.astimezone():%Y-%m-%d %H:%M}",
            describe.brief(row.prompt, 50),
        )
        for row in rows[: TABLE_ROWS if capped else None]
    )
    write_table(("run", "status", "agent", "updated", "prompt"), cells)
    if capped and len(rows) > TABLE_ROWS:
        say(f"These are the newest {TABLE_ROWS:,}. For more, give --limit or --json.")
    return None


def show(
    run: Run,
    as_json: Json = False,
    html: Annotated[bool, typer.Option("--html", help="Print one self-contained page.")] = False,
) -> None:
    """Show a run: its steps, its result and what it waits for."""
    with runtime_for(run) as runtime:
        records = read_run(runtime.store, run)
        state = fold(records)
        if html:
            view = view_of(runtime.store, records, state, most=SHARED_ENTRIES)
            sys.stdout.buffer.write(shared_page(view).encode())
            return None
        is_erased = isinstance(records[0].event, RunErased)
        result = result_of(runtime.store, state) if is_erased else runtime.show(run)
    if as_json:
        return write_json(result)
    profile = state.profile
    lines = [
        f"{profile.name}, a workflow"
        if profile.is_workflow
        else f"{profile.name} on {profile.model}"
    ]
    lines.append(f"   1  asked: {describe.brief(state.setup.started.prompt)}")
    lines += [f"{r.seq:>4}  {line}" for r in records if (line := describe.step(r.event))]
    if state.ending:
        lines += ["", state.ending.output, ""]
    lines += describe.standing(result)
    if result.diagnostics:
        lines.append(", ".join(f"{name}: {times}" for name, times in result.diagnostics.items()))
    if result.interrupted or (result.unserved and not result.pending):
        lines.append(f"No actor holds it. Carry it on with: {resume_command(run)}")
    return write("\n".join(lines))


def events(
    run: Run,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until it ends.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one array, not lines.")] = False,
) -> None:
    """Print a run's events as JSON lines."""
    with runtime_for(run) as runtime:
        records = runtime.events(run, follow=follow)
        if as_json:
            write_json([record.to_dict() for record in records])
        else:
            for record in records:
                write_json(record.to_dict())


def replay(run: Run, agent: OtherRef = None, as_json: Json = False) -> int:
    """Decide every step again and check it against the record. Calls no model and no tool."""
    with reserving_stdout(as_json), runtime_for(run) as runtime:
        replayed = runtime.replay(run, agent=agent)
    if as_json:
        write_json(replayed)
    elif diverged := replayed.diverged:
        write(f"run {diverged.run_id or run} diverges at event {diverged.seq}")
        write(f"  recorded: {json.dumps(diverged.expected, ensure_ascii=False)}")
        write(f"  now:      {json.dumps(diverged.actual, ensure_ascii=False)}")
        if diverged.expected["kind"] == diverged.actual["kind"] == "model_requested":
            write("The request differs: in its instructions, tools, sampling or messages.")
    else:
        write(f"run {run} replays: every decision agrees with the record ({replayed.status})")
    return EXIT_FAILED if replayed.diverged else 0


def rebuild(as_json: Json = False) -> None:
    """Recreate the projections from the log."""
    with runtime_for() as runtime:
        runs = runtime.rebuild() if store_exists(runtime.settings) else 0
    if as_json:
        write_json({"runs": runs})
    else:
        write(f"Rebuilt the index of {counted(runs, 'run')}.")

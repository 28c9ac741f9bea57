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
from steadrun.events.store import Store
from steadrun.projections.result import Status, result_of
from steadrun.projections.runs import is_owned, load_run, read_run
from steadrun.projections.state import RunState, fold
from steadrun.projections.views import view_of
from steadrun.runtime.handle import resume_command
from steadrun.runtime.reading import store_exists
from steadrun.scheduler.updates import places_now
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
        rows = runtime._control.listings(status and status.lower(), wanted) if store else []
        dead = {row.owner for row in rows if store and row.owner and not store.is_alive(row.owner)}
    if as_json:
        return write_json([row.result for row in rows])
    if not rows:
        return say("No runs.")
    cells = (
        (
            row.result.run_id,
            f"{row.result.status}{' (interrupted)' if row.owner in dead else ''}",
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
        records = read_run(runtime._control.store, run)
        state = fold(records)
        if html:
            view = view_of(runtime._control.store, records, state, most=SHARED_ENTRIES)
            sys.stdout.buffer.write(shared_page(view).encode())
            return None
        stranded = _is_stranded(runtime._control.store, state)
        result = result_of(runtime._control.store, state)
    if as_json:
        return write_json(result)
    lines = [f"{state.profile.name} on {state.profile.model}"]
    lines.append(f"   1  asked: {describe.brief(state.setup.started.prompt)}")
    lines += [f"{r.seq:>4}  {line}" for r in records if (line := describe.step(r.event))]
    if state.ending:
        lines += ["", state.ending.output, ""]
    lines += describe.standing(result)
    if result.diagnostics:
        lines.append(", ".join(f"{name}: {times}" for name, times in result.diagnostics.items()))
    if stranded:
        lines.append(f"No actor holds it. Carry it on with: {resume_command(run)}")
    return write("\n".join(lines))


def _is_stranded(store: Store, state: RunState) -> bool:
    """Whether there is work to do in the tree, and no living actor to do it."""
    states = [state, *(load_run(store, run_id) for run_id in list(places_now(store, state))[1:])]
    has_work = any(not one.at_rest for one in states) or any(one.ending for one in states[1:])
    return has_work and not any(is_owned(store, one) for one in states)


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
        runs = runtime.rebuild() if store_exists(runtime._settings) else 0
    if as_json:
        write_json({"runs": runs})
    else:
        write(f"Rebuilt the index of {counted(runs, 'run')}.")

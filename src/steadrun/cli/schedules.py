"""`steadrun schedule`."""

from datetime import datetime
from typing import Annotated, Any

import typer

from steadrun.cli import describe
from steadrun.cli.options import (
    Json,
    Model,
    Namespace,
    Prompt,
    Ref,
    Sender,
    Session,
    Skill,
    Tags,
    Variables,
    existing_store,
    runtime_for,
)
from steadrun.cli.output import reserving_stdout, say, write, write_json, write_table
from steadrun.cli.runs import application_data
from steadrun.errors import UnknownRun
from steadrun.projections.schedules import Schedule
from steadrun.runtime.runtime import Runtime
from steadrun.runtime.schedules import Change, Timing
from steadrun.runtime.starting import RunOptions

app = typer.Typer(help="Start runs at set times.", no_args_is_help=True, rich_markup_mode=None)

Name = Annotated[str, typer.Argument(metavar="NAME", help="The schedule's name.")]


@app.command()
def add(
    name: Name,
    agent: Ref,
    prompt: Prompt = None,
    cron: Annotated[str | None, typer.Option(help="Such as '0 7 * * 1-5'.")] = None,
    every: Annotated[str | None, typer.Option(metavar="TIME", help="Such as 10m or 2h.")] = None,
    timezone: Annotated[str, typer.Option(help="For --cron, such as Europe/Oslo.")] = "UTC",
    overlap: Annotated[
        str, typer.Option(help="While its last run is open: skip or allow.")
    ] = "skip",
    missed: Annotated[str, typer.Option(help="Times to make up: latest or skip.")] = "latest",
    model: Model = None,
    session: Session = None,
    skill: Skill = None,
    namespace: Namespace = None,
    sender: Sender = None,
    variables: Variables = None,
    tags: Tags = None,
    as_json: Json = False,
) -> None:
    """Add a schedule, or replace the one of that name."""
    timing = Timing.of(
        every, cron=cron, timezone=timezone, overlap=overlap.lower(), missed=missed.lower()
    )
    options = RunOptions(
        session=session, model=model, skill=skill, namespace=namespace, sender=sender
    )
    options |= application_data(variables, tags)
    with reserving_stdout(), runtime_for() as runtime:
        added = runtime.client.set_schedule(name, agent, prompt, timing, options)
        workers = runtime.workers()
    if as_json:
        write_json(added)
    else:
        write(f"{added.name}: next {_next(added)}")
    if not any(added.agent in (worker.agents or ()) for worker in workers):
        say(f"No worker serves {added.agent}: start one with `steadrun worker --agent REF`.")


@app.command("list")
def list_schedules(as_json: Json = False) -> None:
    """List the schedules."""
    with runtime_for() as runtime:
        found = runtime.schedules() if existing_store(runtime) else []
    if as_json:
        return write_json(found)
    if not found:
        return say("No schedules.")
    rows = ((one.name, one.agent, _when(one), _next(one), one.last_run or "") for one in found)
    return write_table(("name", "agent", "when", "next", "last run"), rows)


@app.command()
def history(
    name: Name,
    limit: Annotated[int, typer.Option(min=1, max=1000, help="The latest events.")] = 100,
    as_json: Json = False,
) -> None:
    """Show the runs that it started, and each time that it skipped, with the reason."""
    with runtime_for() as runtime:
        events = _holding(runtime, name).schedule_history(name, limit)
    if as_json:
        return write_json(events)
    rows = (
        (
            _local(datetime.fromisoformat(e.get("due", e["at"]))),
            e["kind"].removeprefix("schedule_"),
            _detail(e),
        )
        for e in events
    )
    return write_table(("time", "what", "detail"), rows)


@app.command()
def pause(name: Name) -> None:
    """Start no runs until it is resumed."""
    _change(name, "pause")


@app.command()
def resume(name: Name) -> None:
    """Go on from now. The times that passed while it was paused are not made up."""
    _change(name, "resume")


@app.command()
def remove(name: Name) -> None:
    """Remove it. The runs that it has started go on."""
    _change(name, "remove")


def _change(name: str, change: Change) -> None:
    with runtime_for() as runtime:
        _holding(runtime, name).client.change_schedule(name, change)
    say(f"The schedule {name} is {change}d.")


def _holding(runtime: Runtime, name: str) -> Runtime:
    if not existing_store(runtime):
        raise UnknownRun(f"there is no schedule {name!r}")
    return runtime


def _when(schedule: Schedule) -> str:
    return (
        f"{schedule.cron} {schedule.timezone}" if schedule.cron else f"every {schedule.every:g} s"
    )


def _next(schedule: Schedule) -> str:
    return _local(schedule.next_at) if schedule.next_at else "paused"


def _local(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M:%S %Z}"


def _detail(event: dict[str, Any]) -> str:
    if "reason" in event:
        times = f" ({event['times']:,} times in a row)" if event.get("times", 1) > 1 else ""
        return f"{event['reason']}{times}: {describe.brief(event['detail'], 200)}"
    return str(event["last_run"]) if "due" in event else ""

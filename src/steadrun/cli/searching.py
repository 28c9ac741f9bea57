"""`steadrun list` and `steadrun usage`."""

from typing import Annotated, get_args

import typer

from steadrun.cli import describe
from steadrun.cli.options import Json, Tags, existing_store, runtime_for
from steadrun.cli.output import say, write_json, write_table
from steadrun.events.spending import Usage
from steadrun.projections.result import Status
from steadrun.runtime.searching import Search, filter_of, tags_in

TABLE_ROWS = 200
STATUSES = [status for group in get_args(Status) for status in get_args(group)]

OfAgent = Annotated[str | None, typer.Option("--agent", metavar="NAME", help="Only this agent's.")]
OfSession = Annotated[str | None, typer.Option("--session", help="Only this session's.")]
OfSender = Annotated[str | None, typer.Option("--sender", help="Only this sender's.")]
OfScore = Annotated[
    list[str] | None, typer.Option("--score", metavar="NAME=N", help="Or with <, <=, > or >=.")
]
Time = Annotated[
    str | None, typer.Option(metavar="TIME", help="2030-01-31, in UTC, or an age: 30d.")
]


def list_runs(
    status: Annotated[str | None, typer.Option(help=f"Only these: {', '.join(STATUSES)}.")] = None,
    limit: Annotated[
        int | None,
        typer.Option(min=0, help=f"At most this many. By default {TABLE_ROWS:,}, or all as JSON."),
    ] = None,
    offset: Annotated[int, typer.Option(min=0, help="Leave out this many of the newest.")] = 0,
    tags: Tags = None,
    agent: OfAgent = None,
    session: OfSession = None,
    sender: OfSender = None,
    since: Time = None,
    until: Time = None,
    roots: Annotated[bool, typer.Option("--roots", help="Leave out children.")] = False,
    score: OfScore = None,
    evaluations: Annotated[
        bool, typer.Option("--evaluations", help="List the runs of evaluations instead.")
    ] = False,
    as_json: Json = False,
) -> None:
    """List the runs, newest first."""
    if status is not None and status.lower() not in STATUSES:
        raise typer.BadParameter(f"--status takes one of {', '.join(STATUSES)}.")
    capped = limit is None and not as_json
    search = Search(tags=tags_in(tags), agent=agent, session=session, sender=sender, roots=roots)
    search |= {"since": since, "until": until, "score": score, "evaluations": evaluations}
    with runtime_for() as runtime:
        rows, wanted = [], TABLE_ROWS + 1 if capped else limit
        if store := existing_store(runtime):
            where = filter_of(search, store.now())
            rows = runtime.client.listings(status and status.lower(), wanted, offset, where)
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


def usage(
    by: Annotated[
        str, typer.Option(help="agent, session, sender, model, day, tenant or a tag's key.")
    ] = "agent",
    tags: Tags = None,
    agent: OfAgent = None,
    session: OfSession = None,
    sender: OfSender = None,
    since: Time = None,
    until: Time = None,
    as_json: Json = False,
) -> None:
    """Add up the tokens, calls and money that runs have used."""
    search = Search(tags=tags_in(tags), agent=agent, session=session, sender=sender)
    search |= {"since": since, "until": until}
    with runtime_for() as runtime:
        sums = runtime.usage(by, **search) if existing_store(runtime) else {}
    if as_json:
        return write_json(sums)
    if not sums:
        return say("Nothing was used.")
    rows = [(value or "(none)", *_figures(used)) for value, used in sums.items()]
    rows.append(("(all)", *_figures(sum(sums.values(), Usage()))))
    return write_table((by, "input", "output", "model calls", "tool calls", "cost"), rows)


def _figures(used: Usage) -> list[str]:
    counts = used.input_tokens, used.output_tokens, used.model_calls, used.tool_calls
    cost = (
        f"${used.cost_usd or 0:.4f}"
        if used.cost_usd is not None or not used.model_calls
        else "unknown"
    )
    return [*(f"{count:,}" for count in counts), cost]

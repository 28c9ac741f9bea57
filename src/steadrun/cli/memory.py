"""`steadrun memory`."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import typer

from steadrun.cli.options import Json, Namespace, Run, existing_store, runtime_for
from steadrun.cli.output import say, write, write_json, write_table
from steadrun.errors import Refused, SetupError
from steadrun.events.store import Store
from steadrun.projections.memory import persistent
from steadrun.projections.runs import read_run
from steadrun.runtime.starting import check_name

app = typer.Typer(help="Read and prune what agents remember.", rich_markup_mode=None)


@app.command("list")
def list_entries(
    namespace: Namespace = None,
    limit: Annotated[int | None, typer.Option(min=0, help="At most this many.")] = None,
    as_json: Json = False,
) -> None:
    """List the entries, newest first."""
    with _opened(namespace) as (store, name):
        now = time.time()
        entries = persistent.list_entries(store, name, now, limit) if store else []
    _show([entry.to_dict(now) for entry in entries], as_json, f"Namespace {name!r} is empty.")


@app.command()
def search(
    query: Annotated[str, typer.Argument(metavar="QUERY")],
    namespace: Namespace = None,
    limit: Annotated[int, typer.Option(min=0, help="At most this many.")] = persistent.TOP,
    as_json: Json = False,
) -> None:
    """List the entries that match, best first. This does not count as a use."""
    if not query.strip():
        raise SetupError("the query is empty")
    if len(query) > (most := persistent.MAX_QUERY_CHARACTERS):
        raise SetupError(f"the query is over the limit of {most:,} characters")
    with _opened(namespace) as (store, name):
        now = time.time()
        found = (
            persistent.recall(store, name, store.scrub.text(query), now, limit=limit)
            if store
            else []
        )
    rows = [{**one.entry.to_dict(now), "score": round(one.score, 4)} for one in found]
    _show(rows, as_json, f"Nothing in namespace {name!r} matches.")


@app.command()
def forget(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[ENTRY]...", help="Ids or keys.")
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="Empty the namespace.")] = False,
    namespace: Namespace = None,
    as_json: Json = False,
) -> None:
    """Remove entries from memory. The logs of the runs that made them stay as they are."""
    if bool(names) == everything:
        raise SetupError("forget takes either the ids or keys of entries, or --all")
    with _opened(namespace) as (store, name):
        if not names:
            count = persistent.forget_everything(store, name) if store else 0
        elif store:
            count = persistent.forget(store, name, names)
        else:
            raise Refused(f"there is no entry {names[0]!r}: nothing has been remembered here")
    if as_json:
        write_json({"forgotten": count})
    else:
        write(f"Forgot {count} {'entry' if count == 1 else 'entries'}.")


@app.command()
def report(run: Run, as_json: Json = False) -> None:
    """Show what consolidation did when a run ended."""
    with runtime_for(run) as runtime:
        read_run(runtime.store, run)
        counts = persistent.consolidation_of(runtime.store, run)
    if counts is None:
        raise Refused(f"run {run} has not ended, or uses no memory")
    if as_json:
        write_json(counts)
    else:
        write(", ".join(f"{name} {count}" for name, count in counts.items()))


@contextmanager
def _opened(namespace: str | None) -> Iterator[tuple[Store | None, str]]:
    with runtime_for() as runtime:
        name = runtime.settings.memory_namespace if namespace is None else namespace
        check_name("the namespace", name)
        yield existing_store(runtime), name


def _show(rows: list[dict[str, Any]], as_json: bool, if_none: str) -> None:
    if as_json:
        return write_json(rows)
    if not rows:
        return say(if_none)
    cells = (
        (
            row["id"],
            row["type"],
            str(row["importance"]),
            f"{row['run_id']}:{row['seq']}",
            row["content"] + (" (possibly stale)" if row["stale"] else ""),
        )
        for row in rows
    )
    return write_table(("id", "type", "importance", "event", "content"), cells)

"""The commands that take runs out of the store, put them in, and erase them."""

import re
import sys
from collections.abc import Iterable
from datetime import timedelta
from pathlib import Path
from typing import Annotated

import typer

from steadrun.cli.options import Json, existing_store, runtime_for
from steadrun.cli.output import say, write, write_json
from steadrun.errors import Refused, SetupError
from steadrun.events.store import Store
from steadrun.inputs import bulk_stream
from steadrun.runtime import archive, erasing
from steadrun.runtime.backup import back_up, mark_restored
from steadrun.runtime.runtime import Runtime
from steadrun.runtime.searching import Subject, subject_of
from steadrun.wording import counted

UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
HOW = {
    "fork": "a fork of",
    "session": "continues",
    "parent": "the parent of",
    "child": "a child of",
    "memory": "recalled memory from",
}


OneRun = Annotated[str | None, typer.Argument(metavar="[RUN]", help="The run's id.")]
OfSession = Annotated[str | None, typer.Option("--session", help="All the runs of this session.")]
OfSender = Annotated[str | None, typer.Option("--sender", help="All the runs of this sender.")]
Everything = Annotated[bool, typer.Option("--all", help="All that the tenant holds.")]


def export(
    run: OneRun = None,
    session: OfSession = None,
    sender: OfSender = None,
    everything: Everything = False,
) -> None:
    """Print a run as JSON lines, with its children and its session's earlier runs."""
    subject = _subject(run, session, sender, everything)
    with runtime_for(run) as runtime:
        if isinstance(subject, str):
            lines: Iterable[str] = archive.export_run(runtime.store, subject)
        else:
            lines = archive.export_subject(_existing(runtime), subject)
        # As bytes, since a terminal's encoding would replace what it cannot show.
        sys.stdout.buffer.writelines(f"{line}\n".encode() for line in lines)


def _subject(
    run: str | None, session: str | None, sender: str | None, everything: bool
) -> Subject | str:
    if sum(it is not None for it in (run, session, sender, everything or None)) != 1:
        raise typer.BadParameter("give one of RUN, --session, --sender and --all.")
    return subject_of(run, session, sender, everything)


def import_(
    file: Annotated[str, typer.Argument(metavar="FILE", help="From `export`, or - for stdin.")],
    everything: Annotated[
        bool, typer.Option("--all", help="Also take its schedules, tools, grants and the rest.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Add exported runs to the store: all of the file, or none of it."""
    with runtime_for() as runtime:
        store = runtime.store
        if file == "-":
            imported = archive.import_lines(
                store, bulk_stream(sys.stdin.buffer, "the input"), everything
            )
        else:
            imported = archive.import_file(store, file, everything)
    if as_json:
        return write_json(imported)
    runs = f"{counted(len(imported.runs), 'run')}: {', '.join(imported.runs)}"
    return write(f"Imported {counted(imported.events, 'new event')} of {runs}")


def erase(
    run: OneRun = None,
    session: OfSession = None,
    sender: OfSender = None,
    everything: Everything = False,
    older_than: Annotated[
        str | None, typer.Option(metavar="AGE", help="All that ended this long ago: 90d, 12h.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do it. It cannot be undone.")] = False,
    as_json: Json = False,
) -> None:
    """Overwrite the content of a run and its children, and list the runs that quote it."""
    if (older_than is None) == ((run, session, sender, everything) == (None, None, None, False)):
        raise typer.BadParameter("give one of RUN, --session, --sender, --all and --older-than.")
    what = _subject(run, session, sender, everything) if older_than is None else _age(older_than)
    erasure = erasing.Erasure(erased=[], quoted_by=[])
    with runtime_for(run) as runtime:
        if store := existing_store(runtime):
            if isinstance(what, timedelta):
                erasure = erasing.erase_older_than(store, what, dry_run=not yes)
            elif isinstance(what, str):
                erasure = erasing.erase_run(store, what, dry_run=not yes)
            else:
                erasure = erasing.erase_subject(store, what, dry_run=not yes)
            if yes and not store.is_purged_whole:
                say("Bytes may stay in the store's unused space until `steadrun compact`.")
    runs = counted(len(erasure.erased), "run")
    if not yes:
        raise Refused(f"this would erase {runs} for good: add --yes to do it")
    if as_json:
        return write_json(erasure)
    write(f"Erased {runs}{': ' * bool(erasure.erased)}{', '.join(erasure.erased)}")
    if erasure.quoted_by:
        write("These runs may still hold words from it:")
    for quote in erasure.quoted_by:
        write(f"  {quote.run_id} ({HOW[quote.how]} {quote.source})")
    return None


def _age(text: str) -> timedelta:
    if not (found := re.fullmatch(r"(\d{1,8})\s*([smhdw])", text.strip().lower())):
        raise typer.BadParameter("--older-than takes a number and s, m, h, d or w, as in 90d.")
    return timedelta(**{UNITS[found[2]]: int(found[1])})


def compact() -> None:
    """Rewrite the store's files, so that nothing erased stays in them. Runs wait meanwhile."""
    with runtime_for() as runtime:
        _existing(runtime).purge(thoroughly=True)
    say("The store's files were rewritten.")


def backup(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The copy to make.")],
    as_json: Json = False,
) -> None:
    """Copy a live SQLite store. In the copy, unfinished runs ask before they write."""
    with runtime_for() as runtime:
        unfinished = back_up(_existing(runtime), file)
    if as_json:
        return write_json({"file": str(file), "unfinished": unfinished})
    return write(f"Copied the store to {file}, with {counted(unfinished, 'unfinished run')}.")


def restored(as_json: Json = False) -> None:
    """Say that the store was put back by other means, so that its runs ask before they write."""
    with runtime_for() as runtime:
        unfinished = mark_restored(_existing(runtime))
    if as_json:
        return write_json({"unfinished": unfinished})
    return write(f"{counted(unfinished, 'unfinished run')} will ask before each write.")


def _existing(runtime: Runtime) -> Store:
    if (store := existing_store(runtime)) is None:
        raise SetupError(f"no store exists at {runtime.settings.store_location}")
    return store

"""`steadrun tools`."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from steadrun.authored import changes, registry
from steadrun.authored.granting import FOR_GOOD, end_of, lifetime_of
from steadrun.authored.registry import SHORT
from steadrun.cli import describe, tool_reports
from steadrun.cli.options import Id, Json, Model, existing_store, runtime_for
from steadrun.cli.output import EXIT_FAILED, say, write, write_json, write_table
from steadrun.cli.runs import carry, exit_code_of, parsed_json
from steadrun.errors import Refused, SetupError
from steadrun.events.authored import GrantRequest, RevisionInstalled
from steadrun.events.scrub import Scrubber
from steadrun.events.store import Store
from steadrun.profiles.documents import read_text
from steadrun.runtime.runtime import Runtime
from steadrun.tools.results import ToolError
from steadrun.wording import counted
from steadrun.yaml_input import parse_yaml

app = typer.Typer(help="Install, call and manage authored tools.", rich_markup_mode=None)

Name = Annotated[str, typer.Argument(metavar="NAME", help="A tool, or NAME@REVISION.")]


@app.command()
def install(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A definition, as YAML or JSON.")],
    replace: Annotated[
        bool, typer.Option("--replace", help="Replace another revision under its name.")
    ] = False,
    model: Model = None,
    as_json: Json = False,
) -> int:
    """Install a tool, and run its examples twice."""
    from steadrun.authored.definitions import checked

    with _local() as runtime:
        try:
            definition = checked(_document(file), Scrubber(runtime.settings.secrets))
        except ToolError as error:
            raise SetupError(f"{file}: {error}") from None
        store, name, revision = runtime.store, definition.name, definition.revision
        offer = RevisionInstalled(revision=revision, definition=definition)
        if (outcome := changes.install(store, offer, lambda _: replace)) == "taken":
            raise Refused(f"another revision of {name} is installed: give --replace to replace it")
        (say if as_json else write)(f"{name}@{revision[:SHORT]}: {outcome}")
        reference, result = f"{name}@{revision}", None
        if definition.examples and not registry.find(store, reference).verified:
            result = runtime.call_tool("tool_verify", {"name": reference}, model=model)
        report = tool_reports.summary(registry.find(store, reference))
    if as_json:
        write_json({**report, "outcome": outcome, "run": result})
    elif result and result.status != "success":
        say("\n".join(describe.standing(result)))
    else:
        write(tool_reports.verdict(report["verification"]))
    failed = report["verification"] and not report["verification"]["passed"]
    return EXIT_FAILED if failed else exit_code_of(result) if result else 0


@app.command("list")
def list_tools(as_json: Json = False) -> None:
    """List the installed tools."""
    with _local() as runtime:
        entries = registry.entries(store) if (store := existing_store(runtime)) else []
    rows = sorted((tool_reports.summary(e.current) for e in entries), key=lambda row: row["name"])
    if as_json:
        return write_json(rows)
    if not rows:
        return say("No tool is installed.")
    return write_table(
        ("name", "revision", "verified", "description"), map(tool_reports.cells, rows)
    )


@app.command()
def call(
    name: Name,
    arguments: Annotated[str, typer.Argument(metavar="JSON", help="Its arguments.")] = "{}",
    model: Annotated[str | None, typer.Option(help="For a tool that asks a model.")] = None,
    run_id: Id = None,
    unattended: Annotated[
        bool, typer.Option("--unattended", help="Deny what it has no grant for, and do not ask.")
    ] = False,
    as_json: Json = False,
) -> int:
    """Call a tool, as a run of its own that needs no model."""
    given = parsed_json(arguments, "the arguments' text")
    return carry(
        None, as_json, False, lambda on, _: on.call_tool(name, given, run_id, model, unattended)
    )


@app.command()
def show(name: Name, as_json: Json = False) -> None:
    """Show a tool's source, revisions, grants, where its data goes, and its model calls."""
    with _holding(name) as (store, revision):
        report = tool_reports.dossier(store, revision)
    return write_json(report) if as_json else write("\n".join(tool_reports.lines(report)))


@app.command()
def export(name: Name, as_json: Json = False) -> None:
    """Print a definition that installs as the same revision. Grants stay behind."""
    with _holding(name) as (_, revision):
        content = revision.definition.content
    return write_json(content) if as_json else write(tool_reports.as_yaml(content), end="")


@app.command()
def rollback(
    name: Name,
    to: Annotated[
        str | None, typer.Option(metavar="REVISION", help="The default is the one before.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Make an earlier revision the current one."""
    with _holding(name) as (store, revision):
        own = revision.definition.name
        changes.roll_back(store, own, to or (revision.id if "@" in name else None))
        now = registry.find(store, own)
    return (
        write_json(tool_reports.summary(now))
        if as_json
        else write(f"{own} is now {now.id[:SHORT]}.")
    )


@app.command()
def grant(
    name: Name,
    targets: Annotated[
        list[str], typer.Argument(metavar="TARGET...", help="Such as fetch:URL or read:PATH.")
    ],
    lasting: Annotated[
        str, typer.Option("--for", metavar="TIME", help="30m, 2h or 7d.")
    ] = FOR_GOOD,
    deny: Annotated[bool, typer.Option("--deny", help="Refuse it, and do not ask.")] = False,
    as_json: Json = False,
) -> None:
    """Let one revision of a tool reach a target without asking."""
    from steadrun.authored.targets import canonical

    until, wanted = end_of(lifetime_of(lasting)), tuple(map(canonical, targets))
    with _holding(name) as (store, revision):
        request = GrantRequest(tool=revision.definition.name, revision=revision.id, targets=wanted)
        changes.grant(store, request, not deny, until)
        grants = tool_reports.grants(registry.find(store, f"{request.tool}@{revision.id}"))
    return write_json(grants) if as_json else write("\n".join(map(tool_reports.grant_line, grants)))


@app.command()
def revoke(
    name: Name,
    target: Annotated[str | None, typer.Argument(metavar="[TARGET]", help="Or else all.")] = None,
    as_json: Json = False,
) -> None:
    """Take back a tool's grants and denials, from every revision unless one is named."""
    from steadrun.authored.targets import canonical

    with _holding(name) as (store, revision):
        which = store, revision.definition.name, revision.id if "@" in name else None
        # As `show` prints it first, since a path may be one of another project.
        count = changes.revoke(*which, target) or (
            target and changes.revoke(*which, canonical(target))
        )
    if target and not count:
        raise Refused(f"{name} has no grant for {target}: see `steadrun tools show {name}`")
    if as_json:
        return write_json({"revoked": count or 0})
    return write(f"Revoked {counted(int(count or 0), 'grant')}.")


def _document(file: Path) -> Any:
    text = read_text(file)
    try:
        return json.loads(text)  # YAML would misread some JSON: its tabs, and 1e3.
    except (ValueError, RecursionError):
        return parse_yaml(text, file)


@contextmanager
def _local() -> Iterator[Runtime]:
    with runtime_for() as runtime:
        if runtime.settings.server:
            from steadrun.errors import NEEDS_THE_STORE

            raise Refused(NEEDS_THE_STORE)
        yield runtime


@contextmanager
def _holding(name: str) -> Iterator[tuple[Store, registry.Revision]]:
    with _local() as runtime:
        if not (store := existing_store(runtime)):
            raise Refused(f"no tool {name!r} is installed. Installed: none")
        yield store, registry.find(store, name)

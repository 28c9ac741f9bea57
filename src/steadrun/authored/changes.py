"""Appending to the registry. Each change is decided on the very entry that it is appended to."""

from collections.abc import Callable
from datetime import datetime
from typing import Literal

from steadrun.authored.registry import InstalledTool, entry_of
from steadrun.errors import Refused
from steadrun.events import authored
from steadrun.events.base import Event, Record
from steadrun.events.store import Conflict, Store
from steadrun.tools.terminal import grants as commands

Installation = Literal["installed", "replaced", "unchanged", "taken"]


def change(store: Store, name: str, decide: Callable[[InstalledTool], list[Event]]) -> None:
    while events := decide(entry := entry_of(store, name)):
        records = [
            Record.new(authored.tool_stream(name), seq, store.scrub(event))
            for seq, event in enumerate(events, entry.seq + 1)
        ]
        if not entry.seq:
            last, listed = store.last(authored.CATALOG_STREAM), authored.ToolListed(name=name)
            records.append(Record.new(authored.CATALOG_STREAM, last.seq + 1 if last else 1, listed))
        try:
            return store.append(records)
        except Conflict:
            continue
    return None


def install(
    store: Store, offer: authored.RevisionInstalled, may_replace: Callable[[InstalledTool], bool]
) -> Installation:
    """With a key, doing it again changes nothing, even if another has replaced it since."""
    outcome: Installation = "unchanged"

    def decide(entry: InstalledTool) -> list[Event]:
        nonlocal outcome
        if offer.key in entry.keys:
            outcome = "installed"
        elif not entry.revisions:
            outcome = "installed"
            return [offer]
        elif entry.current.id == offer.revision:
            outcome = "unchanged"
        elif not may_replace(entry):
            outcome = "taken"
        else:
            outcome, again = "replaced", offer.revision in entry.revisions
            return [
                authored.RevisionActivated(revision=offer.revision, key=offer.key)
                if again
                else offer
            ]
        return []

    change(store, offer.definition.name, decide)
    return outcome


def roll_back(store: Store, name: str, to: str | None) -> None:
    def decide(entry: InstalledTool) -> list[Event]:
        if to is None and len(entry.line) < 2:
            raise Refused(f"{name} has no revision before its current one")
        revision = entry.line[-2] if to is None else entry.revision(to).id
        return (
            [] if revision == entry.current.id else [authored.RevisionActivated(revision=revision)]
        )

    change(store, name, decide)


def grant(
    store: Store, request: authored.GrantRequest, allow: bool, until: datetime | None
) -> None:
    if request.tool == commands.TOOL:
        return commands.grant(store, request, until)
    events: list[Event] = [
        authored.GrantDecided(revision=request.revision, target=target, allow=allow, until=until)
        for target in request.targets
    ]
    return change(store, request.tool, lambda _: events)


def revoke(store: Store, name: str, revision: str | None, target: str | None) -> int:
    """None means every revision, or every target. Return how many grants went."""
    revoked: list[Event] = []

    def decide(entry: InstalledTool) -> list[Event]:
        revoked[:] = (
            authored.GrantRevoked(revision=one.id, target=granted)
            for one in entry.revisions.values()
            for granted in one.grants
            if revision in (None, one.id) and target in (None, granted)
        )
        return revoked

    change(store, name, decide)
    return len(revoked)

"""Commands that a person has allowed for a time or for good, in one project."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime

from steadrun.events.authored import GrantDecided, GrantRequest, GrantRevoked
from steadrun.events.base import Event, Record
from steadrun.events.store import Conflict, Store

TOOL = "terminal_exec"
STREAM = "grants:commands"
"""Its events have the project's folder where an authored tool's have a revision."""


def standing(store: Store, project: str) -> dict[str, GrantDecided]:
    found: dict[str, GrantDecided] = {}
    for record in store.read(STREAM):
        match event := record.event:
            case GrantDecided() if event.revision == project:
                found[event.target] = event
            case GrantRevoked() if event.revision == project:
                found.pop(event.target, None)
    now = datetime.now(UTC)
    return {target: it for target, it in found.items() if it.until is None or now < it.until}


def grant(store: Store, request: GrantRequest, until: datetime | None) -> None:
    for target in request.targets:
        _record(store, GrantDecided(revision=request.revision, target=target, until=until))


def revoke(store: Store, project: str, targets: Iterable[str]) -> None:
    for target in targets:
        _record(store, GrantRevoked(revision=project, target=target))


def _record(store: Store, event: Event) -> None:
    while True:
        last = store.last(STREAM)
        with suppress(Conflict):
            return store.append(
                [Record.new(STREAM, last.seq + 1 if last else 1, store.scrub(event))]
            )

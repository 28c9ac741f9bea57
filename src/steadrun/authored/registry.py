"""The registry: each tool is the fold of its own stream, and the catalog's stream names them."""

import re
from dataclasses import dataclass, field
from datetime import datetime

from steadrun.errors import Refused, StoreError
from steadrun.events import authored
from steadrun.events.authored import Definition, GrantDecided, RevisionVerified
from steadrun.events.base import Record
from steadrun.events.profile import PORTABLE_TOOL_NAME, ToolSpec
from steadrun.events.store import Store

SEARCH_TOOL = "tool_search"
"""An agent that has this tool starts with the installed ones."""
MOST_OFFERED = 50
SHORT = 12
"""The characters of a revision that people are shown."""


@dataclass
class Revision:
    installed: authored.RevisionInstalled
    at: datetime
    verified: RevisionVerified | None = None
    grants: dict[str, GrantDecided] = field(default_factory=dict)
    """By target."""

    @property
    def id(self) -> str:
        return self.installed.revision

    @property
    def definition(self) -> Definition:
        return self.installed.definition

    def grants_at(self, now: datetime) -> dict[str, GrantDecided]:
        return {t: g for t, g in self.grants.items() if g.until is None or now < g.until}


@dataclass
class InstalledTool:
    """All that is known of one name. It has no revisions if nothing was installed under it."""

    seq: int = 0
    revisions: dict[str, Revision] = field(default_factory=dict)
    line: list[str] = field(default_factory=list)
    """The current revision, last, and those that rolling back leads through."""
    keys: set[str] = field(default_factory=set)
    """Of the calls that installed or verified a revision."""

    @property
    def current(self) -> Revision:
        return self.revisions[self.line[-1]]

    def revision(self, prefix: str | None) -> Revision:
        if prefix is None:
            return self.current
        found = [one for one in self.revisions.values() if one.id.startswith(prefix.lower())]
        if len(found) != 1 or not prefix:
            known = ", ".join(revision[:SHORT] for revision in self.revisions)
            name = self.current.definition.name
            raise Refused(f"{prefix!r} names no single revision of {name}; it has: {known}")
        return found[0]

    def _add(self, record: Record) -> None:
        self.seq = record.seq
        match event := record.event:
            case authored.RevisionInstalled():
                if event.definition.revision != event.revision:
                    raise StoreError(
                        f"the store is corrupt: event {record.seq} of {record.stream} "
                        "does not match its revision"
                    )
                self.revisions[event.revision] = Revision(event, record.at)
                self._activate(event.revision, event.key)
            case authored.RevisionActivated():
                self._activate(event.revision, event.key)
            case RevisionVerified():
                self.revisions[event.revision].verified = event
                self.keys.add(event.key)
            case GrantDecided():
                self.revisions[event.revision].grants[event.target] = event
            case authored.GrantRevoked():
                self.revisions[event.revision].grants.pop(event.target, None)

    def _activate(self, revision: str, key: str | None) -> None:
        kept = self.line.index(revision) if revision in self.line else len(self.line)
        self.line[kept:] = [revision]
        self.keys.update(filter(None, [key]))


def entry_of(store: Store, name: str) -> InstalledTool:
    entry = InstalledTool()
    if re.fullmatch(PORTABLE_TOOL_NAME, name):
        for record in store.read(authored.tool_stream(name)):
            entry._add(record)
    return entry


def installed(store: Store, name: str) -> InstalledTool:
    if not (entry := entry_of(store, name)).revisions:
        known = ", ".join(names(store)[-MOST_OFFERED:]) or "none"
        raise Refused(f"no tool {name[:100]!r} is installed. Installed: {known}")
    return entry


def find(store: Store, reference: str) -> Revision:
    """`reference` is NAME, or NAME@REVISION with any start of the revision."""
    name, at, prefix = reference.strip().partition("@")
    return installed(store, name).revision(prefix if at else None)


def names(store: Store) -> list[str]:
    """In the order of their first installs."""
    listed = (record.event for record in store.read(authored.CATALOG_STREAM))
    return [event.name for event in listed if isinstance(event, authored.ToolListed)]


def entries(store: Store) -> list[InstalledTool]:
    return [entry_of(store, name) for name in names(store)]


def offered(store: Store) -> tuple[ToolSpec, ...]:
    """Return the newest tools. A run reaches the others by searching."""
    newest = names(store)[-MOST_OFFERED:]
    return tuple(entry_of(store, name).current.definition.spec for name in newest)

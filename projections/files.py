"""What a run knows of the project's files, folded from the facts of its past calls."""

from collections.abc import Iterator, Mapping

from pydantic import JsonValue

from steadrun.events.base import Value
from steadrun.events.profile import Profile
from steadrun.projections.past import Past, PastCall

REMEMBERED_FILES = 200
CHANGING_TOOLS = ("code_write", "code_edit", "code_delete", "code_move")
CHANGE = "change"
"""A fact of a result."""


class Fingerprint(Value):
    sha256: str
    size: int
    residue: int
    """The bytes as one number, modulo a prime. An edit finds its own work by it."""


class Sighting(Value):
    """A call read or wrote a file, after which the model knew lines `start` to `end` of it."""

    fingerprint: Fingerprint
    start: int = 1
    end: int = 0
    to_the_end: bool = False
    text: str | None = None
    """Those lines, as the base of a later diff. None if they were long."""
    since: int | None = None
    """The number of the oldest call that this knowledge builds on, if not this call alone."""


class Change(Value):
    """What a call did to one file, and how to get back. A hash of None is no file."""

    path: str
    before: str | None = None
    after: str | None = None
    head: int = 0
    tail: int = 0
    old: str | None = None
    """It stood between the first `head` and the last `tail` characters. None if a crash lost it."""
    mode: int | None = None
    """Of a file that was deleted."""
    moved_from: str | None = None


def follows_guidance(profile: Profile) -> bool:
    """An agent that can change the project is told its AGENTS.md."""
    return any(profile.tool(name) for name in CHANGING_TOOLS)


def facts_of(sightings: dict[str, Sighting]) -> dict[str, JsonValue]:
    return {"files": {path: s.model_dump(exclude_defaults=True) for path, s in sightings.items()}}


def facts_of_change(path: str, change: Change | None) -> dict[str, JsonValue]:
    how: dict[str, JsonValue] = {CHANGE: change.model_dump(exclude_defaults=True)} if change else {}
    return {"changed": path, **how}


def sightings_in(facts: Mapping[str, JsonValue]) -> dict[str, Sighting]:
    files = found if isinstance(found := facts.get("files"), dict) else {}
    return {path: Sighting.model_validate(seen) for path, seen in files.items()}


def _files(call: PastCall) -> dict[str, JsonValue]:
    files = call.facts.get("files")
    return files if isinstance(files, dict) else {}


def last_known(past: Past, path: str) -> Fingerprint | None:
    """The file as the run last read or wrote it, however long ago."""
    for call in past:
        if path in (files := _files(call)):
            return Sighting.model_validate(files[path]).fingerprint
    return None


def in_view(past: Past, path: str) -> Iterator[Sighting]:
    """The sightings of the file's last known version that the model's context still holds."""
    paths: set[str] = set()
    version = None
    for call in past:
        if call.number <= past.compressed_through or len(paths) >= REMEMBERED_FILES:
            return
        files = _files(call)
        paths.update(files)
        if path not in files:
            continue
        sighting = Sighting.model_validate(files[path])
        version = version or sighting.fingerprint
        if sighting.fingerprint != version:
            return
        since = sighting.since or call.number
        if past.still_sees(call) and since > past.compressed_through:
            yield sighting.model_copy(update={"since": since})

"""Taking back the changes that a run's tree made to files, from its log."""

import hashlib
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from steadrun.errors import Refused
from steadrun.events.base import Record
from steadrun.events.run import ToolReturned, ToolStarted
from steadrun.events.store import Store
from steadrun.projections.files import CHANGE, Change
from steadrun.projections.runs import load_run, read_run
from steadrun.tools.code.writing import hash_of, put_bytes
from steadrun.tools.project import Project
from steadrun.tools.results import ToolError


@dataclass
class _File:
    data: bytes
    mode: int | None = None

    @property
    def hash(self) -> str:
        return hashlib.sha256(self.data).hexdigest()


@dataclass
class Undone:
    restored: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    commands: int = 0
    """Those that may have changed files too, of which the log knows nothing."""


def undo(store: Store, run_id: str, dry_run: bool = False) -> Undone:
    """All or nothing. A file that is as it was already is left, so this can be done again."""
    state = load_run(store, run_id)
    if state.ending is None:
        raise Refused(f"run {run_id} has not ended: cancel it first")
    project = Project(Path(state.setup.origin.cwd).resolve())
    records = sorted(_records(store, run_id), key=lambda record: record.at)
    changes = list(_changes(records))
    if state.setup.started.kernel < 2:
        raise Refused(f"run {run_id} was begun by a steadrun that did not record what it replaced")
    try:
        wanted = _originals(project, changes)
        done = Undone(commands=sum(map(_is_a_writing_command, records)))
        # Removals come last, so that being cut short loses no moved file.
        for name, file in sorted(wanted.items(), key=lambda item: (item[1] is None, item[0])):
            if hash_of(path := project.root / name) != (file and file.hash):
                (done.restored if file else done.removed).append(name)
                if not dry_run:
                    _restore(path, file)
    except (OSError, ToolError) as error:
        raise Refused(f"run {run_id} cannot be undone: {error}") from None
    return done


def _records(store: Store, run_id: str) -> Iterator[Record]:
    own = [record for record in read_run(store, run_id) if not record.inherited]
    yield from own
    for child in load_run(store, run_id).children.values():
        if child.run_id.startswith(run_id):
            yield from _records(store, child.run_id)


def _changes(records: list[Record]) -> Iterator[Change]:
    for event in (record.event for record in records):
        if isinstance(event, ToolReturned) and CHANGE in event.facts:
            yield Change.model_validate(event.facts[CHANGE])


def _is_a_writing_command(record: Record) -> bool:
    event = record.event
    return isinstance(event, ToolStarted) and (event.tool, event.effect) == (
        "terminal_exec",
        "write",
    )


def _originals(project: Project, changes: list[Change]) -> dict[str, _File | None]:
    first: dict[str, str | None] = {}
    for change in changes:
        if change.moved_from:
            first.setdefault(change.moved_from, change.after)
        first.setdefault(change.path, change.before)
    for name in first:
        path = project.root / name
        if project.resolve(name) != path or (os.path.lexists(path) and not path.is_file()):
            raise ToolError(f"{name} has become a link or a folder since")
    files = {name: _read(project.root / name) for name in first}
    as_they_were = {name for name, file in files.items() if (file and file.hash) == first[name]}
    # A file that was moved may be needed, even if it is as it was.
    moved = {name for it in changes if it.moved_from for name in (it.path, it.moved_from)}
    settled = as_they_were if moved <= as_they_were else as_they_were - moved
    for change in reversed(changes):
        if change.path not in settled:
            _step_back(files, change)
    return files


def _step_back(files: dict[str, _File | None], change: Change) -> None:
    name, now = change.path, files[change.path]
    if (now and now.hash) != change.after:
        raise ToolError(f"{name} has been changed since the run changed it")
    if change.moved_from:
        if (there := files[change.moved_from]) and there.hash != change.after:
            raise ToolError(f"there is a new {change.moved_from}")
        files[change.moved_from] = now
    if change.before is None:
        files[name] = None
        return
    text = now.data.decode() if now else ""
    text = text[: change.head] + (change.old or "") + text[len(text) - change.tail :]
    files[name] = was = _File(text.encode(), now.mode if now else change.mode)
    if was.hash != change.before:
        raise ToolError(f"the log does not hold all of what {name} was, as when that had a secret")


def _read(path: Path) -> _File | None:
    return _File(path.read_bytes(), path.stat().st_mode & 0o7777) if path.exists() else None


def _restore(path: Path, file: _File | None) -> None:
    if file is None:
        return path.unlink()
    put_bytes(path, file.data, "undo")
    return None if file.mode is None else path.chmod(file.mode)

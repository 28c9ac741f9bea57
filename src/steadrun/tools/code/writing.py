"""Changing a file: only as it was last read, atomically, and at most once.

A crash may hide a finished write, which then runs again. So each write first asks whether the
file already is what this very call would have made of it.
"""

import hashlib
import os
import re
import shutil
import stat
import threading
from codecs import BOM_UTF8
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product, takewhile
from pathlib import Path

from steadrun.projections.files import CHANGING_TOOLS, Change, Fingerprint, in_view, last_known
from steadrun.projections.past import Past
from steadrun.tools.code.source import MAX_FILE_BYTES, PRIME, Source, load, residue
from steadrun.tools.context import ToolContext
from steadrun.tools.project import Project
from steadrun.tools.results import ToolError

_NEWLINES = (b"\n", b"\r\n")
_one_at_a_time = threading.Lock()
"""Runs work side by side, and must not both pass the check on one version."""


@dataclass(frozen=True)
class Written:
    source: Source
    change: Change | None


def past_of(context: ToolContext) -> Past:
    """With the changes that this round has made ahead of the call."""
    past = context._past
    for call in context._run.calls if context._run else ():
        if call.phase == "done" and call.tool in CHANGING_TOOLS and not call.task:
            past = past.plus(call, whole=True)
    return past


def write(
    project: Project, path: Path, content: str, parents: bool, context: ToolContext
) -> Written:
    name, data = project.name_of(path), content.encode()
    with _one_at_a_time:
        current = load(project, path) if os.path.lexists(path) else None
        if current:
            styled = _with_newline(data, _newline_of(current.data))
            if current.data.startswith(BOM_UTF8):
                styled = BOM_UTF8 + styled.removeprefix(BOM_UTF8)
            if current.data in (data, styled):
                return Written(current, _earlier_attempts(name, current, context))
            # Not as this round has left it, or one whole text would undo another's work unseen.
            _require_read(current, last_known(context._past, name))
            _require_seen(current, context)
            data = styled
        elif not parents and not path.parent.is_dir():
            folder = project.name_of(path.parent)
            raise ToolError(f"there is no directory {folder}: set create_directories.", "not-found")
        return _put(path, current, Source(name, data), context)


def overwrite(project: Project, path: Path, content: str, context: ToolContext) -> Written:
    """Write whatever was there, for a caller that holds a grant for this very file."""
    name = project.name_of(path)
    if path.exists() and not path.is_file():
        raise ToolError(f"{name} is not a regular file.")
    with _one_at_a_time:
        source = Source(name, content.encode())
        if not path.exists():
            return _put(path, None, source, context)
        # The grant is not one to read, so what was there stays out of the log.
        lost = Change(path=name, before=hash_of(path), after=source.fingerprint.sha256)
        return Written(_replace(path, source, context), lost)


def edit(project: Project, path: Path, old: str, new: str, context: ToolContext) -> Written:
    before, after = (_with_newline(text.encode(), b"\n") for text in (old, new))
    if before == after:
        raise ToolError("old and new are the same.")
    with _one_at_a_time:
        current = load(project, path)
        known = last_known(past_of(context), current.name)
        is_other = known and known != current.fingerprint
        if known and is_other and (was := _unedited(current, known, before, after)):
            return Written(current, _change(current.name, was, current))
        _require_read(current, known)
        data = current.data
        pattern = re.compile(rb"\r?\n".join(map(re.escape, before.split(b"\n"))))
        if not (found := pattern.search(data)):
            raise ToolError(f"old is not in {current.name}. Copy it exactly, without line numbers.")
        # From within the match, since two occurrences may overlap.
        if pattern.search(data, found.start() + 1 + found[0].startswith(b"\r\n")):
            raise ToolError(f"old is in {current.name} more than once. Include more lines.")
        after = _with_newline(after, _newline_of(found[0]) or _newline_of(data))
        edited = data[: found.start()] + after + data[found.end() :]
        return _put(path, current, Source(current.name, edited), context)


def delete(project: Project, path: Path, context: ToolContext) -> Change | None:
    name = project.name_of(path)
    with _one_at_a_time:
        if context.attempt > 1 and not path.exists():
            return _earlier_attempts(name, None, context)
        current = load(project, path)
        _require_read(current, last_known(past_of(context), name))
        if context._scrub.text(text := current.data.decode()) != text:
            raise ToolError(f"{name} holds a secret, so deleting it could not be undone.")
        if not os.access(path, os.W_OK):
            raise ToolError(f"{name} is read-only.", "permission-denied")
        mode = stat.S_IMODE(path.stat().st_mode)
        path.unlink()
        _sync(path.parent)
        return _change(name, current, None).model_copy(update={"mode": mode})


def move(project: Project, path: Path, to: Path, context: ToolContext) -> Change:
    name, new_name = project.name_of(path), project.name_of(to)
    with _one_at_a_time:
        if not (context.attempt > 1 and to.is_file() and not path.exists()):
            if not path.is_file():
                raise ToolError(
                    f"there is no file {name}. A folder moves file by file.", "not-found"
                )
            if os.path.lexists(to):
                raise ToolError(f"{new_name} exists. Name the new file, or delete that one first.")
            to.parent.mkdir(parents=True, exist_ok=True)
            path.rename(to)
            _sync(to.parent)
            _sync(path.parent)
        return Change(path=new_name, after=hash_of(to), moved_from=name)


def hash_of(path: Path) -> str | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _put(path: Path, old: Source | None, new: Source, context: ToolContext) -> Written:
    return Written(_replace(path, new, context), _change(new.name, old, new))


def _change(name: str, old: Source | None, new: Source | None) -> Change:
    """Only the lines that differ are kept, whole, so that the log's scrubber knows a secret."""
    was, now = (it.data.decode().splitlines(True) if it else [] for it in (old, new))

    def shared(one: Iterable[str], other: Iterable[str]) -> list[str]:
        pairs = takewhile(lambda pair: pair[0] == pair[1], zip(one, other, strict=False))
        return [line for line, _ in pairs]

    head = shared(was, now)
    tail = shared(reversed(was[len(head) :]), reversed(now[len(head) :]))
    return Change(
        path=name,
        before=old.fingerprint.sha256 if old else None,
        after=new.fingerprint.sha256 if new else None,
        head=sum(map(len, head)),
        tail=sum(map(len, tail)),
        old="".join(was[len(head) : len(was) - len(tail)]),
    )


def _earlier_attempts(name: str, now: Source | None, context: ToolContext) -> Change | None:
    """What an attempt did whose result a crash lost, as far as the run's reads tell."""
    past, after = past_of(context), now.fingerprint if now else None
    if context.attempt < 2 or (known := last_known(past, name)) == after:
        return None
    if known is None:
        return _change(name, None, now)
    for seen in in_view(past, name):
        forms = product((b"", BOM_UTF8), (b"\n", b""), _NEWLINES) if seen.text is not None else ()
        for mark, end, newline in forms:
            was = Source(name, mark + _with_newline(str(seen.text).encode() + end, newline))
            if was.fingerprint == known:
                return _change(name, was, now)
    return Change(path=name, before=known.sha256, after=after.sha256 if after else None)


def _require_read(current: Source, known: Fingerprint | None) -> None:
    if known is None:
        raise ToolError(f"read {current.name} with code_read before you change it.")
    if known != current.fingerprint:
        raise ToolError(f"{current.name} has changed since you read it. Read it again first.")


def _require_seen(current: Source, context: ToolContext) -> None:
    """An outline, a page or a redaction shows the model less than it would be replacing."""
    text, remedy = current.data.decode(), "or change it with code_edit."
    if context._scrub.text(text) != text:
        raise ToolError(f"{current.name} holds a secret that you cannot see: leave it, {remedy}")
    unseen = 1
    for seen in sorted(in_view(context._past, current.name), key=lambda seen: seen.start):
        if seen.start <= unseen:
            unseen = max(unseen, seen.end + 1)
    if unseen <= len(current.lines):
        raise ToolError(
            f"this would replace lines of {current.name} that are not in your context. "
            f"Read on with start_line={unseen}, {remedy}"
        )


def _unedited(current: Source, known: Fingerprint, old: bytes, new: bytes) -> Source | None:
    """Return the file that the run knew, if turning one `new` back into `old` gives it."""
    olds, news = ({_with_newline(text, end) for end in _NEWLINES} for text in (old, new))
    return next(filter(None, (_undone(current, known, *it) for it in product(olds, news))), None)


def _undone(current: Source, known: Fingerprint, old: bytes, new: bytes) -> Source | None:
    data = current.data
    if len(data) - len(new) + len(old) != known.size:
        return None
    # A deletion could have been anywhere, and hashing each candidate would be quadratic.
    # The residue of each follows from the one before, so only the right one is hashed.
    growth = pow(256, len(old), PRIME) - pow(256, len(new), PRIME)
    change, wanted = residue(old) - residue(new), known.residue - current.fingerprint.residue
    head = previous = 0
    at = data.find(new)
    while at >= 0:
        head = (head * pow(256, at - previous, PRIME) + residue(data[previous:at])) % PRIME
        shift = pow(256, len(data) - at - len(new), PRIME)
        if ((head * growth + change) * shift - wanted) % PRIME == 0:
            was = Source(current.name, data[:at] + old + data[at + len(new) :])
            return was if was.fingerprint == known else None
        previous, at = at, data.find(new, at + 1)
    return None


def _newline_of(data: bytes) -> bytes | None:
    """The line ending that most lines have."""
    if b"\n" not in data:
        return None
    return b"\r\n" if 2 * data.count(b"\r\n") > data.count(b"\n") else b"\n"


def _with_newline(data: bytes, newline: bytes | None) -> bytes:
    return data.replace(b"\r\n", b"\n").replace(b"\n", newline) if newline else data


def _replace(path: Path, source: Source, context: ToolContext) -> Source:
    if b"\0" in source.data or len(source.data) > MAX_FILE_BYTES:
        raise ToolError(f"a file must be text without NUL, of at most {MAX_FILE_BYTES:,} bytes.")
    if path.exists() and not os.access(path, os.W_OK):
        raise ToolError(f"{source.name} is read-only.", "permission-denied")
    # Named after the call, so that a second attempt clears what a crash left.
    put_bytes(path, source.data, context.idempotency_key[:16])
    return source


def put_bytes(path: Path, data: bytes, label: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".steadrun-{label}.tmp")
    draft.unlink(missing_ok=True)
    try:
        with draft.open("xb") as file:
            if path.exists():
                shutil.copymode(path, draft)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    _sync(path.parent)


def _sync(folder: Path) -> None:
    """The log is about to say that the change happened, so it must be on disk too."""
    opened = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(opened)
    finally:
        os.close(opened)

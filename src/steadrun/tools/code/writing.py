"""Changing a file: only as it was last read, atomically, and at most once.

A crash may hide a finished write, which then runs again. So each write first asks whether the
file already is what this very call would have made of it.
"""

import os
import re
import shutil
import threading
from codecs import BOM_UTF8
from itertools import product
from pathlib import Path

from steadrun.projections.files import Fingerprint, in_view, last_known
from steadrun.tools.code.source import MAX_FILE_BYTES, PRIME, Source, load, residue
from steadrun.tools.context import ToolContext
from steadrun.tools.project import Project
from steadrun.tools.results import ToolError

_NEWLINES = (b"\n", b"\r\n")
_one_at_a_time = threading.Lock()
"""Calls of one round run side by side, and must not both pass the check on one version."""


def write(
    project: Project, path: Path, content: str, parents: bool, context: ToolContext
) -> Source:
    name, data = project.name_of(path), content.encode()
    with _one_at_a_time:
        if os.path.lexists(path):
            current = load(project, path)
            styled = _with_newline(data, _newline_of(current.data))
            if current.data.startswith(BOM_UTF8):
                styled = BOM_UTF8 + styled.removeprefix(BOM_UTF8)
            if current.data in (data, styled):
                return current
            _require_read(current, last_known(context._past, name))
            _require_seen(current, context)
            data = styled
        elif not parents and not path.parent.is_dir():
            folder = project.name_of(path.parent)
            raise ToolError(f"there is no directory {folder}: set create_directories.", "not-found")
        return _replace(path, Source(name, data), context)


def overwrite(project: Project, path: Path, content: str, context: ToolContext) -> Source:
    """Write whatever was there, for a caller that holds a grant for this very file."""
    if path.exists() and not path.is_file():
        raise ToolError(f"{project.name_of(path)} is not a regular file.")
    with _one_at_a_time:
        return _replace(path, Source(project.name_of(path), content.encode()), context)


def edit(project: Project, path: Path, old: str, new: str, context: ToolContext) -> Source:
    before, after = (_with_newline(text.encode(), b"\n") for text in (old, new))
    if before == after:
        raise ToolError("old and new are the same.")
    with _one_at_a_time:
        current = load(project, path)
        known = last_known(context._past, current.name)
        if known and known != current.fingerprint and _is_edited(current, known, before, after):
            return current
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
        return _replace(path, Source(current.name, edited), context)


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


def _is_edited(current: Source, known: Fingerprint, old: bytes, new: bytes) -> bool:
    """Whether turning one `new` back into `old` gives the file that the run knew."""
    olds, news = ({_with_newline(text, end) for end in _NEWLINES} for text in (old, new))
    return any(_undoes(current, known, *pair) for pair in product(olds, news))


def _undoes(current: Source, known: Fingerprint, old: bytes, new: bytes) -> bool:
    data = current.data
    if len(data) - len(new) + len(old) != known.size:
        return False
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
            return Source("", data[:at] + old + data[at + len(new) :]).fingerprint == known
        previous, at = at, data.find(new, at + 1)
    return False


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
    path.parent.mkdir(parents=True, exist_ok=True)
    # Named after the call, so that a second attempt clears what a crash left.
    draft = path.with_name(f".steadrun-{context.idempotency_key[:16]}.tmp")
    draft.unlink(missing_ok=True)
    try:
        with draft.open("xb") as file:
            if path.exists():
                shutil.copymode(path, draft)
            file.write(source.data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    # The log is about to say that the write happened, so the rename must be on disk too.
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
    return source

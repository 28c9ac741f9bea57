"""A text file of the project, as bytes and as lines."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from steadrun.projections.files import Fingerprint
from steadrun.tools.project import Project
from steadrun.tools.results import ToolError

MAX_FILE_BYTES = 2_000_000
PRIME = 10**18 + 9


@dataclass(frozen=True)
class Source:
    name: str
    """Its real path, from the project's root."""
    data: bytes

    @cached_property
    def lines(self) -> list[str]:
        # Not splitlines(), which also breaks at form feeds and so disagrees with editors.
        text = self.data.decode("utf-8-sig").replace("\r\n", "\n")
        return text.removesuffix("\n").split("\n") if text else []

    @cached_property
    def fingerprint(self) -> Fingerprint:
        sha256 = hashlib.sha256(self.data).hexdigest()
        return Fingerprint(sha256=sha256, size=len(self.data), residue=residue(self.data))


def residue(data: bytes) -> int:
    return int.from_bytes(data) % PRIME


def load(project: Project, path: Path) -> Source:
    name = project.name_of(path)
    if path.is_dir():
        raise ToolError(f"{name} is a directory.")
    if not path.exists():
        raise ToolError(f"there is no file {name}.", "not-found")
    if not path.is_file():
        raise ToolError(f"{name} is not a regular file.")
    if (size := path.stat().st_size) > MAX_FILE_BYTES:
        raise ToolError(f"{name} is too large: {size:,} bytes, over {MAX_FILE_BYTES:,}.")
    try:
        data = path.read_bytes()
        data.decode()
    except PermissionError:
        raise ToolError(f"{name} is not readable.", "permission-denied") from None
    except UnicodeDecodeError:
        raise ToolError(f"{name} is binary, or text that is not UTF-8.") from None
    if b"\0" in data:
        raise ToolError(f"{name} is binary, or text that is not UTF-8.")
    return Source(name, data)

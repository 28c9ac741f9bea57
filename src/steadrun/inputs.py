"""Reading users' files and streams. Each may be endless, so none is read past its limit."""

import io
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from steadrun.errors import SetupError

MAX_DOCUMENT_BYTES = 1_000_000
MAX_BULK_BYTES = 1_000_000_000
MAX_PIPED_BYTES = 200_000_000
MAX_LEVELS = 64
"""How deep data may nest. The log's reader has a limit, and an event adds levels of its own."""


def require_within(limit: int, size: int, what: object, unit: str = "bytes") -> None:
    if size > limit:
        raise SetupError(f"{what} is over the limit of {limit:,} {unit}")


def read_bytes(path: Path, limit: int = MAX_DOCUMENT_BYTES) -> bytes:
    # A pipe or a device has no size to ask for.
    with path.open("rb") as file:
        content = file.read(limit + 1)
    require_within(limit, len(content), path)
    return content


def read_line(stream: IO[str], limit: int, what: str) -> str:
    """Return the next line with its ending, or nothing at the stream's end."""
    line = stream.readline(limit + 1)
    require_within(limit, len(line) - line.endswith("\n"), what, "characters")
    return line


@contextmanager
def bulk_file(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    try:
        with open(path, "rb") as file:
            yield bulk_stream(file, path)
    except OSError as error:
        raise SetupError(f"cannot read {path}: {error.strerror}") from None


def bulk_stream(stream: IO[bytes], what: object) -> IO[bytes]:
    """Return the content, once it is known to fit."""
    if stat.S_ISREG((status := os.fstat(stream.fileno())).st_mode):
        require_within(MAX_BULK_BYTES, status.st_size, what)
        return stream
    content = stream.read(MAX_PIPED_BYTES + 1)
    require_within(MAX_PIPED_BYTES, len(content), what, "bytes for a pipe: save it as a file")
    return io.BytesIO(content)

"""Reading users' files and streams. Each may be endless, so none is read past its limit."""

import io
import json
import os
import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import IO, Any

from steadrun.errors import SetupError

MAX_DOCUMENT_BYTES = 1_000_000
MAX_BULK_BYTES = 1_000_000_000
MAX_PIPED_BYTES = 200_000_000
MAX_LINE_CHARACTERS = 50_000_000
"""Room for the longest prompt with each character written as an escape."""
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


@contextmanager
def text_file(path: Path) -> Iterator[IO[str]]:
    try:
        with bulk_file(path) as file:
            yield io.TextIOWrapper(file, "utf-8-sig")
    except UnicodeDecodeError as error:
        raise SetupError(f"cannot read {path} as UTF-8 text: {error}") from None


def lines_of(text: IO[str], path: Path) -> Iterator[str]:
    for number in count(1):
        if not (line := read_line(text, MAX_LINE_CHARACTERS, f"{path}, line {number}")):
            return
        yield line


def json_lines(text: IO[str], path: Path) -> Iterator[tuple[str, object]]:
    """Yield each line's value, after its place for messages."""
    for number, line in enumerate(lines_of(text, path), 1):
        place = f"{path}, line {number}"
        try:
            if line := line.strip():
                yield place, json.loads(line)
        except json.JSONDecodeError as error:
            raise SetupError(f"{place} is not JSON: {error.msg}") from None
        except RecursionError:
            raise SetupError(f"{place} nests too deeply to be read") from None
        except ValueError:
            raise SetupError(f"{place} holds a number that is too long to be read") from None


def fields_in(entry: object, place: str) -> dict[str, Any]:
    """Return a line's fields, whatever the letter case of their names."""
    if not isinstance(entry, Mapping):
        raise SetupError(f'{place} must be an object, such as {{"prompt": "..."}}')
    fields: dict[str, Any] = {}
    for key, value in entry.items():
        name = str(key).strip().lower()
        if fields.setdefault(name, value) != value:
            raise SetupError(f"{place} gives {name!r} twice")
    return fields


def bulk_stream(stream: IO[bytes], what: object) -> IO[bytes]:
    """Return the content, once it is known to fit."""
    if stat.S_ISREG((status := os.fstat(stream.fileno())).st_mode):
        require_within(MAX_BULK_BYTES, status.st_size, what)
        return stream
    content = stream.read(MAX_PIPED_BYTES + 1)
    require_within(MAX_PIPED_BYTES, len(content), what, "bytes for a pipe: save it as a file")
    return io.BytesIO(content)

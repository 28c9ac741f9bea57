"""Writing to the terminal. Stdout is for results, and stderr for all else."""

import json
import re
import sys
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext, redirect_stdout
from typing import TYPE_CHECKING, TextIO

from pydantic_core import to_jsonable_python
from rich.cells import cell_len, set_cell_size
from rich.console import Console

if TYPE_CHECKING:
    from rich.progress import Progress

EXIT_FAILED = 1
EXIT_MISUSE = 2
EXIT_WAITING = 3
EXIT_INTERRUPTED = 130

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


class Terminated(KeyboardInterrupt):
    """SIGTERM: like Ctrl-C, but the calls in flight get time to finish."""


stderr = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def inert(text: str) -> str:
    """Show control characters as text, so that a model cannot redraw what a person approves."""
    return _CONTROLS.sub(lambda found: ascii(found.group())[1:-1], text.replace("\r\n", "\n"))


def write(text: str, end: str = "\n") -> None:
    print(inert(text) if sys.stdout.isatty() else text, end=end, flush=True)


def write_json(value: object, to: TextIO | None = None) -> None:
    print(json.dumps(to_jsonable_python(value)), file=to, flush=True)


def write_table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """A line for each row, never cut. Rich's own tables take a millisecond a row."""
    lines = [[*map(str.upper, columns)]]
    lines += ([inert(" ".join(cell.split())) for cell in row] for row in rows)
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    write("\n".join("  ".join(map(set_cell_size, line, widths)).rstrip() for line in lines))


def say(text: str, style: str | None = None) -> None:
    stderr.print(inert(text), style=style)


def progress_bar() -> "Progress":
    from rich.progress import MofNCompleteColumn, Progress

    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    return Progress(*columns, console=stderr, transient=True, disable=not stderr.is_terminal)


def reserving_stdout(reserve: bool = True) -> AbstractContextManager[object]:
    """Send what the user's code prints to stderr."""
    return redirect_stdout(sys.stderr) if reserve else nullcontext()

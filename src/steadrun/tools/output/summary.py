"""What a parser makes of a program's output."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Summary:
    essentials: Sequence[str]
    """Totals, and each failure or error."""
    details: Sequence[str] = ()
    """Shown as far as there is room."""
    briefest: Sequence[str] = ()
    """Stands in for the essentials where even those do not fit."""
    failed: bool = False
    """Whether it tells of a failure. If not, it cannot stand for a command that failed."""


Parser = Callable[[list[str]], Summary | None]
"""From lines of output. Returns None for output that is not of the form it knows."""

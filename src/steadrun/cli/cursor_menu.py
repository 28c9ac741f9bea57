"""A menu in which the arrow keys move a cursor."""

import os
import select
import sys
import termios
import tty
from collections.abc import Mapping

from rich.live import Live
from rich.text import Text

from steadrun.cli.output import inert, stderr

_STEPS = {b"\x1b[A": -1, b"\x1bOA": -1, b"k": -1, b"\x1b[B": 1, b"\x1bOB": 1, b"j": 1}
ESCAPE_SECONDS = 0.05


def is_possible() -> bool:
    return sys.stdin.isatty() and stderr.is_terminal and not stderr.is_dumb_terminal


def pick(options: Mapping[str, str], default: str | None, hint: str) -> str | None:
    """Return None if the input ends."""
    names, terminal = list(options), sys.stdin.fileno()
    at = names.index(default) if default in names else 0

    def drawn() -> Text:
        lines = [
            Text(inert(f"{'>' if n == at else ' '} {n + 1}. {name}  {about}"), "bold" * (n == at))
            for n, (name, about) in enumerate(options.items())
        ]
        return Text("\n").join([*lines, Text(inert(hint), "dim")])

    before = termios.tcgetattr(terminal)
    try:
        tty.setcbreak(terminal, termios.TCSANOW)
        with Live(drawn(), console=stderr, auto_refresh=False) as live:
            while (key := _key(terminal)) not in (b"\n", b"\r"):
                if key in (b"", b"\x04"):
                    return None
                is_number = key.isdigit() and 0 < int(key) <= len(names)
                at = int(key) - 1 if is_number else (at + _STEPS.get(key, 0)) % len(names)
                live.update(drawn(), refresh=True)
    finally:
        termios.tcsetattr(terminal, termios.TCSANOW, before)
    return names[at]


def _key(terminal: int) -> bytes:
    key = os.read(terminal, 1)
    if key == b"\x1b" and select.select([terminal], [], [], ESCAPE_SECONDS)[0]:
        key += os.read(terminal, 2)
    return key

"""Output as a terminal would have left it on the screen, without its repeats."""

import re
from itertools import groupby

_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)?|[(-/]?[0-~])")
_CONTROLS = re.compile(r"[\x00-\x08\x0b\x0e-\x1f]")
FOLD_FROM = 3


def plain(text: str) -> str:
    lines = _CONTROLS.sub("", _ESCAPES.sub("", text)).split("\n")
    # A progress bar redraws its line after each carriage return.
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines).strip("\n")


def folded(text: str) -> str:
    lines = []
    for line, run in groupby(text.split("\n")):
        times = sum(1 for _ in run)
        if times < FOLD_FROM:
            lines += [line] * times
        else:
            lines.append(f"{line} [{times} times]" if line.strip() else "")
    return "\n".join(lines)

"""Linters and type checkers: counts, every error on one line, then warnings and notes."""

import re
from collections import defaultdict

from steadrun.tools.output.summary import Summary
from steadrun.wording import counted

_ONE_LINE = re.compile(r"(?P<path>[^\s:(][^:(]*)[:(](?P<line>\d+)(?:[:,]\d+)*\)?: (?P<text>.+)")
_ARROW = re.compile(r" *--> (?P<path>.+?):(?P<line>\d+):\d+")

_STYLISH = re.compile(r" +(?P<line>\d+):\d+ +(?P<kind>error|warning) +(?P<text>.+)")
_HARMLESS = re.compile(
    r"\s*$|> |Found \d+ |\[\*\] |No fixes available|Success: |All checks passed|help: "
    r"| *= (help|note)| *(\d+ *)?[|+-]|.*: note: In "
)
"""Blank lines, a script's banner, totals, and the source that is quoted under a diagnostic."""


def diagnostics(lines: list[str]) -> Summary | None:
    """Return None at any line that is not understood, which may be another program's error."""
    found: list[tuple[str, str, str]] = []
    others = []
    for previous, line, following in zip(["", *lines], lines, [*lines[1:], ""], strict=False):
        if arrow := _ARROW.fullmatch(line):
            found.append((arrow["path"], arrow["line"], previous))
        elif single := _ONE_LINE.fullmatch(line):
            found.append((single["path"], single["line"], single["text"]))
        elif re.match(r"(\S+: )?(error|warning)\b", line) and not _ARROW.fullmatch(following):
            others.append(line)
        elif not (_HARMLESS.match(line) or _ARROW.fullmatch(following)):
            return None
    minor = [item for item in found if item[2].startswith(("note:", "warning"))]
    errors = [item for item in found if not item[2].startswith(("note:", "warning"))]
    claimed = re.findall(r"^Found (\d+) error", "\n".join(lines), re.MULTILINE)
    if (
        not found
        or any("error" in line for line in others)
        or (claimed and sum(map(int, claimed)) != len(errors))
    ):
        return None
    warnings = sum(text.startswith("warning") for _, _, text in minor)
    tally = f"{counted(len(errors), 'error')}, {counted(warnings, 'warning')}"
    return Summary([tally, *others, *_grouped(errors)], _grouped(minor), failed=bool(errors))


def eslint(lines: list[str]) -> Summary | None:
    """Its default format. Like `diagnostics`, this gives up at a line that it does not know."""
    found: dict[str, list[tuple[str, str, str]]] = {"error": [], "warning": []}
    path, claimed = "", None
    for line, following in zip(lines, [*lines[1:], ""], strict=True):
        if path and (problem := _STYLISH.fullmatch(line)):
            text = "  ".join(re.split(r" {2,}(?=\S+$)", problem["text"]))
            found[problem["kind"]].append((path, problem["line"], text))
        elif totals := re.fullmatch(r"\W*\d+ problems? \((\d+) errors?, (\d+) warnings?\)", line):
            claimed = tuple(map(int, totals.groups()))
        elif _STYLISH.fullmatch(following) and line[:1].strip():
            path = line
        elif not re.fullmatch(r"\s*|> .*|.* potentially fixable with .*", line):
            return None
    errors, warnings = found.values()
    if claimed != (len(errors), len(warnings)):
        return None
    tally = f"{counted(len(errors), 'error')}, {counted(len(warnings), 'warning')}"
    minor = _grouped([(path, line, f"warning: {text}") for path, line, text in warnings])
    return Summary([tally, *_grouped(errors)], minor, failed=bool(errors))


def _grouped(items: list[tuple[str, str, str]]) -> list[str]:
    """Each file once, and each of its messages once, with all the lines that have it."""
    files: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for path, line, text in items:
        files[path][text.removeprefix("error: ")].append(line)
    return [
        line
        for path, messages in files.items()
        for line in (path, *(f"  {','.join(at)}: {text}" for text, at in messages.items()))
    ]

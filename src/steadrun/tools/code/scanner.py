"""Matching lines in files: a script, with JSON on its standard input and output.

It has a process of its own because a runaway regular expression holds the interpreter's lock,
and only a process can be stopped then. It imports nothing but the standard library.
"""

import json
import os
import re
import sys
from collections.abc import Callable
from typing import Any

LINE_CHARACTERS = 200


def _finder(pattern: str, regex: bool) -> Callable[[str], int]:
    """Return a function from text to the place of its first match, or -1."""
    if regex:
        search = re.compile(pattern, re.MULTILINE).search
        return lambda text: found.start() if (found := search(text)) else -1
    if pattern == pattern.lower():
        return lambda text: text.lower().find(pattern)
    return lambda text: text.find(pattern)


def _excerpt(line: str, column: int = 0) -> str:
    start = max(0, column - LINE_CHARACTERS // 2) if len(line) > LINE_CHARACTERS else 0
    end = start + LINE_CHARACTERS
    return ("…" if start else "") + line[start:end] + ("…" if end < len(line) else "")


def scan(
    files: list[str],
    patterns: list[str],
    regex: bool,
    keep: int,
    around: int,
    max_bytes: int,
    secrets: list[str],
) -> dict[str, Any]:
    finders = [_finder(pattern, regex) for pattern in patterns]
    # Kept by pattern, so that a common one cannot crowd out a rare one.
    kept: list[list[Any]] = [[] for _ in patterns]
    total = matching_files = skipped = 0
    for path in files:
        try:
            if os.path.getsize(path) > max_bytes:
                skipped += 1
                continue
            with open(path, "rb") as file:
                if b"\0" in file.peek(4096):
                    continue
                text = file.read().decode("utf-8-sig", "replace").replace("\r\n", "\n")
        except OSError:
            skipped += 1
            continue
        # Before the search too, or patterns could spell a secret out by what they match.
        for secret in secrets:
            text = text.replace(secret, "[redacted]" + "\n" * secret.count("\n"))
        present = [(index, find) for index, find in enumerate(finders) if find(text) >= 0]
        lines = text.removesuffix("\n").split("\n") if present else []
        matched = set()
        for index, find in present:
            for at, line in enumerate(lines):
                if (column := find(line)) < 0 or at in matched:
                    continue
                matched.add(at)
                if len(kept[index]) < keep:
                    near = range(max(0, at - around), min(len(lines), at + around + 1))
                    shown = [(n + 1, _excerpt(lines[n], column if n == at else 0)) for n in near]
                    kept[index].append((path, at + 1, shown))
        total += len(matched)
        matching_files += bool(matched)
    return {"kept": kept, "total": total, "files": matching_files, "skipped": skipped}


if __name__ == "__main__":
    json.dump(scan(**json.load(sys.stdin)), sys.stdout)

"""git's status, diff and log."""

import re
from collections import defaultdict

from steadrun.tools.output.summary import Summary
from steadrun.wording import counted

_SECTIONS = {
    "Changes to be committed:": "staged",
    "Changes not staged for commit:": "unstaged",
    "Untracked files:": "untracked",
    "Unmerged paths:": "conflict",
    "Ignored files:": "ignored",
}
_ADVICE = ("  (", "no changes added to commit", "nothing added to commit")


def status(lines: list[str]) -> Summary | None:
    notes, section = [], ""
    groups: dict[str, list[str]] = defaultdict(list)
    for line in lines:
        if line in _SECTIONS:
            section = _SECTIONS[line]
        elif section and line.startswith("\t"):
            change = section not in ("untracked", "ignored") and re.match(
                r"\t([a-z ]+): +(.*)", line
            )
            state, path = (f"{section}, {change[1]}", change[2]) if change else (section, line[1:])
            groups[state].append(path)
        elif line and not line.startswith(_ADVICE):
            notes.append(line)
    states = (f"{state} ({len(paths)}): {', '.join(paths)}" for state, paths in groups.items())
    return Summary([*notes, *states]) if groups else None


def diff(lines: list[str]) -> Summary | None:
    """Counts for each file, then the changed lines with one line of context."""
    preface: list[str] = []
    files: list[tuple[str, list[str]]] = []
    in_hunk = False
    for line in lines:
        if line.startswith("diff --cc") or (files and line.startswith("commit ")):
            return None
        if header := re.match(r'diff --git .* "?b/(.*?)"?$', line):
            files.append((header[1], []))
            in_hunk = False
        elif not files:
            preface += [line.strip()] if line.strip() else []
        elif line.startswith("@@"):
            files[-1][1].append(line)
            in_hunk = True
        elif in_hunk:
            if line and line[0] not in " +-\\":
                return None
            files[-1][1].append(line or " ")
        elif not line.startswith(("index ", "--- ", "+++ ")):
            files[-1][1].append(line)
    counts = [
        f"{name} +{sum(x[0] == '+' for x in body)} -{sum(x[0] == '-' for x in body)}"
        for name, body in files
    ]
    # Without such lines this is a word diff, whose changes look like context.
    if not any(line[0] in "+-" for _, body in files for line in body):
        return None
    return Summary(
        [*preface, *counts], [x for name, body in files for x in (f"{name}:", *_near(body))]
    )


def _near(body: list[str]) -> list[str]:
    """An added line needs a neighbour to have a place."""
    kept: list[str] = []
    for before, line, after in zip([" ", *body], body, [*body[1:], " "], strict=False):
        if line[0] != " " or before[0] in "+-" or after[0] in "+-":
            kept.append(line)
        elif kept and kept[-1][0] == " " and kept[-1] != " …":
            kept.append(" …")
    return kept


def log(lines: list[str]) -> Summary | None:
    commits: list[dict[str, str]] = []
    for line in filter(str.strip, lines):
        if header := re.match(r"commit ([0-9a-f]{7,})", line):
            commits.append({"id": header[1][:10]})
        elif commits and (field := re.match(r"(Author|Date|Merge): +([^<]*)", line)):
            commits[-1][field[1]] = field[2].strip()
        elif commits and line.startswith("    "):
            commits[-1].setdefault("subject", line.strip())
        else:
            return None  # A patch, statistics or a format that was asked for.
    one_each = [
        f"{c['id']} {_day(c['Date'])} {c['Author']}: {c.get('subject', '')}" for c in commits
    ]
    return Summary([counted(len(commits), "commit")], one_each) if commits else None


def _day(date: str) -> str:
    return re.sub(r"^\w{3} (\w{3} \d+) [\d:]+ (\d{4}) .*", r"\1 \2", date)

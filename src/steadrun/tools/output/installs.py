"""Installs that succeeded: how many packages, and every warning. A failure is left whole."""

import re

from steadrun.tools.output.summary import Summary
from steadrun.wording import counted

_PIP_PROGRESS = re.compile(
    r" *(Looking in|Processing|Collecting|Downloading|Using cached|Obtaining|Preparing|Building"
    r"|Installing|Getting requirements|Created wheel|Stored in|Successfully|Requirement already"
    r"|Attempting uninstall|Found existing|Uninstalling|━|$)"
)


def pip(lines: list[str]) -> Summary | None:
    installed = [
        name
        for line in lines
        if line.startswith("Successfully installed ")
        for name in line.split()[2:]
    ]
    present = sum(line.startswith("Requirement already satisfied") for line in lines)
    if not installed and not present:
        return None
    remarks = [line for line in lines if not _PIP_PROGRESS.match(line)]
    counts = f"{counted(len(installed), 'package')} installed, {present} already there"
    return Summary([counts, *remarks], [" ".join(installed)] if installed else [])


def npm(lines: list[str]) -> Summary | None:
    counts = [line for line in lines if re.match(r"(added|removed|changed) \d+|up to date", line)]
    if not counts or any(line.startswith(("npm error", "npm ERR!")) for line in lines):
        return None
    warnings: dict[str, list[str]] = {}
    for line in lines:
        if warning := re.match(r"npm (?:warn|WARN) (\S+) *(.*)", line):
            warnings.setdefault(warning[1], []).extend(warning[2].split())
    audit = [line for line in lines if "vulnerabilit" in line]
    said = (f"warning, {kind}: {' '.join(words)}" for kind, words in warnings.items())
    return Summary([*counts, *audit, *said])

"""The quality of an analysis, from what its run really did."""

import re
from dataclasses import dataclass

from steadrun.knowledge.collector import Collection

_HEADING = re.compile(r"^#{1,6} \S", re.MULTILINE)
_LIST = re.compile(r"^\s*([-*]|\d+[.)]) \S", re.MULTILINE)


@dataclass(frozen=True)
class Scores:
    depth: float
    breadth: float
    evidence: float
    coherence: float
    findings: int

    @property
    def total(self) -> float:
        return 0.3 * self.depth + 0.2 * self.breadth + 0.3 * self.evidence + 0.2 * self.coherence


def scores_of(work: Collection, text: str) -> Scores:
    findings, calls = len(work.findings), work.calls
    wasted = sum(call.failed for call in calls) + sum(entry.is_empty for entry in work.entries)
    useful = 1 - wasted / len(calls) if calls else 0
    if findings:
        evidence = (
            60 * sum(bool(found.citations) for found in work.findings) / findings + 10 * findings
        )
    else:
        evidence = min(40, 10 * len(work.snippets))
    layout = 20 * bool(_HEADING.search(text)) + 20 * bool(_LIST.search(text))
    return Scores(
        depth=min(100, 15 * len(work.files) + 5 * len(work.snippets)),
        breadth=min(100, 20 * len({call.tool for call in calls if not call.failed}) + 40 * useful),
        evidence=min(100, evidence),
        coherence=min(100, min(40, len(text) / 12.5) + layout + min(20, 7 * findings)),
        findings=findings,
    )

"""What features add to the core, which imports none of them and finds each part here by name."""

from functools import cache
from pkgutil import resolve_name
from typing import Any, Literal

Part = Literal[
    "steering",
    "pace",
    "evidence_labels",
    "cited_finding",
    "provided_tool",
    "grants",
    "guidance",
    "session",
]

_PARTS: dict[Part, str] = {
    "steering": "steadrun.knowledge.phases",
    "pace": "steadrun.knowledge.pace:evolve_pace",
    "evidence_labels": "steadrun.knowledge.ledger:labelled",
    "cited_finding": "steadrun.knowledge.citing:cited_finding",
    "provided_tool": "steadrun.authored.lookup:tool_for",
    "guidance": "steadrun.tools.code.guidance:project_guidance",
    "session": "steadrun.workflows.session:Session",
    "grants": "steadrun.authored.grants:with_grants",
}


@cache
def feature(part: Part) -> Any:
    return resolve_name(_PARTS[part])

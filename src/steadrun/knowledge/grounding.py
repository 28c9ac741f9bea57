"""The grounding record: for each model call of a run, what its reply rested on."""

import re
from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel

from steadrun.events import run
from steadrun.events.base import Record
from steadrun.events.knowledge import PhaseEntered
from steadrun.knowledge.ledger import EVIDENCE_TOOLS

CITED = re.compile(r"\bE-\d+(?:@\d+(?:-\d+)?)?")

Grounding = Literal[
    "summary-only",
    "record-only",
    "evidence-produced",
    "planning-only",
    "verification-only",
    "deterministic-evidence-consumed",
    "invalid-no-evidence",
]


class Step(BaseModel):
    seq: int
    stage: str | None
    request: str
    """The hash of its inputs."""
    tools: list[str]
    citations: list[str]
    accepted_findings: int = 0
    rejected_findings: int = 0
    grounding: Grounding


def classify(stage: str | None, tools: Sequence[str], cites_supplied: bool) -> Grounding:
    if stage == "SUMMARIZE":
        return "summary-only"
    if stage == "RECORD" or (tools and set(tools) == {"memory_note_finding"}):
        return "record-only"
    if tools:
        return "evidence-produced"
    if stage == "SCAN":
        return "planning-only"
    if cites_supplied:
        return "verification-only" if stage == "VERIFY" else "deterministic-evidence-consumed"
    return "invalid-no-evidence"


def grounding_record(records: Sequence[Record]) -> list[Step]:
    steps: list[Step] = []
    stage, request, findings, labels = None, None, set[str](), set[str]()
    for record in records:
        match event := record.event:
            case run.RunStarted():
                labels.update(label.partition("@")[0] for label in CITED.findall(event.prompt))
            case PhaseEntered():
                stage = event.phase
            case run.ModelRequested():
                request = event if event.purpose in ("round", "summary") else None
            case run.ModelReplied(message=message) if request:
                tools = [call.name for call in message.tool_calls]
                cited = CITED.findall(
                    " ".join([message.text, *(c.arguments for c in message.tool_calls)])
                )
                now = "SUMMARIZE" if request.purpose == "summary" else stage
                known = any(label.partition("@")[0] in labels for label in cited)
                grounding = classify(now, tools, known)
                steps.append(
                    Step(
                        seq=record.seq,
                        stage=now,
                        request=request.hash,
                        tools=tools,
                        citations=cited,
                        grounding=grounding,
                    )
                )
            case run.ToolStarted() if event.tool == "memory_note_finding":
                findings.add(event.call)
            case run.ToolStarted() if event.tool in EVIDENCE_TOOLS:
                labels.add(f"E-{event.call.removeprefix('c')}")
            case run.ToolReturned() if event.call in findings and steps:
                steps[-1].accepted_findings += event.failure is None
                steps[-1].rejected_findings += event.failure is not None
    return steps

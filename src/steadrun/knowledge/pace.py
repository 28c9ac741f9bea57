"""How a system run's work is going: the counts on which its phases and nudges are decided."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce

from steadrun.events import run
from steadrun.events.base import Event
from steadrun.events.knowledge import Phase, PhaseEntered
from steadrun.knowledge.ledger import EVIDENCE_TOOLS
from steadrun.projections.calls import Call
from steadrun.projections.files import Sighting, sightings_in

DEPTH_FIELDS = ("design_intent", "boundaries", "failure_modes", "tradeoffs")
DEEP_FINDING = 1.5
REPLAN = "replan"

_TICKED = re.compile(r"\s*(\d+[.)]\s*)?(\[x\]|✓|✔|done\b)", re.I)
_WORD = re.compile(r"[^\W_]{3,}")


@dataclass(frozen=True, slots=True)
class Pace:
    phase: Phase
    rounds: int = 0
    entered_at: int = 0
    nudged_at: int = 0
    evidence_calls: int = 0
    search_rounds: int = 0
    seen: frozenset[str] = frozenset()
    """Files, patterns and queries. A round that adds none is stale."""
    files: frozenset[str] = frozenset()
    stale: int = 0
    pages: frozenset[tuple[str, int]] = frozenset()
    """Where each read ended."""
    stale_by_lines: int = 0
    """As `stale`, but new lines of a known file are new too. The first kernel went by `stale`."""
    idle: int = 0
    fruitless: int = 0
    """Rounds in a row, in this phase, with no new finding or submission."""
    findings: int = 0
    weighted_findings: float = 0
    submissions: int = 0
    uncovered: frozenset[str] | None = None
    """The findings that no submission overlaps, once one has said which there are."""
    steps: int = 0
    outstanding: tuple[str, ...] = ()
    off_plan: int = 0
    replans: tuple[int, ...] = ()
    """The rounds after which a new plan was asked for."""


def evolve_pace(pace: Pace | None, event: Event, finished: Sequence[Call]) -> Pace | None:
    if isinstance(event, PhaseEntered):
        pace = pace or Pace(event.phase)
        return replace(
            pace, phase=event.phase, entered_at=pace.rounds, nudged_at=pace.rounds, fruitless=0
        )
    if pace is None:
        return None
    match event:
        case _ if finished:
            return _after_round(pace, finished)
        case run.ModelReplied(message=message) if not message.tool_calls and not message.is_empty:
            return _after_round(pace, ())
        case run.Nudged() if event.reason == REPLAN:
            return replace(
                pace, nudged_at=pace.rounds, off_plan=0, replans=(*pace.replans, pace.rounds)
            )
        case run.Nudged():
            return replace(pace, nudged_at=pace.rounds)
    return pace


def _after_round(pace: Pace, calls: Sequence[Call]) -> Pace:
    done = [call for call in calls if call.result and not call.result.is_error]
    evidence = [call for call in done if call.tool in EVIDENCE_TOOLS]
    findings = [call for call in done if call.tool == "memory_note_finding"]
    submitted = [call for call in done if call.tool == "knowledge_submit"]
    files = {path for call in evidence for path in _listed(call, "path", "file_paths")}
    seen = pace.seen | {
        f"{call.tool}:{subject}" for call in evidence for subject in _subjects(call)
    }
    pages = pace.pages | {(path, it.end) for c in evidence for path, it in _sightings(c) if it.end}
    is_new = len(seen) > len(pace.seen) or pace.phase == "SCAN"
    weight = sum(
        DEEP_FINDING if any(map(call.arguments.get, DEPTH_FIELDS)) else 1 for call in findings
    )
    pace = replace(
        pace,
        rounds=pace.rounds + 1,
        evidence_calls=pace.evidence_calls + len(evidence),
        search_rounds=pace.search_rounds + bool(evidence),
        seen=seen,
        files=pace.files | files,
        stale=0 if is_new else pace.stale + 1,
        pages=pages,
        stale_by_lines=0 if is_new or pages != pace.pages else pace.stale_by_lines + 1,
        idle=0 if calls or pace.phase == "SCAN" else pace.idle + 1,
        fruitless=0 if findings or submitted else pace.fruitless + 1,
        findings=pace.findings + len(findings),
        weighted_findings=pace.weighted_findings + weight,
        submissions=pace.submissions + len(submitted),
        uncovered=reduce(_still_uncovered, submitted, pace.uncovered),
    )
    return _with_plan(pace, done, evidence)


def _sightings(call: Call) -> Iterable[tuple[str, Sighting]]:
    return sightings_in(call.returned.facts if call.returned else {}).items()


def _still_uncovered(before: frozenset[str] | None, call: Call) -> frozenset[str] | None:
    missed = call.returned.facts.get("misses") if call.returned else None
    if not isinstance(missed, list):
        return before
    return frozenset(map(str, missed)) if before is None else before.intersection(map(str, missed))


def _with_plan(pace: Pace, done: Sequence[Call], evidence: Sequence[Call]) -> Pace:
    for call in done:
        if call.tool == "meta_plan":
            steps = _listed(call, "steps")
            left = tuple(step for step in steps if not _TICKED.match(step))
            return replace(pace, steps=len(steps), outstanding=left, off_plan=0)
    if not (pace.outstanding and evidence):
        return pace
    planned = set(_WORD.findall(" ".join(pace.outstanding).lower()))
    worked_on = _WORD.findall(" ".join(s for call in evidence for s in _subjects(call)).lower())
    return replace(pace, off_plan=pace.off_plan + 1 if planned.isdisjoint(worked_on) else 0)


def _subjects(call: Call) -> list[str]:
    return _listed(call, "path", "file_paths", "patterns") or [
        json.dumps(call.arguments, sort_keys=True)
    ]


def _listed(call: Call, *names: str) -> list[str]:
    values = (call.arguments.get(name) for name in names)
    return [
        str(item)
        for value in values
        if value
        for item in (value if isinstance(value, list) else [value])
    ]

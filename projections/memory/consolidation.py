"""When a run ends: prune, then promote what it found to persistent memory."""

import re
from collections import defaultdict
from collections.abc import Sequence

from steadrun.events.base import Record
from steadrun.events.memory import Claim
from steadrun.projections.memory.entries import MAX_CONTENT, Mention
from steadrun.projections.memory.session import Note
from steadrun.projections.memory.words import one_line
from steadrun.projections.memory.writer import MemoryWriter

PROMOTED_FROM = 4
PATTERN_IMPORTANCE = 7
MOST_FINDINGS, MOST_PATTERNS = 100, 10
COUNTS = ("added", "updated", "merged", "replaced", "skipped", "pruned")

_LINES = re.compile(r"(?::|#L)\d+(?:[-:]L?\d+)?$")


def consolidate(
    writer: MemoryWriter,
    ended: Record,
    findings: Sequence[Note],
    others: Sequence[Mention],
    outdated: Sequence[str],
) -> dict[str, int]:
    report = dict.fromkeys(COUNTS, 0) | {
        "pruned": writer.prune(),
        "replaced": writer.drop(outdated),
    }
    ranked = sorted(findings, key=lambda note: -note.importance)[:MOST_FINDINGS]
    promoted = [note for note in findings if note.importance >= PROMOTED_FROM and note in ranked]
    report["skipped"] = len(findings) - len(promoted)
    for mention in (*(promotion(note, ended) for note in promoted), *others):
        report[writer.remember(mention)] += 1
    return report


def promotion(note: Note, ended: Record) -> Mention:
    """It keeps the note's id and event, so forgetting the entry takes the note too."""
    claim = Claim(
        text=one_line(note.text, MAX_CONTENT),
        type="finding" if note.kind == "finding" else "pattern",
        importance=note.importance,
        evidence=note.evidence,
    )
    place = note.model_dump(include={"id", "run_id", "seq"})
    return Mention(**place, at=ended.at.timestamp(), source="consolidation", claim=claim)


def reflections(findings: Sequence[Note], ended: Record, first_nth: int) -> list[Note]:
    """Return a note for each piece of evidence that several dimensions cite."""
    citing: dict[str, dict[str, Note]] = defaultdict(dict)
    for note in sorted(findings, key=lambda note: -note.importance):
        for reference in note.evidence:
            citing[_LINES.sub("", reference)].setdefault(note.dimension, note)
    shared = sorted((-len(notes), subject) for subject, notes in citing.items() if len(notes) > 1)
    return [
        Note.of(
            ended,
            "reflection",
            f"{subject} matters to {', '.join(sorted(citing[subject])[:8])}.",
            nth,
            importance=PATTERN_IMPORTANCE,
            evidence=(subject,),
        )
        for nth, (_, subject) in enumerate(shared[:MOST_PATTERNS], first_nth)
    ]

"""Session memory: the notes that the runs of one conversation, or of one tree, share."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from steadrun.events.base import Record, Value
from steadrun.events.run import RunStarted, run_stream
from steadrun.events.store import Statement, Store
from steadrun.events.tree import ChildStarted, child_id
from steadrun.projections.memory.entries import mention_id
from steadrun.projections.memory.tables import marks
from steadrun.projections.memory.writer import NUMBERS_PER_EVENT

NEWEST_NOTES = 1000
REPORT_CHARACTERS, TURN_CHARACTERS = 1500, 200

Kind = Literal["finding", "report", "reflection", "read", "turn"]


class Note(Value):
    id: str
    kind: Kind
    run_id: str
    seq: int
    text: str
    dimension: str = ""
    importance: int = 5
    evidence: tuple[str, ...] = ()
    details: dict[str, str] | None = None

    @classmethod
    def of(cls, record: Record, kind: Kind, text: str, nth: int = 0, **more: object) -> "Note":
        place = {"id": mention_id(record, nth), "run_id": record.run_id, "seq": record.seq}
        return cls.model_validate({**place, "kind": kind, "text": text, **more})

    @property
    def line(self) -> str:
        cited = f" (evidence: {', '.join(self.evidence)})" if self.evidence else ""
        return f"[{self.kind}, {self.dimension or self.run_id}] {self.text}{cited}"


def scope_of(store: Store, run_id: str, started: RunStarted) -> str:
    """A tree shares the scope of its root, and so that of the root's conversation."""
    root, session = run_id, started.session
    if started.lineage:
        root = started.lineage.root
        firsts = (record.event for record in store.read(run_stream(root), limit=1))
        session = next((first.session for first in firsts if isinstance(first, RunStarted)), None)
    return f"session:{session}" if session else f"tree:{root}"


def dimension_of(store: Store, started: RunStarted, run_id: str) -> str:
    """Return what the parent's strategy calls the run, or else its agent's name."""
    if started.lineage:
        parent = started.lineage.parent
        for record in store.read(run_stream(parent)):
            if isinstance(child := record.event, ChildStarted):
                is_ours = child_id(parent, child.number) == run_id
                if is_ours and child.call is None:
                    return child.key
    return started.profile.name


def adding(
    store: Store, namespace: str, scope: str, position: int, notes: Iterable[Note]
) -> Iterator[Statement]:
    for number, note in enumerate(notes, position * NUMBERS_PER_EVENT):
        place = store.scoped(namespace), scope, number
        row = *place, note.id, note.kind, store.scoped(note.run_id), note.model_dump_json()
        yield f"INSERT INTO memory_notes VALUES ({marks(row)})", row


def notes_in(store: Store, namespace: str, scope: str, kinds: Sequence[Kind]) -> list[Note]:
    """Return the newest first."""
    rows = store.query(
        "SELECT body FROM memory_notes WHERE namespace = ? AND scope = ? "
        f"AND kind IN ({marks(kinds)}) ORDER BY number DESC LIMIT ?",
        [store.scoped(namespace), scope, *kinds, NEWEST_NOTES],
    )
    return [Note.model_validate_json(body) for (body,) in rows]


def findings_of(store: Store, run_id: str) -> list[Note]:
    sql = "SELECT body FROM memory_notes WHERE run_id = ? AND kind = 'finding' ORDER BY number"
    return [Note.model_validate_json(body) for (body,) in store.query(sql, [store.scoped(run_id)])]

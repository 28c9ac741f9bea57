"""From one event to the statements that bring memory's tables past it."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from steadrun.events import run
from steadrun.events.base import Record
from steadrun.events.checks import MemoryRecalled
from steadrun.events.erasure import RunsErased
from steadrun.events.memory import (
    FACTS_KEY,
    MemoryFacts,
    MemoryForgotten,
    MemoryLimitSet,
    memory_stream,
)
from steadrun.events.session import SessionRewound
from steadrun.events.store import Appended, Statement, Store
from steadrun.events.tree import CHILD_MARK
from steadrun.projections.memory import session
from steadrun.projections.memory.consolidation import consolidate, promotion, reflections
from steadrun.projections.memory.entries import Mention
from steadrun.projections.memory.extraction import MOST_CLAIMS, reported_in, stated_in
from steadrun.projections.memory.session import REPORT_CHARACTERS, TURN_CHARACTERS, Note
from steadrun.projections.memory.words import one_line
from steadrun.projections.memory.writer import MemoryWriter
from steadrun.tenancy import unscoped

_OPENINGS = (run.RunStarted, run.RunForked)
OPENING_KINDS = tuple(event.kind for event in _OPENINGS)
_OF_A_NAMESPACE = (MemoryForgotten, MemoryLimitSet)
_DROPPING = (RunsErased, SessionRewound)
_OF_A_RUN = (run.ToolReturned, run.RunEnded, MemoryRecalled)
KINDS = tuple(event.kind for event in (*_OPENINGS, *_OF_A_NAMESPACE, *_OF_A_RUN, *_DROPPING))


@dataclass(frozen=True)
class _Member:
    """A run that uses memory."""

    namespace: str
    scope: str
    mix: str | None


class Fold:
    """Reads tables that must stand just before the event. Serves one tenant, for one catch-up."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._members: dict[str, _Member | None] = {}

    def statements(self, change: Appended, opens: bool) -> list[Statement]:
        """`opens` says that the event starts or forks a run."""
        name = change.stream.partition(":")[2]
        if change.kind in (event.kind for event in _DROPPING):
            return list(self._erasing(change))
        of_namespace = change.stream == memory_stream(name)
        member = None if opens or of_namespace else self._member(name)
        if not (opens or of_namespace or member):
            return []
        records = self._store.read(change.stream, change.seq - 1, 1)
        if not records or (record := records[0]).inherited:
            return []
        if member:
            return list(self._of_run(member, record, change.position))
        if of_namespace:
            return list(self._of_namespace(name, record, change.position))
        return list(self._enrolling(record))

    def _member(self, run_id: str) -> _Member | None:
        if run_id not in self._members:
            sql = "SELECT namespace, scope, mix FROM memory_runs WHERE run_id = ?"
            rows = self._store.query(sql, [self._store.scoped(run_id)])
            self._members[run_id] = _Member(unscoped(rows[0][0])[1], *rows[0][1:]) if rows else None
        return self._members[run_id]

    def _erasing(self, change: Appended) -> Iterator[Statement]:
        if not (found := self._store.read(change.stream, change.seq - 1, 1)):
            return
        (record,) = found
        by_namespace = defaultdict[str, set[str]](set)
        for run_id in getattr(record.event, "runs", ()):
            if member := self._member(run_id):
                by_namespace[member.namespace].add(run_id)
                self._members[run_id] = None
                for table in ("memory_runs", "memory_notes"):
                    yield f"DELETE FROM {table} WHERE run_id = ?", [self._store.scoped(run_id)]
        for namespace, run_ids in by_namespace.items():
            writer = MemoryWriter(self._store, namespace, change.position, record.at.timestamp())
            writer.erase(run_ids)
            yield from writer.statements()

    def _enrolling(self, record: Record) -> Iterator[Statement]:
        if not isinstance(record.event, _OPENINGS):
            return
        profile, self._members[record.run_id] = record.event.profile, None
        # A parent without memory still ends the tree whose findings are to be compared.
        if not any(
            part.memory or any(spec.name.startswith("memory_") for spec in part.tools)
            for part in profile.tree()
        ):
            return
        first = record if record.seq == 1 else self._store.read(record.stream, limit=1)[0]
        if isinstance(started := first.event, run.RunStarted) and not started.evaluation:
            scope = session.scope_of(self._store, record.run_id, started)
            self._members[record.run_id] = _Member(started.namespace, scope, profile.memory)
            yield (
                "INSERT INTO memory_runs VALUES (?, ?, ?, ?, NULL)",
                (
                    *map(self._store.scoped, (record.run_id, started.namespace)),
                    scope,
                    profile.memory,
                ),
            )

    def _of_namespace(self, namespace: str, record: Record, position: int) -> Iterator[Statement]:
        writer = MemoryWriter(self._store, namespace, position, record.at.timestamp())
        key = self._store.scoped(namespace)
        match event := record.event:
            case MemoryForgotten(everything=True):
                for table in ("entries", "terms", "vectors", "notes"):
                    yield f"DELETE FROM memory_{table} WHERE namespace = ?", (key,)
                yield "UPDATE memory_namespaces SET entries = 0 WHERE namespace = ?", (key,)
                return
            case MemoryForgotten():
                writer.forget(set(event.mentions))
                for one in event.mentions:
                    yield "DELETE FROM memory_notes WHERE namespace=? AND id=?", (key, one)
            case MemoryLimitSet():
                writer.set_limit(event.entries)
        yield from writer.statements()

    def _of_run(self, member: _Member, record: Record, position: int) -> Iterator[Statement]:
        event, notes, facts = record.event, [], MemoryFacts()
        if isinstance(event, run.ToolReturned) and event.failure is None:
            facts = MemoryFacts.model_validate(event.facts.get(FACTS_KEY, {}))
            if facts.noted:
                notes.append(Note.of(record, "finding", **facts.noted.model_dump()))
            files = event.facts.get("files")
            is_shared = member.scope != f"tree:{record.run_id}"
            if is_shared and isinstance(files, dict) and files and "changed" not in event.facts:
                notes.append(Note.of(record, "read", one_line(", ".join(files), TURN_CHARACTERS)))
        elif isinstance(event, MemoryRecalled):
            facts = MemoryFacts(used=event.entries)
        for one in facts.forgotten:
            key = self._store.scoped(member.namespace)
            yield "DELETE FROM memory_notes WHERE namespace=? AND id=?", (key, one)
        if facts.saved or facts.used or facts.forgotten or isinstance(event, run.RunEnded):
            writer = MemoryWriter(self._store, member.namespace, position, record.at.timestamp())
            writer.use(facts.used)
            writer.forget(facts.forgotten)
            if facts.saved:
                writer.prune()
                writer.remember(Mention.of(record, facts.saved, "tool"))
            if isinstance(event, run.RunEnded):
                findings = session.findings_of(self._store, record.run_id)
                notes, promoted = self._harvest(member, record, event, findings)
                outdated = event.judgement.outdated if event.judgement else ()
                report = json.dumps(consolidate(writer, record, findings, promoted, outdated))
                sql = "UPDATE memory_runs SET consolidation = ? WHERE run_id = ?"
                yield sql, (report, self._store.scoped(record.run_id))
            yield from writer.statements()
        yield from session.adding(self._store, member.namespace, member.scope, position, notes)

    def _harvest(
        self, member: _Member, record: Record, ended: run.RunEnded, findings: list[Note]
    ) -> tuple[list[Note], list[Mention]]:
        """Return what an ending leaves to its session, and what it offers to the namespace."""
        first = self._store.read(record.stream, limit=1)[0]
        if not isinstance(started := first.event, run.RunStarted):
            return [], []
        notes: list[Note] = []
        promoted: list[Mention] = []
        if ended.status == "success":
            if started.lineage or started.session:
                dimension = findings[0].dimension if findings else started.profile.name
                text = one_line(ended.output, REPORT_CHARACTERS)
                notes.append(Note.of(record, "report", text, dimension=dimension))
            if started.session:
                asked = one_line(started.prompt, TURN_CHARACTERS)
                answer = {"answer": one_line(ended.output, TURN_CHARACTERS)}
                notes.append(Note.of(record, "turn", asked, 1, details=answer))
            if ended.judgement:
                source = "user" if member.mix == "chat" else "report"
                claims = enumerate(ended.judgement.kept, 2)
                promoted += (Mention.of(record, claim, source, nth) for nth, claim in claims)
            elif member.mix != "chat":
                claims = enumerate(reported_in(ended.output) if member.mix else (), 2)
                promoted += (Mention.of(record, claim, "report", nth) for nth, claim in claims)
            # A child's prompt is a model's words, and a fork's was heard in its source.
            elif not started.lineage and not first.inherited:
                claims = enumerate(stated_in(started.prompt))
                promoted += (Mention.of(first, claim, "user", nth) for nth, claim in claims)
        if not started.lineage:
            found = session.notes_in(self._store, member.namespace, member.scope, ["finding"])
            tree = f"{record.run_id}{CHILD_MARK}"
            ours = [note for note in found if f"{note.run_id}{CHILD_MARK}".startswith(tree)]
            notes += (patterns := reflections(ours, record, 2 + MOST_CLAIMS))
            promoted += (promotion(note, record) for note in patterns)
        return notes, promoted

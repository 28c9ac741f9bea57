"""What one event does to a namespace's persistent memory. Its only clock is the event's time."""

from collections.abc import Collection, Iterable, Iterator
from typing import Literal

from steadrun.events.memory import Claim
from steadrun.events.store import Statement, Store
from steadrun.projections.memory import tables
from steadrun.projections.memory.entries import (
    MAX_CONTENT,
    MemoryEntry,
    Mention,
    content_of,
    is_a_secret,
)
from steadrun.projections.memory.words import Query, contradicts, is_negated, similarity

REINFORCES, MERGES = 0.85, 0.6
MAX_MENTIONS = 20
NEIGHBOURS, NEIGHBOUR_POSTINGS = 20, 6000
NUMBERS_PER_EVENT = 1000

Effect = Literal["added", "updated", "merged", "replaced", "skipped"]


class MemoryWriter:
    """The stored entries, overlaid with the changes that this event has made so far."""

    def __init__(self, store: Store, namespace: str, position: int, now: float) -> None:
        self._store, self._namespace, self._position, self._now = store, namespace, position, now
        self._size, self._limit = tables.size_and_limit(store, namespace)
        self._stored: dict[int, MemoryEntry] = {}
        self._changed: dict[int, MemoryEntry | None] = {}
        self._added = 0

    def remember(self, mention: Mention) -> Effect:
        claim = mention.claim
        if is_a_secret(claim):
            return "skipped"
        terms = [*Query.of(claim.text).words, tables.label("text", claim.text)]
        near = self._numbered(
            tables.best_matches(self._store, self._namespace, terms, NEIGHBOUR_POSTINGS, NEIGHBOURS)
        )
        outdated = self._drop_outdated(claim, self._of_type(claim.type, near))
        importance, alike = max([claim.importance, *outdated]), self._of_type(claim.type, near)
        rivals = [(self._closeness(entry, mention), entry.number, entry) for entry in alike]
        closeness, _, closest = max(rivals, key=lambda rival: rival[:2], default=(0, 0, None))
        if closest and closeness >= MERGES and (mentions := _joined(closest, mention)):
            grown = closest.made_of(mentions, self._position).used(self._now)
            importance = max(importance, closest.importance)
            self._changed[grown.number] = grown.model_copy(update={"importance": importance})
            return "replaced" if outdated else "updated" if closeness >= REINFORCES else "merged"
        number = self._position * NUMBERS_PER_EVENT + self._added
        self._added += 1
        self._changed[number] = MemoryEntry(
            number=number,
            written=self._position,
            mentions=(mention,),
            content=claim.text,
            importance=importance,
            used_at=self._now,
        )
        return "replaced" if outdated else "added"

    def use(self, ids: Iterable[str]) -> None:
        for entry in self._labelled("id", ids):
            self._changed[entry.number] = entry.used(self._now)

    def forget(self, ids: Collection[str]) -> None:
        for entry in self._labelled("id", ids):
            self._keep(entry, [mention for mention in entry.mentions if mention.id not in ids])

    def erase(self, run_ids: Collection[str]) -> None:
        for entry in self._labelled("run", run_ids):
            self._keep(entry, [one for one in entry.mentions if one.run_id not in run_ids])

    def drop(self, ids: Iterable[str]) -> int:
        entries = self._labelled("id", ids)
        self._changed |= dict.fromkeys(entry.number for entry in entries)
        return len(entries)

    def prune(self) -> int:
        """Apply decay, and return how many entries it removed."""
        due = self._load(self._where("AND due_at <= ?", self._now))
        for entry in due:
            faded = {"importance": entry.importance - 1, "faded_at": self._now}
            lapsed = entry.lapses_at <= self._now
            self._changed[entry.number] = None if lapsed else entry.model_copy(update=faded)
        return sum(self._changed[entry.number] is None for entry in due)

    def set_limit(self, entries: int) -> None:
        self._limit = entries

    def statements(self) -> Iterator[Statement]:
        self._evict()
        for number, entry in self._changed.items():
            yield from tables.replacing(
                self._store, self._namespace, self._stored.get(number), entry
            )
        yield (
            "INSERT INTO memory_namespaces VALUES (?, ?, ?) ON CONFLICT (namespace) "
            "DO UPDATE SET entries = excluded.entries, entry_limit = excluded.entry_limit",
            (self._store.scoped(self._namespace), self._size_now(), self._limit),
        )

    def _drop_outdated(self, claim: Claim, neighbours: list[MemoryEntry]) -> list[int]:
        """Take out what the claim's key held, or what it denies. Return their importance."""
        key = (claim.key or "").casefold()
        keyed = self._labelled("key", [key]) if key else []
        dropped = []
        for entry in {e.number: e for e in (*keyed, *neighbours)}.values():
            kept = [
                old
                for old in entry.mentions
                if not (key and key == (old.claim.key or "").casefold() and old.claim != claim)
                if not (entry.type == claim.type and _denies(claim, old.claim))
            ]
            if len(kept) < len(entry.mentions):
                dropped.append(entry.importance)
                self._keep(entry, kept)
        return dropped

    def _keep(self, entry: MemoryEntry, mentions: list[Mention]) -> None:
        self._changed[entry.number] = entry.made_of(mentions, self._position) if mentions else None

    def _closeness(self, entry: MemoryEntry, mention: Mention) -> float:
        claim = mention.claim
        # An entry expires as a whole, so what is temporary never joins what is not.
        if entry.mentions[0].claim.lifetime_days != claim.lifetime_days:
            return 0
        texts = {old.claim.text for old in entry.mentions}
        alike = (text for text in texts if is_negated(text) == is_negated(claim.text))
        return max((similarity(text, claim.text) for text in alike), default=0)

    def _of_type(self, kind: str, near: list[MemoryEntry]) -> list[MemoryEntry]:
        """The index does not know this event's changes yet, so they all count as near."""
        found = {entry.number: entry for entry in near} | self._changed
        return [entry for entry in found.values() if entry and entry.type == kind]

    def _labelled(self, kind: str, names: Iterable[str]) -> list[MemoryEntry]:
        terms = (tables.label(kind, name) for name in names)
        numbers = {n for term in terms for n in tables.holders(self._store, self._namespace, term)}
        return self._numbered(sorted(numbers))

    def _numbered(self, numbers: list[int]) -> list[MemoryEntry]:
        return self._load(tables.entries_numbered(self._store, self._namespace, numbers).values())

    def _where(self, clause: str, *parameters: object) -> list[MemoryEntry]:
        return tables.entries_where(self._store, self._namespace, clause, *parameters)

    def _load(self, stored: Iterable[MemoryEntry]) -> list[MemoryEntry]:
        found = {entry.number: entry for entry in stored}
        self._stored |= found
        current = (self._changed.get(number, found[number]) for number in sorted(found))
        return [entry for entry in current if entry]

    def _size_now(self) -> int:
        changes = self._changed.items()
        return self._size + sum((e is not None) - (n in self._stored) for n, e in changes)

    def _evict(self) -> None:
        if (excess := self._size_now() - self._limit) <= 0:
            return
        order = "ORDER BY importance, accesses, number LIMIT ?"
        least = self._load(self._where(order, excess + len(self._changed)))
        pool = {entry.number: entry for entry in (*least, *self._changed.values()) if entry}

        def worth(entry: MemoryEntry) -> tuple[int, bool, int, int]:
            # A new entry has had no chance to be used: among its equals, it goes last.
            return entry.importance, entry.number not in self._stored, entry.accesses, entry.number

        self._changed |= dict.fromkeys(e.number for e in sorted(pool.values(), key=worth)[:excess])


def _denies(new: Claim, old: Claim) -> bool:
    # Two rules may differ in one word besides their "not". Only its own key replaces a note.
    return old.key is None and contradicts(old.text, new.text)


def _joined(entry: MemoryEntry, mention: Mention) -> list[Mention]:
    """Return the mentions of both as one entry, or none if that would lose some text."""
    mentions = [*entry.mentions, mention]
    if len(mentions) > MAX_MENTIONS:
        later = range(1, len(mentions) - 1)
        repeats = (n for n in later if any(m.claim == mentions[n].claim for m in mentions[n + 1 :]))
        if (repeat := next(repeats, None)) is None:
            return []
        del mentions[repeat]
    return mentions if len(content_of(mentions)) <= MAX_CONTENT else []

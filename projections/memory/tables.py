"""Memory's tables, and how entries are written to them and found in them.

They hold namespaces and runs by their keys, which are scoped by tenant.
"""

import math
from collections.abc import Iterator, Sequence
from hashlib import sha256
from typing import Any

from steadrun.events.store import Statement, Store
from steadrun.projections.memory.entries import MemoryEntry
from steadrun.tenancy import unscoped

NAME = "memory.4"
"""Any change to the tables or to the fold's rules needs a new number."""

DEFAULT_LIMIT = 500
NEVER = 1e18
PARAMETERS_PER_QUERY = 900

_TABLES = {
    "memory_build": "token TEXT NOT NULL",
    "memory_namespaces": "namespace TEXT PRIMARY KEY, entries BIGINT NOT NULL, "
    "entry_limit BIGINT NOT NULL",
    "memory_runs": "run_id TEXT PRIMARY KEY, namespace TEXT NOT NULL, scope TEXT NOT NULL, "
    "mix TEXT, consolidation TEXT",
    # What ranks an entry has columns of its own, so that recall parses only the winners.
    "memory_entries": "namespace TEXT, number BIGINT, written BIGINT NOT NULL, "
    "importance BIGINT NOT NULL, accesses BIGINT NOT NULL, used_at DOUBLE PRECISION NOT NULL, "
    "lapses_at DOUBLE PRECISION NOT NULL, due_at DOUBLE PRECISION NOT NULL, "
    "phrase TEXT NOT NULL, words TEXT NOT NULL, body TEXT NOT NULL, "
    "PRIMARY KEY (namespace, number)",
    "memory_terms": "namespace TEXT, term TEXT, number BIGINT, "
    "PRIMARY KEY (namespace, term, number)",
    "memory_vectors": "namespace TEXT, number BIGINT, written BIGINT, model TEXT, "
    "vector TEXT NOT NULL, PRIMARY KEY (namespace, number, written, model)",
    "memory_notes": "namespace TEXT, scope TEXT, number BIGINT, id TEXT NOT NULL, "
    "kind TEXT NOT NULL, run_id TEXT NOT NULL, body TEXT NOT NULL, "
    "PRIMARY KEY (namespace, scope, number)",
}
_INDEXES = (
    "memory_entries_by_worth ON memory_entries (namespace, importance, accesses, number)",
    "memory_entries_by_due ON memory_entries (namespace, due_at)",
    "memory_entries_by_written ON memory_entries (namespace, written)",
    "memory_runs_by_namespace ON memory_runs (namespace)",
    "memory_notes_by_run ON memory_notes (run_id, kind)",
)


def creation(token: str) -> Iterator[Statement]:
    for table, columns in _TABLES.items():
        yield f"DROP TABLE IF EXISTS {table}", ()
        yield f"CREATE TABLE {table} ({columns})", ()
    yield from ((f"CREATE INDEX {index}", ()) for index in _INDEXES)
    yield "INSERT INTO memory_build VALUES (?)", (token,)


def build_token(store: Store) -> str:
    """Changes whenever the tables are made afresh."""
    return str(store.query("SELECT token FROM memory_build")[0][0])


def label(kind: str, text: str) -> str:
    """Return a term that finds an entry by its key, tag, mention or run. No word equals one."""
    return f"{kind}:{sha256(text.casefold().encode(errors='replace')).hexdigest()[:16]}"


def terms_of(entry: MemoryEntry) -> set[str]:
    return {
        *entry.words,
        label("text", entry.content),
        *(label("key", key) for key in entry.keys),
        *(label("tag", tag) for tag in entry.tags),
        *(label("id", mention.id) for mention in entry.mentions),
        *(label("run", mention.run_id) for mention in entry.mentions),
    }


def replacing(
    store: Store, namespace: str, old: MemoryEntry | None, new: MemoryEntry | None
) -> Iterator[Statement]:
    namespace = store.scoped(namespace)
    if old:
        where, place = "WHERE namespace = ? AND number = ?", (namespace, old.number)
        yield f"DELETE FROM memory_entries {where}", place
        if not new or new.written != old.written:
            yield f"DELETE FROM memory_vectors {where}", place
    had, has = terms_of(old) if old else set(), terms_of(new) if new else set()
    if old and (lost := sorted(had - has)):
        yield f"DELETE FROM memory_terms {where} AND term IN ({marks(lost)})", (*place, *lost)
    if new:
        lapses_at = min(new.lapses_at, NEVER)
        row = (
            *(namespace, new.number, new.written, new.importance, new.accesses, new.used_at),
            *(lapses_at, min(lapses_at, new.fades_at), new.phrase, f" {' '.join(new.words)} "),
            new.model_dump_json(),
        )
        yield f"INSERT INTO memory_entries VALUES ({marks(row)})", row
        if gained := sorted(has - had):
            yield (
                f"INSERT INTO memory_terms VALUES {', '.join(['(?, ?, ?)'] * len(gained))}",
                [value for term in gained for value in (namespace, term, new.number)],
            )


def marks(values: Sequence[object]) -> str:
    return ", ".join("?" * len(values))


def size_and_limit(store: Store, namespace: str) -> tuple[int, int]:
    sql = "SELECT entries, entry_limit FROM memory_namespaces WHERE namespace = ?"
    rows = store.query(sql, [store.scoped(namespace)])
    return (rows[0][0], rows[0][1]) if rows else (0, DEFAULT_LIMIT)


def namespace_of(store: Store, run_id: str) -> str | None:
    """Return None if the run uses no memory."""
    rows = store.query("SELECT namespace FROM memory_runs WHERE run_id = ?", [store.scoped(run_id)])
    return unscoped(rows[0][0])[1] if rows else None


def is_in_use(store: Store, namespace: str) -> bool:
    sql = "SELECT 1 FROM memory_runs WHERE namespace = ? LIMIT 1"
    return bool(store.query(sql, [store.scoped(namespace)]))


def dropping(store: Store, namespace: str) -> Statement:
    return "DELETE FROM memory_namespaces WHERE namespace = ?", [store.scoped(namespace)]


def entries_where(
    store: Store, namespace: str, clause: str, *parameters: object
) -> list[MemoryEntry]:
    sql = f"SELECT body FROM memory_entries WHERE namespace = ? {clause}"
    return [
        MemoryEntry.model_validate_json(b)
        for (b,) in store.query(sql, [store.scoped(namespace), *parameters])
    ]


def columns_of(
    store: Store, namespace: str, columns: str, numbers: Sequence[int]
) -> Iterator[tuple[Any, ...]]:
    for start in range(0, len(numbers), PARAMETERS_PER_QUERY):
        some = numbers[start : start + PARAMETERS_PER_QUERY]
        yield from store.query(
            f"SELECT {columns} FROM memory_entries "
            f"WHERE namespace = ? AND number IN ({marks(some)})",
            [store.scoped(namespace), *some],
        )


def entries_numbered(
    store: Store, namespace: str, numbers: Sequence[int]
) -> dict[int, MemoryEntry]:
    rows = columns_of(store, namespace, "number, body", numbers)
    return {number: MemoryEntry.model_validate_json(body) for number, body in rows}


def holders(store: Store, namespace: str, term: str) -> list[int]:
    sql = "SELECT number FROM memory_terms WHERE namespace = ? AND term = ? ORDER BY number"
    return [number for (number,) in store.query(sql, [store.scoped(namespace), term])]


def best_matches(
    store: Store, namespace: str, terms: Sequence[str], postings: int, limit: int
) -> list[int]:
    """Return the entries with the most and the rarest of the terms, reading that many postings.

    Rare terms are read whole. Common ones share what is left, for their newest entries.
    """
    newest = (
        "(SELECT number FROM memory_terms WHERE namespace = ? AND term = ? "
        "ORDER BY number DESC LIMIT ?) AS newest"
    )
    if not terms:
        return []
    namespace = store.scoped(namespace)
    most = max(1, min(postings, 4 * postings // len(terms)))
    counts = store.query(
        "SELECT " + ", ".join([f"(SELECT count(*) FROM {newest})"] * len(terms)),
        [value for term in terms for value in (namespace, term, most)],
    )[0]
    present = sorted((count, term) for count, term in zip(counts, terms, strict=True) if count)
    selects: list[str] = []
    parameters: list[object] = []
    for done, (count, term) in enumerate(present):
        read = min(count, postings // (len(present) - done))
        postings -= read
        selects.append(f"SELECT number, {20 - int(math.log2(count))} AS weight FROM {newest}")
        parameters += namespace, term, read
    if not selects:
        return []
    rows = store.query(
        f"SELECT number FROM ({' UNION ALL '.join(selects)}) AS hits "
        "GROUP BY number ORDER BY sum(weight) DESC, number DESC LIMIT ?",
        [*parameters, limit],
    )
    return [number for (number,) in rows]

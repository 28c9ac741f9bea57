"""Entries' embeddings: a cache that recall fills and the fold never reads."""

import threading
from base64 import b64decode, b64encode
from collections.abc import Sequence
from functools import lru_cache

from steadrun.events.store import Statement, Store
from steadrun.projections.memory import tables

# First, because it names the extra if that is missing.
from steadrun.projections.memory.embedder import Embedder, Vectors, load_embedder
from steadrun.projections.memory.entries import searchable

# isort: split
import numpy as np

NAME = "memory_vectors"
BATCH = 32
NAMESPACES_HELD = 16

_lock = threading.Lock()


class _Matrix:
    """One namespace's vectors in this process, up to the position `written`."""

    def __init__(self) -> None:
        self.written = 0
        self.rows: dict[int, int] = {}
        self.numbers: list[int] = []
        self.vectors: Vectors = np.zeros((0, 0), np.float32)

    def put(self, number: int, vector: Vectors) -> None:
        row = self.rows.setdefault(number, len(self.numbers))
        if row == len(self.numbers):
            self.numbers.append(number)
        if row == len(self.vectors):
            self.vectors = np.resize(self.vectors, (max(64, row * 3 // 2), len(vector)))
        self.vectors[row] = vector


@lru_cache(NAMESPACES_HELD)
def _matrix(build: str, namespace: str, model: str) -> _Matrix:
    return _Matrix()


def cosines_to(
    store: Store, namespace: str, model: str, text: str, numbers: Sequence[int], nearest: int
) -> dict[int, float]:
    """Return the text's cosine to each of these entries, and to the `nearest` of all."""
    with _lock:
        embedder, build = load_embedder(model), tables.build_token(store)
        matrix = _matrix(build, store.scoped(namespace), model)
        # Removed entries keep their rows, and must not crowd out the living.
        removed = len(matrix.numbers) - tables.size_and_limit(store, namespace)[0]
        if removed > max(nearest, BATCH) // 2:
            _matrix.cache_clear()
            matrix = _matrix(build, store.scoped(namespace), model)
        _update(matrix, store, namespace, model, embedder)
        if not matrix.numbers:
            return {}
        cosines = matrix.vectors[: len(matrix.numbers)] @ embedder.embed([text])[0]
        rows = [matrix.rows[number] for number in numbers if number in matrix.rows]
        rows += np.argpartition(-cosines, min(nearest, len(cosines) - 1))[:nearest].tolist()
        return {matrix.numbers[row]: float(cosines[row]) for row in rows}


def _update(matrix: _Matrix, store: Store, namespace: str, model: str, embedder: Embedder) -> None:
    rows = store.query(
        "SELECT e.number, e.written, v.vector FROM memory_entries e LEFT JOIN memory_vectors v "
        "ON v.namespace = e.namespace AND v.number = e.number AND v.written = e.written "
        "AND v.model = ? WHERE e.namespace = ? AND e.written > ?",
        [model, key := store.scoped(namespace), matrix.written],
    )
    for number, _, stored in rows:
        if stored:
            matrix.put(number, np.frombuffer(b64decode(stored), "<f2").astype(np.float32))
    missing = [number for number, _, stored in rows if not stored]
    for start in range(0, len(missing), BATCH):
        entries = tables.entries_numbered(store, namespace, missing[start : start + BATCH]).values()
        texts = [searchable(entry.mentions) for entry in entries]
        statements: list[Statement] = []
        for entry, vector in zip(entries, embedder.embed(texts) if texts else (), strict=True):
            half = vector.astype("<f2")
            matrix.put(entry.number, half.astype(np.float32))
            # Through the entry's row, so that one forgotten meanwhile leaves no vector behind.
            sql = (
                "INSERT INTO memory_vectors SELECT namespace, number, written, ?, ? "
                "FROM memory_entries WHERE namespace = ? AND number = ? AND written = ? "
                "ON CONFLICT DO NOTHING"
            )
            encoded = b64encode(half.tobytes()).decode()
            statements.append((sql, (model, encoded, key, entry.number, entry.written)))
        store.project(NAME, None, 0, statements)
    matrix.written = max((written for _, written, _ in rows), default=matrix.written)

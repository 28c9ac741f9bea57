"""Which runs may hold words that came from others."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import chain
from typing import Literal

from steadrun.errors import Unreadable
from steadrun.events.base import Record, Value
from steadrun.events.checks import MemoryRecalled
from steadrun.events.erasure import RunErased
from steadrun.events.memory import FACTS_KEY, MemoryFacts
from steadrun.events.run import RunEnded, RunForked, RunStarted, ToolReturned, run_stream
from steadrun.events.store import Store
from steadrun.projections import memory
from steadrun.projections.memory.consolidation import MOST_PATTERNS
from steadrun.projections.memory.entries import MemoryEntry, mention_id
from steadrun.projections.memory.extraction import MOST_CLAIMS
from steadrun.projections.runs import is_erased

MENTIONS_PER_EVENT = 2 + MOST_CLAIMS + MOST_PATTERNS

How = Literal["fork", "session", "parent", "child", "memory"]


class Quote(Value):
    run_id: str
    how: How
    source: str
    """The run that it has the words from."""


def quotes_of(store: Store, run_ids: Collection[str]) -> list[Quote]:
    """Return the other runs that quote these, at first hand or through each other."""
    if not run_ids:
        return []
    by_source: defaultdict[str, list[Quote]] = defaultdict(list)
    for quote in chain(_by_descent(store), _by_memory(store, run_ids)):
        by_source[quote.source].append(quote)
    found, seen, sources = [], set(run_ids), list(run_ids)
    for source in sources:
        for quote in by_source[source]:
            if quote.run_id not in seen:
                seen.add(quote.run_id)
                sources.append(quote.run_id)
                found.append(quote)
    return [quote for quote in found if not is_erased(store, quote.run_id)]


def _readable(store: Store, stream: str, seq: int | None = None) -> list[Record]:
    """Return one event, or all of them, less any that is damaged."""
    try:
        return store.read(stream, seq - 1, limit=1) if seq else store.read(stream)
    except Unreadable:
        return [] if seq else list(filter(None, store.salvage(stream).values()))


def _by_descent(store: Store) -> Iterator[Quote]:
    kinds = [event.kind for event in (RunStarted, RunErased, RunForked)]
    for change in store.changes(0, store.position(), kinds):
        if not (found := _readable(store, change.stream, change.seq)):
            continue
        record = found[0]
        run_id = record.run_id
        match event := record.event:
            case RunForked():
                yield Quote(run_id=run_id, how="fork", source=event.source)
            case RunStarted():
                if event.follows:
                    yield Quote(run_id=run_id, how="session", source=event.follows)
                if event.lineage:
                    yield Quote(run_id=event.lineage.parent, how="parent", source=run_id)
                    yield Quote(run_id=run_id, how="child", source=event.lineage.parent)


def _by_memory(store: Store, run_ids: Collection[str]) -> Iterator[Quote]:
    sources = _sources_of_entries(store, run_ids)
    for (run_id,) in store.query("SELECT run_id FROM memory_runs ORDER BY run_id"):
        for record in _readable(store, run_stream(run_id)):
            for entry_id in _recalled_in(record):
                for source, since in sources.get(entry_id, ()):
                    if since <= record.at.timestamp():
                        yield Quote(run_id=run_id, how="memory", source=source)


def _sources_of_entries(
    store: Store, run_ids: Collection[str]
) -> dict[str, list[tuple[str, float]]]:
    """Map each id that an entry may have had to the runs that added to it, and when they did."""
    # Memory may have dropped these runs' entries since they were recalled.
    sources = {
        mention_id(record, nth): [(run_id, 0.0)]
        for run_id in run_ids
        for record in _readable(store, run_stream(run_id))
        for nth in range(
            MENTIONS_PER_EVENT if isinstance(record.event, (RunStarted, RunEnded)) else 1
        )
    }
    memory.catch_up(store)
    for (body,) in store.query("SELECT body FROM memory_entries"):
        mentions = MemoryEntry.model_validate_json(body).mentions
        added = [(mention.run_id, mention.at) for mention in mentions]
        sources |= {mention.id: added for mention in mentions}
    return sources


def _recalled_in(record: Record) -> tuple[str, ...]:
    match event := record.event:
        case MemoryRecalled():
            return event.entries
        case ToolReturned(failure=None) if FACTS_KEY in event.facts:
            return MemoryFacts.model_validate(event.facts[FACTS_KEY]).used
    return ()

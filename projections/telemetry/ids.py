"""Where a run stands in a trace. Every id derives from the log, so all processes agree on it."""

import re
from dataclasses import dataclass
from hashlib import blake2b

from steadrun.events.base import Record
from steadrun.events.run import RunStarted, run_stream
from steadrun.events.store import Store

_TRACEPARENT = re.compile(r"00-(?!0{32})([0-9a-f]{32})-(?!0{16})([0-9a-f]{16})-([0-9a-f]{2})")


@dataclass(frozen=True)
class Trace:
    id: int
    caller: int | None = None
    """The span outside steadrun in which the root run began."""
    sampled: bool = True


def parse_traceparent(text: str | None) -> Trace | None:
    if not (found := _TRACEPARENT.fullmatch(text or "")):
        return None
    return Trace(int(found[1], 16), int(found[2], 16), bool(int(found[3], 16) & 1))


def span_id(opening: Record) -> int:
    return _digest(opening, 8)


def place_of(store: Store, first: Record) -> tuple[Trace, int | None]:
    """Return a run's trace, and the span above its own."""
    lineage = first.event.lineage if isinstance(first.event, RunStarted) else None
    if lineage:
        # A child may have been imported without them.
        root = store.read(run_stream(lineage.root), limit=1)
        parent = store.read(run_stream(lineage.parent), limit=1)
        if root and parent:
            return _trace_of(root[0]), span_id(parent[0])
    trace = _trace_of(first)
    return trace, trace.caller


def _trace_of(root: Record) -> Trace:
    # A fork's start is a copy, and its caller was another run's.
    given = root.event.traceparent if isinstance(root.event, RunStarted) else None
    return parse_traceparent(None if root.inherited else given) or Trace(_digest(root, 16))


def _digest(record: Record, size: int) -> int:
    name = f"{record.stream} {record.seq} {record.id}".encode()
    return int.from_bytes(blake2b(name, digest_size=size).digest())

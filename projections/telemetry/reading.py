"""From stretches of the log to spans and measures."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field

from steadrun.errors import Unreadable
from steadrun.events.base import Record
from steadrun.events.erasure import RunErased
from steadrun.events.run import RunClaimed, run_stream
from steadrun.events.store import Store
from steadrun.events.tree import child_id
from steadrun.projections.runs import is_erased, load_run
from steadrun.projections.telemetry.ids import place_of
from steadrun.projections.telemetry.measures import RUN_QUEUE, TAKEOVERS, Measure, measures_of
from steadrun.projections.telemetry.spans import Attributes, RunSpans, Span
from steadrun.tenancy import scoped

RUNS_KEPT = 1000

log = logging.getLogger(__name__)


@dataclass
class Batch:
    spans: list[Span] = field(default_factory=list)
    measures: list[Measure] = field(default_factory=list)


class _Run:
    def __init__(self, store: Store, first: Record, content: bool) -> None:
        self.spans = RunSpans(first, *place_of(store, first), content, store.tenant)
        self._ready_since = first.at

    def add(self, record: Record, batch: Batch) -> None:
        before = self.spans.state
        for span in self.spans.add(record):
            batch.spans.append(span)
            batch.measures += measures_of(span)
        if isinstance(record.event, RunClaimed) and not record.inherited:
            labels: Attributes = {"gen_ai.agent.name": before.profile.name}
            if before.ownership.owner:
                batch.measures.append(Measure(TAKEOVERS, 1, labels))
            else:
                waited = max(0, (record.at - self._ready_since).total_seconds())
                batch.measures.append(Measure(RUN_QUEUE, waited, labels))
        self._ready_since = record.at


class Reader:
    """Remembers the runs in progress, so that a long one is not folded again for each stretch."""

    def __init__(self, store: Store, content: bool) -> None:
        self._store, self._content = store, content
        self._runs: dict[str, _Run] = {}

    def stretch(self, start: int, end: int) -> Batch:
        seqs: dict[str, list[int]] = {}
        for change in self._store.changes(start, end):
            if change.stream.startswith(run_stream("")):
                seqs.setdefault(scoped(change.tenant, change.stream), []).append(change.seq)
        batch = Batch()
        for key, numbers in seqs.items():
            try:
                self._read(key, numbers[0], numbers[-1], batch)
            except Unreadable as problem:
                log.warning("a run is left out of the telemetry: %s", problem)
        return batch

    def tree(self, run_id: str) -> Iterator[Span]:
        """Yield all that a run and its children have finished."""
        state, batch = load_run(self._store, run_id), Batch()
        self._read(self._store.scoped(state.stream), 1, state.seq, batch)
        yield from batch.spans
        for child in state.children.values():
            is_own = child.run_id == child_id(run_id, child.started.number)
            if is_own and not is_erased(self._store, child.run_id):
                yield from self.tree(child.run_id)

    def _read(self, key: str, since: int, until: int, batch: Batch) -> None:
        run, (store, stream) = self._runs.pop(key, None), self._store.locate(key)
        (first,) = store.read(stream, limit=1)
        if isinstance(first.event, RunErased):
            return
        if run is None or run.spans.state.seq >= since:
            run = _Run(store, first, self._content)
        seq = run.spans.state.seq
        for record in store.read(stream, seq, until - seq) if until > seq else ():
            run.add(record, batch if record.seq >= since else Batch())
        if not run.spans.state.at_rest:
            self._runs[key] = run
            if len(self._runs) > RUNS_KEPT:
                del self._runs[next(iter(self._runs))]

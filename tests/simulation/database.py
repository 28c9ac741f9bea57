"""A database in memory under the real `Store`. Each request takes time, and may fail."""

from collections import defaultdict
from contextlib import nullcontext, suppress
from types import SimpleNamespace

from eventsourcing.persistence import IntegrityError, Notification

from simulation.scheduler import current, sleep
from steadrun.errors import StoreBusy, StoreError
from steadrun.events.codec import decode
from steadrun.events.store import PATIENCE_SECONDS, Conflict, Store, StoreAddress


class Database:
    """The `eventsourcing` recorder's part. Outside a simulated process it answers at once."""

    def __init__(self, world):
        self._world = world
        self._streams, self._sequence, self._holders = defaultdict(list), [], {}

    def insert_events(self, rows):
        faults, writer = self._world.faults, current()
        self._travel()
        faults.strike("before a commit")
        if faults.happens("commit lands late"):
            delay = self._world.random.uniform(0, 0.1)
            self._world.scheduler.later(delay, self._land, rows, writer)
            faults.strike("during a commit", eagerness=8)
            raise StoreBusy("the connection broke")
        self._commit(rows, writer)
        faults.strike("after a commit")
        sleep(self._world.scheduler.latency())
        if faults.happens("commit's reply lost"):
            raise StoreBusy("the connection broke")
        if faults.happens("commit's reply lost for good", eagerness=0.2):
            raise StoreError("the connection broke for good")

    def select_events(self, stream, gt=None, limit=None, desc=False):
        self._travel()
        rows = self._streams.get(stream, [])[gt or 0 :]
        if current():
            self._world.faults.strike("after a read", eagerness=0.3)
            sleep(self._world.scheduler.latency())
        return (rows[::-1] if desc else rows)[:limit]

    def max_notification_id(self):
        self._travel(eagerness=0.05)
        return len(self._sequence)

    def select_notifications(self, start, limit, stop, topics):
        self._travel(eagerness=0.1)
        found = self._sequence[start - 1 : stop]
        return [row for row in found if not topics or row.topic in topics][:limit]

    def lease(self):
        self._travel()
        holder = self._holders[current().name] = current()
        return SimpleNamespace(owner=holder.name, release=lambda: self._holders.pop(holder.name))

    def is_alive(self, owner):
        self._travel(eagerness=0.1)
        return owner in self._holders and self._world.faults.seems_alive(self._holders[owner])

    def _travel(self, eagerness=0.3):
        if current():
            sleep(self._world.scheduler.latency())
            self._world.faults.disturb_store(eagerness)

    def _land(self, rows, writer):
        with suppress(IntegrityError):
            self._commit(rows, writer)
            if writer.role == "client":
                # It may have died or given up, and the resume that followed came too soon.
                self._world.people.resume_all()

    def _commit(self, rows, writer):
        places = {(row.originator_id, row.originator_version) for row in rows}
        if len(places) < len(rows) or any(seq <= len(self._streams[s]) for s, seq in places):
            raise IntegrityError
        for row in rows:
            self._streams[row.originator_id].append(row)
            place = row.originator_id, row.originator_version
            self._sequence.append(
                Notification(*place, row.topic, row.state, id=len(self._sequence) + 1)
            )
        self._world.committed([decode(row) for row in rows], writer)


class SimulatedStore(Store):
    shared = True

    def __init__(self, world, name):
        super().__init__(StoreAddress(name), Database(world))
        self._witness = world.witness
        # SQLite's reads fail at once, and PostgreSQL's wait.
        self._read_patience = world.random.choice([0, PATIENCE_SECONDS])

    def append(self, records, *patience, **options):
        try:
            super().append(records, *patience, **options)
        except Conflict:
            self._witness.refused(records)
            raise
        self._witness.acknowledged(records)

    def lease(self):
        return self._patiently(self._recorder.lease)

    def is_alive(self, owner):
        return self._patiently(lambda: self._recorder.is_alive(owner))

    def query(self, *_):
        raise StoreError("the simulated store has no projections")

    project = query

    def require_sound(self):
        pass

    require_writable = close = require_sound

    def _explaining_errors(self):
        return nullcontext()

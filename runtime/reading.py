"""Opening the store, and all that is read from it with no Ray, model or key."""

import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from steadrun.errors import StoreError
from steadrun.events.base import Record
from steadrun.events.profile import Profile
from steadrun.events.run import RunEnded, RunForked, RunStarted, run_stream
from steadrun.events.store import Store, StoreAddress
from steadrun.events.stores import open_store
from steadrun.events.watcher import POLL_SECONDS
from steadrun.kernel.verify import Divergence, first_divergence
from steadrun.projections.result import Result, result_of
from steadrun.projections.runs import history_before, read_run
from steadrun.projections.state import fold
from steadrun.settings import Settings


class Replay(Result):
    diverged: Divergence | None = None
    """The first event at which today's decision differs from the record."""


def store_of(settings: Settings) -> Store:
    """Open the store, and create it if there is none."""
    home = settings.home.expanduser()
    if settings.store is None and not home.exists():
        try:
            # Logs hold prompts and results: keep them from other users, and out of git.
            home.mkdir(mode=0o700, parents=True, exist_ok=True)
            (home / ".gitignore").write_text("*\n")
        except OSError as error:
            raise StoreError(f"cannot create the data directory {home}: {error.strerror}") from None
    return open_store(StoreAddress(settings.store_location, settings.secrets))


def store_exists(settings: Settings) -> bool:
    return "://" in settings.store_location or Path(settings.store_location).exists()


def follow(store: Store, run_id: str, records: list[Record]) -> Iterator[Record]:
    """Yield the records, then each new one until the run has ended."""
    seq = 0
    while True:
        yield from records
        if any(isinstance(record.event, RunEnded) for record in records):
            return
        seq += len(records)
        time.sleep(POLL_SECONDS)
        records = store.read(run_stream(run_id), seq)


def replay(store: Store, run_id: str, profile: Profile | None) -> Replay:
    """With a profile, check it in place of the one that the run last recorded."""
    records = read_run(store, run_id)
    history = history_before(store, records[0])
    result = result_of(fold(records, history))
    if profile is not None:
        last = next(r for r in reversed(records) if isinstance(r.event, (RunStarted, RunForked)))
        event = last.event.model_copy(update={"profile": store.scrub(profile)})
        records[last.seq - 1] = replace(last, event=event)
    return Replay(**dict(result), diverged=first_divergence(records, history))

"""Moving runs between stores, as JSON lines."""

import os
import re
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from itertools import takewhile

from steadrun.errors import Refused, SetupError, StoreError, UnknownRun, explain
from steadrun.events import codec
from steadrun.events.base import Record, Value
from steadrun.events.run import RunClaimed, RunReleased, RunStarted, run_stream
from steadrun.events.session import SessionContinued, session_stream
from steadrun.events.store import Conflict, Store
from steadrun.inputs import bulk_file
from steadrun.projections.runs import is_erased, is_owned, load_run, read_run
from steadrun.projections.state import RunState, begin, evolve, fold

Lines = Mapping[tuple[str, int], int]
"""The line on which each stream's each `seq` stands."""


class Imported(Value):
    runs: list[str]
    """All that the file holds."""
    events: int
    """Those that the store did not have."""


def export_run(store: Store, run_id: str) -> list[str]:
    """Return the lines of a run, after those of its children and its session's earlier runs."""
    session = load_run(store, run_id).setup.started.session
    # Parents are read first, so a live tree's children are never behind what is said of them.
    runs, unread = {}, [run_id]
    while unread:
        if (other := unread.pop()) not in runs:
            runs[other] = read_run(store, other)
            unread += _needed_by(fold(runs[other]))
    streams = [
        _turns_of(store, session, runs) if session else [],
        *sorted((runs[other] for other in runs if other != run_id), key=lambda some: some[0].at),
        runs[run_id],
    ]
    return [codec.to_line(record) for records in streams for record in records]


def import_file(store: Store, path: str | os.PathLike[str]) -> Imported:
    with bulk_file(path) as lines:
        return import_lines(store, lines)


def import_lines(store: Store, lines: Iterable[bytes]) -> Imported:
    """Add all the events that the store lacks, or none."""
    store.require_writable()
    streams: defaultdict[str, list[Record]] = defaultdict(list)
    numbers = {}
    for number, record in _parsed(lines):
        if record.seq != (due := len(streams[record.stream]) + 1):
            raise _broken(number, f"{record.stream} needs event {due} here, not {record.seq}")
        streams[record.stream].append(replace(record, event=store.scrub(record.event)))
        numbers[record.stream, record.seq] = number
    if not streams:
        raise SetupError("there is nothing to import: the file holds no events")
    _check(store, streams, numbers)
    added = 0
    while new := [one for some in streams.values() for one in _lacking(store, some, numbers)]:
        with suppress(Conflict):  # Another writer came first: compare again.
            store.append(new)
            added += len(new)
    runs = [some[0].run_id for some in streams.values() if isinstance(some[0].event, RunStarted)]
    return Imported(runs=runs, events=added)


def _turns_of(store: Store, session: str, runs: Container[str]) -> list[Record]:
    def is_exported(turn: Record) -> bool:
        return isinstance(turn.event, SessionContinued) and turn.event.run_id in runs

    try:
        return list(takewhile(is_exported, store.read(session_stream(session))))
    except UnknownRun:  # A server gives out only the streams of runs.
        return []


def _needed_by(state: RunState) -> list[str]:
    children = (child.run_id for child in state.children.values())
    return list(filter(None, [state.setup.started.follows, *children]))


def _broken(number: int, problem: str) -> SetupError:
    return SetupError(f"line {number} cannot be imported: {problem}. Nothing was imported")


def _parsed(lines: Iterable[bytes]) -> Iterator[tuple[int, Record]]:
    for number, line in enumerate(lines, 1):
        try:
            if not (text := line.decode("utf-8-sig").strip()):
                continue
            record = codec.from_line(text)
        except (ValueError, StoreError) as error:
            raise _broken(number, explain(error)) from None
        stream_of = session_stream if isinstance(record.event, SessionContinued) else run_stream
        if record.stream != stream_of(record.run_id):
            raise _broken(number, f"{record.kind} does not belong in {record.stream}")
        if isinstance(claim := record.event, RunClaimed) and not re.fullmatch(
            r"[\w-]{1,64}", claim.owner
        ):
            raise _broken(number, f"{claim.owner!r} is not an owner's name")
        yield number, record


def _check(store: Store, streams: Mapping[str, Sequence[Record]], numbers: Lines) -> None:
    """Refuse what readers would later fail on, since the log can never take it back."""
    needs = {}
    for stream, records in streams.items():
        if isinstance(records[0].event, SessionContinued):
            needs[stream] = [run_stream(record.data["run_id"]) for record in records]
        else:
            needs[stream] = list(map(run_stream, _needed_by(_folded(records, numbers))))
        for other in needs[stream]:
            if other not in streams and not (other.isprintable() and store.last(other)):
                problem = f"{stream} needs {other!r}, which neither the file nor the store holds"
                raise _broken(numbers[stream, 1], problem)
    try:
        TopologicalSorter(needs).prepare()
    except CycleError as error:
        stream = error.args[1][0]
        raise _broken(numbers[stream, 1], f"{stream} comes after itself") from None


def _folded(records: Sequence[Record], numbers: Lines) -> RunState:
    record = records[0]
    try:
        state = begin(record)
        for record in records[1:]:
            state = evolve(state, record)
    except Exception:  # Folds trust their log, so one out of order can fail in any way.
        problem = f"{record.kind} cannot be event {record.seq} of {record.stream}"
        raise _broken(numbers[record.stream, record.seq], problem) from None
    return state


def _lacking(store: Store, records: Sequence[Record], numbers: Lines) -> list[Record]:
    stream, run_id = records[0].stream, records[0].run_id
    held = store.read(stream)
    for ours, theirs in zip(held, records, strict=False):
        if ours != theirs:
            erased = stream == run_stream(run_id) and is_erased(store, run_id)
            raise Refused(
                f"line {numbers[stream, ours.seq]} clashes with event {ours.seq} of {stream} in "
                f"the store{', which was erased' * erased}. Nothing was imported"
            )
    new = list(records[len(held) :])
    if new and isinstance(records[0].event, RunStarted):
        if held and is_owned(store, fold(held)):
            raise Refused(f"run {run_id} is live in this store. Nothing was imported")
        if is_owned(store, fold(records)):
            # Its owner lives here, but knows nothing of this copy and would never carry it on.
            new.append(Record.new(stream, len(records) + 1, RunReleased()))
    return new

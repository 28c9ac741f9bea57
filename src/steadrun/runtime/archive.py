"""Moving runs between stores, as JSON lines."""

import math
import os
import re
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from graphlib import CycleError, TopologicalSorter
from heapq import heappop, heappush
from itertools import count, takewhile

from steadrun.errors import Refused, SetupError, StoreError, explain
from steadrun.events import codec
from steadrun.events.base import Record, Value
from steadrun.events.erasure import blanked
from steadrun.events.kinds import FAMILIES
from steadrun.events.run import RunClaimed, RunReleased, RunStarted, run_stream
from steadrun.events.session import SessionContinued, session_stream
from steadrun.events.store import Conflict, Store
from steadrun.inputs import bulk_file
from steadrun.projections import index
from steadrun.projections.filters import Filter
from steadrun.projections.runs import is_erased, is_owned, load_run, read_run
from steadrun.projections.state import RunState, begin, evolve, fold
from steadrun.runtime.searching import Subject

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


def export_subject(store: Store, subject: Subject) -> Iterator[str]:
    """Yield the lines of its runs and of what they need, in the order of their times.

    Memory is folded in the log's order, which an import so keeps.
    """
    run_ids = index.run_ids(store, Filter(session=subject.session, sender=subject.sender))
    others = index.other_streams(store) if subject.is_tenant else []
    if subject.session is not None:
        others = [session_stream(subject.session)]
    listed, ahead = set(run_ids), list[tuple[datetime, int, int, list[Record]]]()
    numbers = count()

    def open_(records: list[Record]) -> None:
        if records:
            heappush(ahead, (records[0].at, next(numbers), 0, records))

    def until(moment: datetime | None) -> Iterator[str]:
        while ahead and (moment is None or ahead[0][0] < moment):
            _, number, place, records = heappop(ahead)
            yield codec.to_line(records[place])
            if place + 1 < len(records):
                heappush(ahead, (records[place + 1].at, number, place + 1, records))

    for stream in others:
        open_(store.read(stream))
    for run_id in run_ids:
        records = read_run(store, run_id)
        yield from until(records[0].at)
        open_(records)
        needed = _needed_by(fold(records))
        while needed:
            if (other := needed.pop()) not in listed:
                listed.add(other)
                # Another's turn in a shared session is not the subject's to take away.
                blanks = blanked(read_run(store, other), unlisted=True)
                open_(blanks)
                needed += _needed_by(fold(blanks))
    yield from until(None)


def import_file(store: Store, path: str | os.PathLike[str], everything: bool = False) -> Imported:
    with bulk_file(path) as lines:
        return import_lines(store, lines, everything)


def import_lines(store: Store, lines: Iterable[bytes], everything: bool = False) -> Imported:
    """Add all the events that the store lacks, or none.

    Only with `everything` may they be more than runs and sessions: tools and grants give power.
    """
    store.require_writable()
    streams: defaultdict[str, list[Record]] = defaultdict(list)
    numbers = {}
    for number, record in _parsed(lines, everything):
        if record.seq != (due := len(streams[record.stream]) + 1):
            raise _broken(number, f"{record.stream} needs event {due} here, not {record.seq}")
        streams[record.stream].append(replace(record, event=store.scrub(record.event)))
        numbers[record.stream, record.seq] = number
    if not streams:
        raise SetupError("there is nothing to import: the file holds no events")
    _check(store, streams, numbers)
    added = 0
    while new := [one for some in streams.values() for one in _lacking(store, some, numbers)]:
        new.sort(key=lambda record: numbers.get((record.stream, record.seq), math.inf))
        with suppress(Conflict):  # Another writer came first: compare again.
            store.append(new)
            added += len(new)
    runs = [some[0].run_id for some in streams.values() if isinstance(some[0].event, RunStarted)]
    return Imported(runs=runs, events=added)


def _turns_of(store: Store, session: str, runs: Container[str]) -> list[Record]:
    def is_exported(turn: Record) -> bool:
        return not isinstance(turn.event, SessionContinued) or turn.event.run_id in runs

    turns = list(takewhile(is_exported, store.read(session_stream(session))))
    while turns and not isinstance(turns[-1].event, SessionContinued):
        turns.pop()
    return turns


def _needed_by(state: RunState) -> list[str]:
    children = (child.run_id for child in state.children.values())
    return list(filter(None, [state.setup.started.follows, *children]))


def _broken(number: int, problem: str) -> SetupError:
    return SetupError(f"line {number} cannot be imported: {problem}. Nothing was imported")


def _parsed(lines: Iterable[bytes], everything: bool) -> Iterator[tuple[int, Record]]:
    for number, line in enumerate(lines, 1):
        try:
            if not (text := line.decode("utf-8-sig").strip()):
                continue
            record = codec.from_line(text)
        except (ValueError, StoreError) as error:
            raise _broken(number, explain(error)) from None
        family = record.stream.partition(":")[0]
        if not isinstance(record.event, FAMILIES.get(family, ())):
            raise _broken(number, f"{record.kind} does not belong in {record.stream}")
        if family not in ("run", "session") and not everything:
            problem = f"{record.stream} is no run's: to take a whole tenant, say everything (--all)"
            raise _broken(number, problem)
        if isinstance(claim := record.event, RunClaimed) and not re.fullmatch(
            r"[\w-]{1,64}", claim.owner
        ):
            raise _broken(number, f"{claim.owner!r} is not an owner's name")
        yield number, record


def _check(store: Store, streams: Mapping[str, Sequence[Record]], numbers: Lines) -> None:
    """Refuse what readers would later fail on, since the log can never take it back."""
    needs = {}
    for stream, records in streams.items():
        if stream.startswith(session_stream("")):
            turns = (it.event for it in records if isinstance(it.event, SessionContinued))
            needs[stream] = [run_stream(turn.run_id) for turn in turns]
        elif stream.startswith(run_stream("")):
            needs[stream] = list(map(run_stream, _needed_by(_folded(records, numbers))))
        for other in needs.get(stream, ()):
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

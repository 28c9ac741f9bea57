"""Changing schedules, and starting the run of one that is due."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any, Literal, Self, cast

from pydantic import Field, ValidationError

from steadrun.durations import seconds_in
from steadrun.errors import Refused, SetupError, UnknownRun, Unreadable, explain
from steadrun.events import schedules as events
from steadrun.events.base import Event, Record, Value
from steadrun.events.erasure import ERASED
from steadrun.events.run import RunStarted, run_stream
from steadrun.events.store import Conflict, Store
from steadrun.inputs import require_within
from steadrun.projections.result import result_of
from steadrun.projections.runs import load_run
from steadrun.projections.schedules import Schedule, schedule_of, standing_of
from steadrun.runtime import starting
from steadrun.runtime.opening import opening_records
from steadrun.scheduler import times

Change = Literal["pause", "resume", "remove"]

MAX_NAME_CHARACTERS = 150
SHORTEST_SECONDS = 1
ON_TIME = timedelta(minutes=1)
"""A time that is taken up later than this was missed."""


class Timing(Value):
    cron: str | None = Field(default=None, max_length=200)
    every: float | str | None = Field(default=None, description="A duration, such as 10m.")
    timezone: str = Field(default="UTC", max_length=100)
    overlap: Literal["skip", "allow"] = "skip"
    missed: Literal["latest", "skip"] = "latest"

    @classmethod
    def of(cls, every: object, **fields: object) -> Self:
        try:
            seconds = None if every is None else seconds_in(every, "every")
            return cls.model_validate({**fields, "every": seconds})
        except ValidationError as error:
            raise SetupError(f"the schedule: {explain(error)}") from None


def set_schedule(
    store: Store, name: str, agent: str, prompt: str, timing: Timing, options: dict[str, Any]
) -> Schedule:
    """Setting it again as it is changes nothing, so a program may do so at each start."""
    require_within(MAX_NAME_CHARACTERS, len(str(name)), "a schedule's name", "characters")
    starting.check_name("a schedule's name", name)
    every = None if timing.every is None else seconds_in(timing.every, "every")
    if (timing.cron is None) == (every is None):
        raise SetupError("a schedule needs exactly one of cron and every")
    if every is not None and every < SHORTEST_SECONDS:
        raise SetupError(f"every must be at least {SHORTEST_SECONDS} s")
    fields: dict[str, Any] = timing.model_dump(include=set(Timing.model_fields))
    fields |= {"every": every, "timezone": times.zone_named(timing.timezone), "options": options}
    wanted = store.scrub(
        events.ScheduleSet(agent=agent, prompt=prompt, definition=0, next_at=None, **fields)
    )

    def records() -> list[Record]:
        next_at: datetime | None = times.first_after(wanted, store.now())
        if (standing := standing_of(store, name)) is None:
            listed = store.last(events.CATALOG_STREAM)
            entry = events.ScheduleListed(name=name)
            first = wanted.model_copy(update={"definition": 1, "next_at": next_at})
            return [
                Record.new(events.CATALOG_STREAM, listed.seq + 1 if listed else 1, entry),
                *_after(store, name, None, first),
            ]
        last, latest, earlier = standing
        if not isinstance(latest, events.ScheduleRemoved):
            if wanted == earlier.model_copy(
                update={"definition": 0, "next_at": None, "last_run": None}
            ):
                return []
            if latest.next_at is None or _times_of(wanted) == _times_of(earlier):
                next_at = latest.next_at
        place = {"definition": last.seq + 1, "next_at": next_at, "last_run": latest.last_run}
        return _after(store, name, last, wanted.model_copy(update=place))

    _commit(store, records)
    found = schedule_of(store, name)
    if found is None:
        raise Refused(f"the schedule {name!r} was removed meanwhile")
    return found


def change_schedule(store: Store, name: str, change: Change) -> None:
    """The times that pass while it is paused are not made up."""

    def records() -> list[Record]:
        standing = standing_of(store, name)
        if standing is None or isinstance(standing[1], events.ScheduleRemoved):
            raise UnknownRun(f"there is no schedule {name!r}")
        last, latest, definition = standing
        kept: dict[str, Any] = {"definition": latest.definition, "last_run": latest.last_run}
        if change == "remove":
            return _after(store, name, last, events.ScheduleRemoved(next_at=None, **kept))
        if change == "pause" and latest.next_at:
            return _after(store, name, last, events.SchedulePaused(next_at=None, **kept))
        if change == "resume" and not latest.next_at:
            next_at = times.first_after(definition, store.now())
            return _after(store, name, last, events.ScheduleResumed(next_at=next_at, **kept))
        return []

    _commit(store, records)


def blanked_definitions(
    store: Store, is_to_go: Callable[[events.ScheduleSet, datetime], bool]
) -> Iterator[Record]:
    """For erasing: without their words, those that were replaced or removed, and are to go.

    `is_to_go` is given each, with the time at which it was.
    """
    blank = {"prompt": f"[{ERASED}]", "options": {}}
    for listed in store.read(events.CATALOG_STREAM):
        assert isinstance(listed.event, events.ScheduleListed)
        # From each definition back to the one before it, past however many firings.
        stream, ended = events.schedule_stream(listed.event.name), None
        latest = store.last(stream)
        while latest and isinstance(latest.event, events.ScheduleEvent):
            ended = latest.at if isinstance(latest.event, events.ScheduleRemoved) else ended
            (record,) = store.read(stream, latest.event.definition - 1, 1)
            definition = record.event
            assert isinstance(definition, events.ScheduleSet)
            if ended and definition.prompt != blank["prompt"] and is_to_go(definition, ended):
                yield replace(record, event=definition.model_copy(update=blank))
            ended = record.at
            latest = store.read(stream, record.seq - 2, 1)[0] if record.seq > 1 else None


def fire(store: Store, name: str, first_event: Callable[[events.ScheduleSet], RunStarted]) -> None:
    """Account for each time that has come: by one run, or by a skip with its reason."""

    def records() -> list[Record]:
        standing, now = standing_of(store, name), store.now()
        if standing is None or (first := standing[1].next_at) is None or first > now:
            return []
        last, latest, definition = standing
        due, earlier = times.due_by(definition, first, now)
        next_at, run_id = times.first_after(definition, due), _run_id(name, due)
        kept: dict[str, Any] = {"definition": latest.definition, "next_at": next_at}
        said: list[Event] = []

        def skip(at: datetime, reason: Any, detail: str, count: int = 1) -> None:
            why = {"reason": reason, "detail": store.scrub.text(detail), "times": count}
            said.append(events.ScheduleSkipped(due=at, last_run=latest.last_run, **why, **kept))

        opening: list[Record] = []
        is_late = definition.missed == "skip" and now - due > ON_TIME
        if earlier or is_late:
            skip(first, "missed", "no worker took it in time.", earlier + is_late)
        if is_late:
            pass
        elif definition.overlap == "skip" and (
            why := next(_overlaps(store, latest.last_run), None)
        ):
            skip(due, "overlap", why)
        elif store.last(run_stream(run_id)):
            skip(due, "refused", f"a run {run_id} exists.")
        else:
            try:
                busy = cast(starting.Busy | None, definition.options.get("busy"))
                opening = opening_records(store, run_id, first_event(definition), busy)
                said.append(events.ScheduleFired(due=due, last_run=run_id, **kept))
            except Refused as refusal:
                skip(due, "refused", str(refusal))
        return [*opening, *_after(store, name, last, *said)]

    _commit(store, records)


def _run_id(name: str, due: datetime) -> str:
    return f"{name}@{due.astimezone(UTC):%Y%m%dT%H%M%SZ}"


def _overlaps(store: Store, run_id: str | None) -> Iterator[str]:
    with suppress(UnknownRun, Unreadable):
        if run_id and not (state := load_run(store, run_id)).ending:
            result = result_of(store, state)
            kinds = ", ".join(dict.fromkeys(item.kind for item in result.pending))
            yield f"run {run_id} is still {result.status}{f' ({kinds})' if kinds else ''}."


def _times_of(definition: events.ScheduleSet) -> tuple[object, ...]:
    return definition.cron, definition.every, definition.timezone


def _after(store: Store, name: str, last: Record | None, *said: Event) -> list[Record]:
    stream, (seq, previous) = (
        events.schedule_stream(name),
        (last.seq, last.id) if last else (0, None),
    )
    return [Record.new(stream, seq + n, e, previous, store.now()) for n, e in enumerate(said, 1)]


def _commit(store: Store, records: Callable[[], list[Record]]) -> None:
    while drafted := records():
        with suppress(Conflict):
            store.append(drafted)
            return

"""Recording a run's start, with its place in its session and its word to the turn ahead.

A message to a busy session always becomes a queued run, so that nothing can lose it. Steering also
sends it to the running turn. If that reads it, the queued run only takes over its ending.
"""

from collections.abc import Iterator

from steadrun.actors.draft import Draft
from steadrun.errors import Refused
from steadrun.events.base import Record
from steadrun.events.conversation import MessageReceived
from steadrun.events.run import RunStarted, run_stream
from steadrun.events.session import SessionContinued
from steadrun.events.store import Conflict, Store
from steadrun.kernel.signals import Cancel
from steadrun.projections.runs import history_before
from steadrun.projections.sessions import head_of, recent_turns, speaker_after
from steadrun.projections.state import RunState, begin
from steadrun.runtime.starting import Busy

MAX_QUEUED = 100
_SAME_CALLER = ("sender", "namespace", "variables_given", "model", "skill")


def open_run(store: Store, run_id: str, started: RunStarted, busy: Busy | None) -> RunState | None:
    """Return None if another writer took the id, or moved the session on."""
    if not (records := opening_records(store, run_id, started, busy)):
        return None
    history = history_before(store, records[0], keep=not getattr(records[0].event, "queued", 0))
    try:
        store.append(records)
    except Conflict:
        return None
    return begin(records[0], history)


def opening_records(
    store: Store, run_id: str, started: RunStarted, busy: Busy | None
) -> list[Record]:
    """Return the run's first record and those that go with it, or none if it has been started."""
    others: list[Record] = []
    if started.session is not None:
        head = head_of(store, started.session)
        recent = recent_turns(store, head.run_id)
        if any(turn.run_id == run_id for turn in recent):
            return []
        place: dict[str, object] = {"follows": head.run_id, "preface": head.added}
        others = head.followed_by(store, SessionContinued(run_id=run_id))
        if ahead := [turn for turn in recent if not turn.ending]:
            _require_room(started.session, ahead, busy)
            # What was added meanwhile comes before it, so it cannot go ahead to an earlier turn.
            busy = "queue" if busy == "steer" and head.added else busy
            told = list(_word_to(store, run_id, started, recent, busy))
            others += told
            place |= {
                "queued": True,
                "steers": told[0].run_id if busy == "steer" and told else None,
            }
        else:
            place["speaker"] = speaker_after(recent, started)
        started = started.model_copy(update=place)
    return [Record.new(run_stream(run_id), 1, store.scrub(started), at=store.now()), *others]


def _require_room(session: str, ahead: list[RunState], busy: Busy | None) -> None:
    if busy in (None, "refuse"):
        raise Refused(
            f"session {session!r} has an unfinished run, {ahead[-1].run_id}: resume or cancel it "
            "first, or say that the message is to queue, steer or interrupt (busy)"
        )
    if len(ahead) > MAX_QUEUED:
        raise Refused(f"session {session!r} has its limit of {MAX_QUEUED} queued messages")


def _word_to(
    store: Store, run_id: str, started: RunStarted, recent: list[RunState], busy: Busy | None
) -> Iterator[Record]:
    """The append then fails unless that turn is still as it was seen."""
    running = [turn for turn in recent if not turn.ending][-1]
    if busy == "interrupt" and not _was_read(running, recent):
        cancel = Cancel(by=started.sender, note=f"Interrupted by run {run_id}.")
        if event := cancel.event_for(running):
            draft = Draft(store, running)
            draft.add(event)
            yield from draft.records
    elif busy == "steer" and (reader := _reader_of(started, recent)):
        draft = Draft(store, reader)
        draft.add(
            MessageReceived(turn=run_id, text=started.prompt, attachments=started.attachments)
        )
        yield from draft.records


def _was_read(turn: RunState, recent: list[RunState]) -> bool:
    return any(turn.run_id in other.hearing.read for other in recent)


def _reader_of(started: RunStarted, recent: list[RunState]) -> RunState | None:
    """Messages keep their order, so this is the last turn in line, or the one that it steers."""
    by_id = {turn.run_id: turn for turn in recent}
    last = next(turn for turn in recent if not turn.ending)
    steered = by_id.get(last.setup.started.steers or "")
    reader = steered if steered and not steered.ending else last
    # Another's words must not be acted on with this one's rights, variables or memory.
    theirs = reader.setup.started
    is_alike = all(getattr(theirs, name) == getattr(started, name) for name in _SAME_CALLER)
    is_plain = reader.entry == started.profile.name and not reader.workflow
    is_open = not (reader.is_cancelled or _was_read(reader, recent))
    return reader if is_alike and is_plain and is_open else None

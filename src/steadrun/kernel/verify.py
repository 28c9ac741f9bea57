"""Replay: decide every step again, and compare with the record."""

from collections.abc import Sequence
from typing import Any

from pydantic import Field

from steadrun.events.base import Decision, Event, Record, Value
from steadrun.events.run import CallScreened
from steadrun.events.transcript import Transcript
from steadrun.events.workflows import WorkflowAdvanced
from steadrun.kernel.commands import Advance, ScreenCall, Wait
from steadrun.kernel.decide import decide, require_known_kernel
from steadrun.projections.state import RunState, begin, evolve


class Divergence(Value):
    seq: int
    expected: dict[str, Any]
    """The event in the log."""
    actual: dict[str, Any]
    """What the kernel decides there now."""
    run_id: str | None = Field(default=None, exclude_if=lambda child: child is None)
    """The child in which it happened, if not in the run itself."""


def verify(records: Sequence[Record], history: Transcript) -> tuple[RunState, Divergence | None]:
    """Fold all the records, and find the first decision that would now be another."""
    state, found = begin(records[0], history), None
    require_known_kernel(state)
    for record in records[1:]:
        decided = found is None and isinstance(
            record.event, (Decision, CallScreened, WorkflowAdvanced)
        )
        if decided and (actual := _disagreement(state, record.event)):
            found = Divergence(seq=record.seq, expected=_described(record.event), actual=actual)
        state = evolve(state, record)
    return state, found


def _disagreement(state: RunState, recorded: Event) -> dict[str, Any] | None:
    match decide(state):
        case Wait():
            return {"kind": "wait"}
        case ScreenCall(call=call):
            agrees = isinstance(recorded, CallScreened) and recorded.call == call.id
            return None if agrees else {"kind": CallScreened.kind, "call": call.id}
        case Advance():
            return (
                None if isinstance(recorded, WorkflowAdvanced) else {"kind": WorkflowAdvanced.kind}
            )
        case command:
            return None if command.event == recorded else _described(command.event)


def _described(event: Event) -> dict[str, Any]:
    return {"kind": event.kind, **event.model_dump(mode="json")}

"""Given this history, expect this decision. No store, actor or model takes part."""

from typing import ClassVar, get_args

import pytest

from steadrun import Budget
from steadrun.events import run
from steadrun.events.base import Decision, Outcome, Signal
from steadrun.events.failures import Failure
from steadrun.events.kinds import KINDS, RunEvent
from steadrun.kernel.commands import CallModel, Note, ScreenCall, Wait
from steadrun.kernel.decide import decide
from support.histories import ASKED, CLAIMED, after, replied, started

PAYING = (ASKED, replied("", "pay"), started("c1", "pay"))
SCREENED = (ASKED, replied("", "refund"), run.CallScreened(call="c1"))
ASKING = (*SCREENED, run.ApprovalRequested(call="c1", tool="refund"))
PARKED = (*ASKING, run.RunParked())
DOUBTED = (*PAYING, CLAIMED, run.CallDoubted(call="c1", tool="pay", cause="crash"), run.RunParked())


def ending(state):
    event = decide(state).event
    return event.status, event.reason


@pytest.mark.parametrize(
    ("history", "event"),
    [
        ((ASKED, replied("Hi.")), run.RunEnded(status="success", reason="answered", output="Hi.")),
        ((ASKED, replied("", "pay")), started("c1", "pay")),
        ((ASKED, replied("", "look", "pay"), started("c1", "look")), started("c2", "pay")),
        ((*PAYING, CLAIMED), run.CallDoubted(call="c1", tool="pay", cause="crash")),
        (
            (*PAYING, run.ToolInterrupted(call="c1")),
            run.CallDoubted(call="c1", tool="pay", cause="timeout"),
        ),
        ((ASKED, replied("", "book"), started("c1", "book"), CLAIMED), started("c1", "book", 2)),
        ((ASKED, replied("", "look"), started("c1", "look"), CLAIMED), started("c1", "look", 2)),
        (SCREENED, run.ApprovalRequested(call="c1", tool="refund")),
        (ASKING, run.RunParked()),
        ((*PARKED, run.CallApproved(call="c1"), CLAIMED), started("c1", "refund")),
        (
            (*DOUBTED, run.DoubtResolved(call="c1", verdict="retry"), CLAIMED),
            started("c1", "pay", 2),
        ),
    ],
)
def test_the_next_event(history, event):
    assert decide(after(*history)).event == event


@pytest.mark.parametrize(
    "history",
    [
        (),
        (ASKED, CLAIMED),
        (*PAYING, run.ToolReturned(call="c1", output="paid")),
        (*PARKED, run.CallRejected(call="c1", output="no"), CLAIMED),
        (*DOUBTED, run.ToolReturnedLate(call="c1", attempt=1, output="paid"), CLAIMED),
    ],
)
def test_the_model_is_asked(history):
    assert isinstance(decide(after(*history)), CallModel)


@pytest.mark.parametrize("history", [(ASKED,), PAYING, PARKED, DOUBTED])
def test_it_waits_for_what_is_in_flight_or_for_a_person(history):
    command = decide(after(*history))
    assert isinstance(command, Wait) and not command.stop_work


@pytest.mark.parametrize(
    "history",
    [(ASKED, replied("", "refund")), (*PARKED, run.CallApproved(call="c1", arguments={}), CLAIMED)],
)
def test_arguments_are_screened_before_a_person_sees_them_and_after_an_edit(history):
    assert isinstance(decide(after(*history)), ScreenCall)


def test_a_cancel_stops_the_work_then_closes_each_call_and_then_ends():
    assert decide(after(*PAYING, run.CancelRequested())) == Wait(stop_work=True)
    cancelled = (*PARKED, run.CancelRequested(), CLAIMED)
    closing = decide(after(*cancelled))
    assert isinstance(closing, Note) and closing.event.kind == "call_skipped"
    assert ending(after(*cancelled, closing.event)) == ("aborted", "cancelled")


def test_each_way_to_fail():
    refused = run.ModelFailed(failure=Failure(kind="provider-error", message="no."))
    assert ending(after(ASKED, refused)) == ("error", "model_failure")
    assert ending(after(CLAIMED, CLAIMED, CLAIMED)) == ("error", "crashes")
    assert ending(after(run.DeadlinePassed(), budget=Budget(seconds=1))) == ("timeout", "seconds")
    assert ending(after(ASKED, replied("No.", finish="refusal"))) == ("blocked", "refusal")


def test_every_kind_that_a_run_can_hold_is_in_the_union_that_matches_must_cover():
    of_runs = [kind for kind in KINDS.values() if issubclass(kind, Decision | Outcome | Signal)]
    assert len(of_runs) > 30
    assert [kind for kind in of_runs if not issubclass(kind, get_args(RunEvent))] == []


def test_a_new_signal_must_say_whether_it_wakes():
    with pytest.raises(TypeError, match="whether it wakes"):

        class Rang(Signal):
            kind: ClassVar = "rang"

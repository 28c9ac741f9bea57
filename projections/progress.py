"""Where the ReAct loop stands: what it is waiting for, and whether it is getting anywhere."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from steadrun.events import checks, run, tree
from steadrun.events.base import NO_ENTRIES, Event
from steadrun.events.conversation import HandedOff, MessageRead
from steadrun.events.failures import Failure
from steadrun.events.knowledge import PhaseEntered
from steadrun.features import feature
from steadrun.projections.calls import Call

REMEMBERED_ROUNDS = 24
BROKEN_CALL_RETRIES = 3
SENT_BACK = "gate"
"""The reason of the nudge that sends an answer back."""

_PER_AGENT = ("skill", "recall")
_canonical = json.JSONEncoder(sort_keys=True).encode


class Progress(NamedTuple):
    asking: bool = False
    """A model call is in flight."""
    purpose: run.Purpose = "round"
    """Of the latest request."""
    aside: run.ModelReplied | run.ModelFailed | None = None
    """What came of the latest request, if it was an aside."""
    checking: checks.CheckStarted | None = None
    findings: Mapping[str, tuple[str, checks.Finding]] = NO_ENTRIES
    """For each check, its latest subject and what it found."""
    strategy: str | None = None
    """What an adaptive run chose."""
    steps: Mapping[str, tuple[Call, ...]] = NO_ENTRIES
    """The calls of a plan's finished steps."""
    step: tree.StepStarted | None = None
    reply: run.ModelReplied | None = None
    """The latest reply, until the next request or nudge."""
    failure: Failure | None = None
    """Why the latest model call failed for good."""
    empty_replies: int = 0
    cut_off_replies: int = 0
    """Both count replies in a row."""
    calls: int = 0
    recent_rounds: tuple[object, ...] = ()
    """Each round's calls and results, to compare."""
    tools_used: Mapping[str, int] = NO_ENTRIES
    nudges: frozenset[str] = frozenset()
    pace: Any = None
    """What a steered run's feature folds for itself."""
    closing: str | None = None
    """The reason for which the closing summary was asked."""
    rationed: bool = False
    """The latest request was."""
    needs_room: bool = False
    """Rationing cut the latest reply, so the next request gets all that can be paid for."""
    broken_calls: int = 0
    """Failures in a row that were charged to a cap, so that each retry had to be paid for anew."""
    withheld: run.ModelWithheld | None = None
    """Set until the tenant's allowance is changed or renewed."""
    closed: tuple[Call, ...] = ()
    """The round that has just finished, until the run has gone on from it."""
    is_new_speaker: bool = False
    """The run was handed over, and the agent that took it has yet to be asked."""
    sent_back: int = 0
    """How many answers its gate has."""

    @property
    def is_aside(self) -> bool:
        return self.purpose not in ("round", "summary")

    def discards(self, event: Event) -> bool:
        if not isinstance(event, run.ModelReplied):
            return False
        return event.starved or (self.rationed and event.finish == "length")


def evolve_progress(progress: Progress, event: Event, finished: tuple[Call, ...]) -> Progress:
    if progress.discards(event):
        return progress._replace(asking=False, needs_room=True, broken_calls=0)
    if (progress.pace and not (progress.is_aside and progress.asking)) or isinstance(
        event, PhaseEntered
    ):
        progress = progress._replace(pace=feature("pace")(progress.pace, event, finished))
    if finished:
        return _after_round(progress, finished)
    match event:
        case run.ModelRequested(purpose="memory"):  # The answer is in hand, and stays so.
            return progress._replace(asking=True, purpose="memory", aside=None, rationed=False)
        case run.ModelRequested(purpose="round") if progress.closed or progress.is_new_speaker:
            begun = progress._replace(closed=(), is_new_speaker=False)
            return evolve_progress(begun, event, finished)
        case run.ModelRequested():
            return progress._replace(
                asking=True, purpose=event.purpose, aside=None, reply=None, rationed=event.rationed
            )
        case run.ModelReplied() | run.ModelFailed() if progress.is_aside:
            return progress._replace(asking=False, aside=event)
        case run.ModelReplied():
            return progress._replace(
                asking=False,
                reply=event,
                needs_room=False,
                broken_calls=0,
                empty_replies=progress.empty_replies + 1 if event.message.is_empty else 0,
                cut_off_replies=progress.cut_off_replies + 1 if event.finish == "length" else 0,
                calls=progress.calls + len(event.message.tool_calls),
            )
        case run.ModelFailed(billed=True) if (
            event.failure.retryable and progress.broken_calls < BROKEN_CALL_RETRIES
        ):
            return progress._replace(asking=False, broken_calls=progress.broken_calls + 1)
        case run.ModelFailed():
            return progress._replace(asking=False, failure=event.failure)
        case run.ModelWithheld():
            return progress._replace(asking=False, withheld=event)
        case run.AllowanceChanged():
            return progress._replace(withheld=None)
        case run.Nudged():
            closing = event.reason if event.stop else None
            nudges = progress.nudges | {event.reason}
            sent_back = progress.sent_back + (event.reason == SENT_BACK)
            return progress._replace(
                reply=None, nudges=nudges, closing=closing, closed=(), sent_back=sent_back
            )
        case MessageRead():
            return progress._replace(reply=None, closed=(), recent_rounds=(), empty_replies=0)
        case HandedOff():
            kept = {name: it for name, it in progress.findings.items() if name not in _PER_AGENT}
            return progress._replace(
                reply=None, aside=None, closed=(), is_new_speaker=True, findings=kept
            )
        case run.TimeReached() if progress.failure and progress.failure.retryable:
            return progress._replace(failure=None, broken_calls=0)
        case run.ContextCompressed():
            return progress._replace(failure=None)
        case checks.CheckStarted():
            return progress._replace(checking=event)
        case checks.Finding() if started := progress.checking:
            findings = {**progress.findings, started.check: (started.subject, event)}
            return progress._replace(checking=None, findings=findings)
        case tree.StrategyChosen():
            return progress._replace(strategy=event.strategy)
        case tree.StepStarted():
            return progress._replace(step=event, calls=progress.calls + len(event.calls))
        case run.RunClaimed() | run.RunReleased():
            return progress._replace(asking=False, checking=None)
        case run.RunForked():
            return progress._replace(
                asking=False, checking=None, failure=None, broken_calls=0, withheld=None
            )
    return progress


def _after_round(progress: Progress, calls: tuple[Call, ...]) -> Progress:
    if progress.step:
        progress = progress._replace(step=None, steps={**progress.steps, progress.step.step: calls})
    shown = sorted(
        (call.tool, _canonical(call.arguments), call.result.text if call.result else "")
        for call in calls
    )
    rounds = (*progress.recent_rounds, shown)
    used = dict(progress.tools_used)
    for call in calls:
        if call.attempt:
            used[call.tool] = used.get(call.tool, 0) + 1
    return progress._replace(
        recent_rounds=rounds[-REMEMBERED_ROUNDS:], tools_used=used, closed=calls
    )

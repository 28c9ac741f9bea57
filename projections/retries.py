"""What a retry takes back from each fold, so that the kernel tries again what failed."""

from dataclasses import replace

from steadrun.events import checks, run, tree
from steadrun.events.authored import QuestionAnswered
from steadrun.events.base import Event
from steadrun.events.spending import Cost
from steadrun.events.workflows import SignalPassedOn, SignalReceived
from steadrun.projections.budget import Ledger
from steadrun.projections.calls import Call
from steadrun.projections.children import Children, unfinished
from steadrun.projections.progress import Progress
from steadrun.projections.unsettled import Unsettled

RESHAPE = "invalid_output"
"""The nudge that a run gets once for a misshapen answer, and once more after a retry."""
_ENDED_BY_A_STEP = ("tool_failure", "node_failure", "check_failure")


def outlasts(event: Event, began_the_stop: bool) -> bool:
    """Whether an event from while the run was stopping still holds once it goes on.

    A call that the stop cut short is left without a result, so a write is then in doubt.
    """
    match event:
        case run.ToolReturned():
            return event.failure != "cancelled"
        case run.ToolInterrupted() | run.ToolReturnedLate() | run.RunRestored():
            return True
        case run.CallApproved() | run.CallRejected() | QuestionAnswered():
            return True  # A person was told that it holds.
        case run.ToolStarted() | run.CallDoubted() | run.DoubtResolved():
            return True  # A workflow settles its steps before it ends.
        case tree.ChildStarted() | SignalReceived() | SignalPassedOn():
            return True
    return began_the_stop and isinstance(event, (run.ModelReplied, checks.Finding))


def reopened(children: Children, event: run.RunRetried) -> Children:
    again = {
        key: replace(
            children[key],
            started=children[key].started.model_copy(update={"budget": budget}),
            stopping=False,
            ended=None,
        )
        for key, budget in event.children.items()
    }
    return {**children, **again}


def ledger_without(ledger: Ledger, before: Children, after: Children) -> Ledger:
    """A child reports all that it was ever charged, when it ends again."""
    tokens, usd = ledger.charged.tokens, ledger.charged.usd
    for child in unfinished(after):
        if ended := before[child.started.key].ended:
            tokens, usd = tokens - ended.charged.tokens, usd - ended.charged.usd
    return Ledger(Cost(tokens=tokens, usd=max(0, usd)))


def unsettled_without(unsettled: Unsettled, children: Children) -> Unsettled:
    going_on = tuple(f"{child.started.number}." for child in unfinished(children))
    return {call: tool for call, tool in unsettled.items() if not call.startswith(going_on)}


def forgiven(progress: Progress, ending: run.RunEnded) -> Progress:
    findings = {
        check: (subject, found)
        for check, (subject, found) in progress.findings.items()
        if not getattr(found, "problem", None)
    }
    steps = progress.steps
    if ending.reason in _ENDED_BY_A_STEP and len(findings) == len(progress.findings):
        steps = {
            name: kept
            for name, calls in steps.items()
            if (kept := tuple(call for call in calls if not _failed(call))) or not calls
        }
    return progress._replace(
        asking=False,
        checking=None,
        failure=None,
        empty_replies=0,
        cut_off_replies=0,
        broken_calls=0,
        withheld=None,
        nudges=progress.nudges - {RESHAPE},
        findings=findings,
        steps=steps,
    )


def _failed(call: Call) -> bool:
    return call.result is not None and call.result.is_error and not call.denied

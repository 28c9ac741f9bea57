"""The tool calls of the open round.

    new ─► screened ─► awaiting_approval ─► cleared ─► running ─► done
     └─────────────────────────────────────────────────▲   │
                                  (read, idempotent)   └─ interrupted ─► in_doubt (write)

A refusal, a rejection or a resolved doubt goes straight to `done`; a retry goes to `cleared`.
A call of another agent is `delegated` where others are `running`, and no crash interrupts it.
A question is `awaiting_answer` where others are `awaiting_approval`, and its answer closes it.
A tool that returns subtasks is `suspended`. They join the round as calls, and then it runs again.
"""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from pydantic import JsonValue
from pydantic_core import from_json

from steadrun.events import authored, run, tree
from steadrun.events.base import NO_ENTRIES, Record
from steadrun.events.evaluation import MISSED
from steadrun.events.failures import Failure
from steadrun.events.messages import Attachment, PersonsResult, ToolCall, ToolMessage
from steadrun.events.profile import Effect, Profile, ToolSpec
from steadrun.events.workflows import ChildStep, ToolStep

MAX_ARGUMENT_BYTES = 256_000
RAN = "returned"
"""A fact of a workflow's step: its function returned "text", or other "data"."""

Phase = Literal[
    "new",
    "screened",
    "awaiting_approval",
    "awaiting_answer",
    "cleared",
    "running",
    "delegated",
    "suspended",
    "interrupted",
    "in_doubt",
    "done",
]
PendingKind = Literal[
    "approval", "in_doubt", "question", "outage", "timer", "signal", "allowance", "turn"
]
PENDING_KINDS: Mapping[Phase, PendingKind] = {
    "awaiting_approval": "approval",
    "in_doubt": "in_doubt",
    "awaiting_answer": "question",
}


class Call(NamedTuple):
    id: str
    source: ToolCall
    arguments: run.Arguments
    problem: Failure | None = None
    """Why the call cannot run as the model wrote it."""
    phase: Phase = "new"
    attempt: int = 0
    effect: Effect | None = None
    """Known once the call has started."""
    cause: run.Cause = "crash"
    """What interrupted it."""
    error: str = ""
    """What it raised, if that was the cause."""
    approved: bool = False
    allowed: bool = False
    """A person has let it run, since its run was last forked or restored."""
    approvals: int = 0
    doubts: int = 0
    """Both count the times that a person was asked."""
    due_at: datetime | None = None
    """When its approval lapses, or, while it is new, when its delay ends."""
    notice: str = ""
    result: ToolMessage | None = None
    screening: run.CallScreened | None = None
    returned: run.ToolReturned | None = None
    denied: bool = False
    """A person or a rule did not let it run."""
    revision: str | None = None
    task: authored.Subtask | None = None
    """Set if a tool asked for this call. Its result goes to that tool, and not to the model."""
    after: str | None = None
    """The call ahead of it in its chain."""
    carried: Mapping[str, JsonValue] = NO_ENTRIES
    """The facts with which it was last suspended."""
    files: tuple[Attachment, ...] = ()
    retry_after: float | None = None
    failures: int = 0
    """Attempts that failed, and were to be followed by another."""
    uncertain: bool = False
    """One of those may have taken effect."""
    step: ToolStep | ChildStep | None = None
    """Set if a workflow asked for it."""
    undoes: str | None = None
    dropped: bool = False
    """Its workflow no longer waits for it."""

    @property
    def parent(self) -> str:
        return self.id.rpartition("-")[0]

    @property
    def root(self) -> str:
        return self.id.partition("-")[0]

    @property
    def tool(self) -> str:
        return self.source.name

    @property
    def is_delayed(self) -> bool:
        return self.phase == "new" and self.due_at is not None

    def spec_in(self, profile: Profile) -> ToolSpec | None:
        if isinstance(self.step, ToolStep):
            return self.step.tool
        return self.task.spec if self.task else profile.tool(self.tool)

    @property
    def judged(self) -> run.Arguments:
        """The arguments as policies and people see them, and as the tool gets them."""
        coerced = self.screening.arguments if self.screening else None
        return self.arguments if coerced is None else coerced

    @property
    def pending_id(self) -> str:
        """Differs each time that the same is asked, so that a decision sent twice counts once."""
        times = self.doubts if self.phase == "in_doubt" else self.approvals
        return f"{self.id}@{times}" if times > 1 else self.id

    def awaits(self, late: run.ToolReturnedLate) -> bool:
        return (self.id, self.attempt) == (late.call, late.attempt) and self.phase != "done"

    def closed(self, output: str, failed: bool, kind: type[ToolMessage] = ToolMessage) -> "Call":
        text = self.notice + (f"Error: {output}" if failed else output)
        result = kind(
            call_id=self.source.id, tool=self.tool, text=text, is_error=failed, ref=self.id
        )
        return self._replace(phase="done", result=result)

    def with_files(self, files: tuple[Attachment, ...]) -> "Call":
        if not (files and self.result):
            return self
        shown = self.result.model_copy(
            update={"files": tuple(it for it in files if it.is_viewable)}
        )
        return self._replace(result=shown, files=files)


def open_calls(
    sources: Sequence[ToolCall], earlier: int, cut_off: bool = False
) -> tuple[Call, ...]:
    """Number a round's calls, counting on from the run's `earlier` ones."""
    return tuple(
        _open(f"c{number}", source, cut_off) for number, source in enumerate(sources, earlier + 1)
    )


def _open(call_id: str, source: ToolCall, cut_off: bool) -> Call:
    def unusable(problem: str) -> Call:
        return Call(call_id, source, {}, Failure(kind="invalid-input", message=problem))

    if cut_off:
        return unusable("your reply hit the output limit, so no call in it was run. Write less.")
    if len(source.arguments.encode()) > MAX_ARGUMENT_BYTES:
        return unusable(f"the arguments are over the limit of {MAX_ARGUMENT_BYTES:,} bytes.")
    try:
        arguments = from_json(source.arguments.strip() or "null", allow_inf_nan=False)
    except ValueError:
        return unusable("the arguments are not valid JSON.")
    if arguments is not None and not isinstance(arguments, dict):
        return unusable("the arguments must be a JSON object.")
    return Call(call_id, source, arguments or {})


def evolve_calls(calls: tuple[Call, ...], record: Record) -> tuple[Call, ...]:
    subject = getattr(event := record.event, "call", None)
    calls = tuple(_evolve(call, record) if subject in (None, call.id) else call for call in calls)
    if isinstance(event, run.ToolReturned) and event.subtasks:
        return (*calls, *_open_subtasks(event, len(subcalls(calls, event.call)), record.at))
    return calls


def subcalls(calls: Sequence[Call], parent: str) -> list[Call]:
    """Return the calls that one call asked for, in the order of its asking."""
    return [call for call in calls if call.parent == parent]


def _open_subtasks(event: run.ToolReturned, earlier: int, at: datetime) -> Iterator[Call]:
    for chain in event.subtasks:
        after = None
        for task in chain:
            earlier += 1
            call_id = f"{event.call}-{earlier}"
            source = ToolCall(id=call_id, name=task.spec.name, arguments="")
            due_at = at + timedelta(seconds=task.delay) if task.delay else None
            yield Call(call_id, source, task.arguments, task=task, after=after, due_at=due_at)
            after = call_id


def _may_pass(event: run.ToolReturned) -> bool:
    is_final = event.failure in (
        None,
        "cancelled",
        "invalid-input",
        "permission-denied",
        "not-found",
    )
    return not (is_final or event.facts.get(RAN))


def _evolve(call: Call, record: Record) -> Call:
    event = record.event
    if isinstance(event, (run.RunForked, run.RunRestored)):
        call = call._replace(allowed=False)
    if call.phase == "done":
        # An approved subtask stands for the later ones of its call, but not in a fork.
        return call._replace(approved=False) if isinstance(event, run.RunForked) else call
    match event:
        case run.ToolStarted():
            return call._replace(
                phase="running",
                attempt=event.attempt,
                effect=event.effect,
                retry_after=event.retry_after,
            )
        case run.ToolReturned() if call.retry_after is not None and _may_pass(event):
            return call._replace(
                phase="new",
                due_at=record.at + timedelta(seconds=call.retry_after),
                failures=call.failures + 1,
                uncertain=call.uncertain or event.uncertain,
                error=event.output,
            )
        case run.ToolReturned() if call.undoes and event.failure and MISSED not in event.facts:
            # What it was to undo is still in effect, and only a person can say what then.
            return call._replace(phase="interrupted", cause="error", error=event.output)
        case run.ToolReturned() if event.subtasks:
            return call._replace(phase="suspended", carried=event.facts)
        case run.ToolReturned():
            closed = call.closed(event.output, event.failure is not None)
            return closed._replace(returned=event).with_files(event.files)
        case run.ToolReturnedLate() if call.awaits(event):
            return call.closed(event.output, failed=event.failure is not None).with_files(
                event.files
            )
        case run.CallSkipped(failure=refusal) | run.CallScreened(refusal=Failure() as refusal):
            denied = refusal.kind == "permission-denied"
            return call.closed(refusal.message, failed=True)._replace(denied=denied)
        case run.CallScreened():
            return call._replace(phase="screened", screening=event)
        case run.ApprovalRequested():
            due_at = record.at + timedelta(seconds=event.seconds) if event.seconds else None
            return call._replace(
                phase="awaiting_approval", approvals=call.approvals + 1, due_at=due_at
            )
        case run.CallApproved(arguments=None):
            return call._replace(phase="cleared", approved=True, allowed=True)
        case run.CallApproved(arguments=dict() as arguments):
            # Screened again, since the verdict was on other arguments.
            return call._replace(
                phase="new",
                arguments=arguments,
                screening=None,
                due_at=None,
                notice=event.notice,
                approved=True,
                allowed=True,
            )
        case run.CallRejected():
            return call.closed(event.output, True, PersonsResult)._replace(denied=True)
        case authored.RevisionCalled():
            return call._replace(revision=event.revision)
        case authored.QuestionAsked():
            return call._replace(phase="awaiting_answer")
        case authored.QuestionAnswered():
            return call.closed(event.output, False, PersonsResult)
        case tree.ChildStarted(call=call.id):
            return call._replace(phase="delegated", attempt=1)
        case tree.ChildEnded(call=call.id, status="success"):
            return call.closed(event.output, failed=False)
        case tree.ChildEnded(call=call.id):
            return call.closed(f"the agent ended as {event.status}. {event.output}", failed=True)
        case run.ToolInterrupted():
            cause: run.Cause = "error" if event.error else "timeout"
            return call._replace(phase="interrupted", cause=cause, error=event.error)
        case run.RunClaimed() | run.RunReleased() | run.RunForked() if call.phase == "running":
            return call._replace(phase="interrupted", cause="crash", error="")
        case run.RunForked() if call.attempt == 0:
            # An approval was given to the source run, and does not pass to its fork.
            due_at = call.due_at if call.is_delayed else None
            return call._replace(phase="new", approved=False, approvals=0, due_at=due_at)
        case run.TimeReached() if call.is_delayed and call.due_at and call.due_at <= record.at:
            return call._replace(due_at=None)
        case run.CallDoubted():
            return call._replace(phase="in_doubt", doubts=call.doubts + 1)
        case run.DoubtResolved(verdict="retry"):
            return call._replace(phase="cleared", allowed=True)
        case run.DoubtResolved():
            return call.closed(event.output, failed=event.verdict == "fail")
    return call

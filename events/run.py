"""The events of a run's stream."""

from typing import Any, ClassVar, Literal

from pydantic import Field, JsonValue

from steadrun.events.authored import Chains, DirectCall, GrantRequest
from steadrun.events.base import Decision, Event, Outcome, Signal, Value
from steadrun.events.failures import Failure, FailureKind
from steadrun.events.messages import AssistantMessage, Attachment, Finish, Tokens
from steadrun.events.profile import Effect, Profile, ToolSpec
from steadrun.events.spending import Cost

Ending = Literal["success", "blocked", "aborted", "timeout", "error"]
Arguments = dict[str, JsonValue]
Purpose = Literal["round", "summary", "choice", "compression"]
"""The last two are asides: their replies never enter the conversation."""
Stage = Literal["trim", "merge", "summary", "fold", "squeeze"]


def run_stream(run_id: str) -> str:
    return f"run:{run_id}"


def _rare(default: Any) -> Any:
    """A field that most events leave at its default, where it is not stored."""
    return Field(default=default, exclude_if=lambda value: value == default)


class Origin(Value):
    """Where a run's code is found again."""

    ref: str | None
    cwd: str
    import_root: str | None = None
    """The folder from which a `module:name` was imported."""


class Lineage(Value):
    """A child's place in its tree."""

    parent: str
    root: str
    depth: int
    path: tuple[str, ...]
    """The parts that lead from the root's agent to the child's."""
    writes_need_approval: bool = False


# The life of a run


class RunStarted(Event):
    kind: ClassVar = "run_started"
    prompt: str
    profile: Profile
    origin: Origin
    kernel: int
    """The version of the rules that decide this run."""
    session: str | None = None
    follows: str | None = None
    """The session's previous run, whose conversation this one continues."""
    attachments: tuple[Attachment, ...] = ()
    lineage: Lineage | None = None
    skill: str | None = None
    """The caller's choice."""
    sender: str | None = None
    traceparent: str | None = None
    """The caller's place in a trace, as W3C Trace Context writes it."""
    namespace: str = "default"
    """Whose memory the run reads and adds to."""
    authored: tuple[ToolSpec, ...] = _rare(())
    """The installed tools that it starts with, beside its profile's."""
    direct: DirectCall | None = _rare(None)


class RunForked(Event):
    """Ends the prefix that a fork copied from `source`."""

    kind: ClassVar = "run_forked"
    source: str
    profile: Profile
    origin: Origin
    allow_writes: bool


class RunClaimed(Event):
    kind: ClassVar = "run_claimed"
    owner: str


class RunReleased(Outcome):
    """The owner was asked to stop, and left the run for another."""

    kind: ClassVar = "run_released"


class RunParked(Decision):
    """Only a person or a child can move the run on, so its owner lets go."""

    kind: ClassVar = "run_parked"


class DeadlinePassed(Outcome):
    kind: ClassVar = "deadline_passed"


class CancelRequested(Signal):
    kind: ClassVar = "cancel_requested"


class HostFailed(Signal):
    """The run's code could not be set up in an actor."""

    kind: ClassVar = "host_failed"
    message: str


class HookFailed(Signal):
    kind: ClassVar = "hook_failed"
    hook: str
    message: str


class RunEnded(Decision):
    kind: ClassVar = "run_ended"
    status: Ending
    reason: str
    output: str
    error: Failure | None = None
    value: JsonValue = None
    """The output as data, if the run was to give it a shape."""
    warnings: tuple[str, ...] = ()


# Model calls


class Incident(Value):
    """Something that happened to a model call on its way."""

    kind: str
    detail: str


class ModelRequested(Decision):
    kind: ClassVar = "model_requested"
    hash: str
    purpose: Purpose = "round"
    reserved: Cost | None = None
    """The most that the call can cost. If its reply is lost, that is what it costs."""


class ModelOutcome(Outcome):
    seconds: float = 0
    """Working time, without the wait for a place under the provider's concurrency cap."""
    incidents: tuple[Incident, ...] = ()


class ModelReplied(ModelOutcome):
    kind: ClassVar = "model_replied"
    model: str
    message: AssistantMessage
    finish: Finish
    tokens: Tokens
    cost_usd: float | None = None


class ModelFailed(ModelOutcome):
    kind: ClassVar = "model_failed"
    failure: Failure


class Nudged(Decision):
    """The kernel speaks to the model. A `stop` says that the next reply is the closing summary."""

    kind: ClassVar = "nudged"
    reason: str
    text: str
    stop: bool = False


class ContextCompressed(Decision):
    """Folding applies the stage again, so the event holds none of the history."""

    kind: ClassVar = "context_compressed"
    stage: Stage
    tokens: int
    """The estimate that called for it."""


# Tool calls. `call` is the run's own id for one: c1, c2, ... and c1-1 for a subtask.


class CallScreened(Outcome):
    """A call was checked before anyone is asked about it or it runs."""

    kind: ClassVar = "call_screened"
    call: str
    refusal: Failure | None = None
    effect: Effect | None = None
    """Replaces the tool's own, for this call."""
    approval: bool = False
    """This call needs approval, even if its tool does not."""
    reason: str = _rare("")
    """Why, for the person who is asked."""
    grants: GrantRequest | None = _rare(None)
    question: bool = _rare(False)
    """A person's answer is this call's result, and no tool runs."""


class ApprovalRequested(Decision):
    kind: ClassVar = "approval_requested"
    call: str
    tool: str


class CallApproved(Signal):
    kind: ClassVar = "call_approved"
    call: str
    arguments: Arguments | None = None
    """Replaces the model's arguments."""
    note: str = ""
    """Tells the model of the replacement, ahead of the result."""


class CallRejected(Signal):
    kind: ClassVar = "call_rejected"
    call: str
    output: str


class CallSkipped(Decision):
    """A call is closed without running, or without running again."""

    kind: ClassVar = "call_skipped"
    call: str
    failure: Failure


class ToolStarted(Decision):
    kind: ClassVar = "tool_started"
    call: str
    tool: str
    effect: Effect
    attempt: int = 1
    continued: bool = _rare(False)
    """Its subtasks are done, and it goes on with their results."""


class ToolReturned(Outcome):
    kind: ClassVar = "tool_returned"
    call: str
    output: str
    failure: FailureKind | None = None
    full: str | None = None
    """All of the output, if the model was shown less."""
    facts: dict[str, JsonValue] = Field(default_factory=dict)
    """What a built-in tool did, for projections and audits. The model never sees them."""
    still_running: bool = False
    """The run gave up on the tool, but could not stop it."""
    subtasks: Chains = _rare(())
    """If there are any, this is no result yet: the tool starts again once they are done."""
    tools: tuple[ToolSpec, ...] = _rare(())
    """Authored tools that the run may call from now on."""


class ToolInterrupted(Outcome):
    """A write passed its timeout, and nobody knows how far it came."""

    kind: ClassVar = "tool_interrupted"
    call: str


class CallDoubted(Decision):
    kind: ClassVar = "call_doubted"
    call: str
    tool: str
    cause: Literal["crash", "timeout"]


class ToolReturnedLate(Signal):
    """A tool that the run had given up on finished after all."""

    kind: ClassVar = "tool_returned_late"
    call: str
    attempt: int
    output: str
    failure: FailureKind | None = None


class DoubtResolved(Signal):
    kind: ClassVar = "doubt_resolved"
    call: str
    verdict: Literal["result", "retry", "fail"]
    output: str = ""

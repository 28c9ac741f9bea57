"""What people may tell a run. Each request gives the event to append to a state, or refuses."""

import json
from collections.abc import Mapping
from datetime import datetime
from typing import Any, ClassVar, Self

from pydantic import Field, JsonValue, ValidationError, field_validator
from pydantic_core import to_json

from steadrun.errors import Refused, explain
from steadrun.events import run
from steadrun.events.authored import QuestionAnswered
from steadrun.events.base import Signal, Value
from steadrun.events.evaluation import Scored, ScoreName
from steadrun.events.workflows import MAX_PAYLOAD_BYTES, MAX_UNREAD_SIGNALS, SignalReceived
from steadrun.kernel.questions import answered, answers_by_id
from steadrun.projections.calls import MAX_ARGUMENT_BYTES, Call, Phase
from steadrun.projections.state import RunState

MAX_NOTE_CHARACTERS = 10_000
MAX_SCORES = 100

_REMEDIES: dict[Phase, str] = {
    "awaiting_approval": "waits for approval: approve or reject it",
    "awaiting_answer": "is a question: answer it",
    "in_doubt": "is in doubt: resolve it with a result, a retry or a failure",
}


class Request(Value):
    """Its docstring describes its route, and its fields are the route's body."""

    verb: ClassVar[str]
    by: str | None = Field(default=None, min_length=1, max_length=200, description="Who says so.")
    note: str | None = Field(
        default=None, max_length=MAX_NOTE_CHARACTERS, description="For the record alone."
    )

    @classmethod
    def of(cls, **fields: object) -> Self:
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            raise Refused(explain(error)) from None

    def event_for(self, state: RunState) -> Signal | None:
        """Return None if there is nothing left to do."""
        raise NotImplementedError

    @property
    def _signature(self) -> dict[str, Any]:
        return {"by": self.by, "note": self.note}


class CallRequest(Request):
    call: str | None = Field(
        default=None, description="May be left out if the run has never had another pending."
    )

    def event_for(self, state: RunState) -> Signal:
        raise NotImplementedError

    def pending_in(self, state: RunState, phase: Phase) -> Call:
        name = f"run {state.run_id}"
        if state.ending:
            raise Refused(f"{name} has ended ({state.ending.status}): nothing is pending")
        if state.halt:
            raise Refused(f"{name} is being stopped: nothing is pending")
        calls = {call.pending_id: call for call in state.pending}
        tools = {pending: call.tool for pending, call in calls.items()}
        call = calls[choose_pending(state.run_id, tools, self.call)]
        if call.phase != phase:
            raise Refused(f"call {call.id} ({call.tool}) {_REMEDIES[call.phase]}")
        return call


class Approve(CallRequest):
    """Let a pending call run."""

    verb: ClassVar = "approve"
    arguments: dict[str, JsonValue] | None = Field(
        default=None, description="Replaces the model's."
    )
    grant: str | None = Field(
        default=None, description="Also allows an authored tool's later calls: `2h`, or `always`."
    )

    @field_validator("arguments", mode="before")
    @classmethod
    def _fits_a_call(cls, edit: object) -> object:
        if not isinstance(edit, dict | None):
            raise ValueError("an edit must be a JSON object that holds the call's arguments")
        try:
            text = json.dumps(edit, allow_nan=False)
        except (TypeError, ValueError, RecursionError) as error:
            raise ValueError(f"the edit is not JSON: {error}") from None
        if len(text) > MAX_ARGUMENT_BYTES:
            raise ValueError(f"the edit is over the limit of {MAX_ARGUMENT_BYTES:,} bytes")
        return json.loads(text)

    def event_for(self, state: RunState) -> run.CallApproved:
        call, edit = self.pending_in(state, "awaiting_approval"), self.arguments
        told = f"[A person changed the arguments to {json.dumps(edit, ensure_ascii=False)}]\n"
        notice = "" if edit is None else told
        return run.CallApproved(call=call.id, arguments=edit, notice=notice, **self._signature)


class Reject(CallRequest):
    """Turn a pending call down."""

    verb: ClassVar = "reject"
    reason: str | None = Field(default=None, description="The model is told.")

    def event_for(self, state: RunState) -> run.CallRejected:
        output = "a person rejected this call, so it was not run."
        return run.CallRejected(
            call=self.pending_in(state, "awaiting_approval").id,
            output=f"{output} Their reason: {self.reason}" if self.reason else output,
            **self._signature,
        )


class Answer(CallRequest):
    """Answer the questions of a pending call."""

    verb: ClassVar = "answer"
    answers: dict[str, JsonValue] | list[dict[str, JsonValue]] = Field(
        description="Each question's id with its answer, or a list of `{id, answer}`."
    )

    @field_validator("answers", mode="before")
    @classmethod
    def _by_id(cls, answers: object) -> dict[str, str]:
        return answers_by_id(answers)

    def event_for(self, state: RunState) -> QuestionAnswered:
        call = self.pending_in(state, "awaiting_answer")
        output = json.dumps(answered(call.arguments, self.answers), ensure_ascii=False)
        return QuestionAnswered(call=call.id, output=output, **self._signature)


class Resolve(CallRequest):
    """Settle a call in doubt, with exactly one of a result, a retry and a failure."""

    verb: ClassVar = "resolve"
    result: str | None = None
    retry: bool = False
    fail: bool = False

    @property
    def is_single(self) -> bool:
        return (self.result is not None) + self.retry + self.fail == 1

    def event_for(self, state: RunState) -> run.DoubtResolved:
        if not self.is_single:
            raise Refused("give exactly one of a result, retry and fail")
        signed = {"call": self.pending_in(state, "in_doubt").id, **self._signature}
        if self.result is not None:
            return run.DoubtResolved(verdict="result", output=self.result, **signed)
        if self.retry:
            return run.DoubtResolved(verdict="retry", **signed)
        output = "this call was interrupted, and a person marked it as failed."
        return run.DoubtResolved(verdict="fail", output=output, **signed)


class Cancel(Request):
    """End a run, and its children, as aborted."""

    verb: ClassVar = "cancel"
    undo: bool = Field(default=True, description="False ends a workflow with nothing undone.")

    def event_for(self, state: RunState) -> run.CancelRequested | None:
        if state.ending or state.halt or (state.is_cancelled and self.undo):
            return None
        return run.CancelRequested(undo=self.undo, **self._signature)


class Send(Request):
    """Record a signal for a workflow, which reads it whenever it comes to wait for that name."""

    verb: ClassVar = "signals"
    name: str = Field(min_length=1, max_length=200)
    payload: JsonValue = None
    id: str | None = Field(default=None, min_length=1, max_length=200)

    @field_validator("payload")
    @classmethod
    def _fits(cls, payload: JsonValue) -> JsonValue:
        if len(to_json(payload)) > MAX_PAYLOAD_BYTES:
            raise ValueError(f"it is over the limit of {MAX_PAYLOAD_BYTES:,} bytes")
        return payload

    def event_for(self, state: RunState) -> SignalReceived | None:
        earlier = (record.event for record in state.trail) if self.id else ()
        if any(isinstance(event, SignalReceived) and event.id == self.id for event in earlier):
            return None
        name = f"run {state.run_id}"
        if state.ending:
            raise Refused(f"{name} has ended ({state.ending.status}), and reads no more signals")
        if state.is_cancelled or (state.workflow and state.workflow.ending):
            raise Refused(f"{name} is ending, and reads no more signals")
        if not state.profile.has_workflow:
            raise Refused(f"{name} has no workflow that could wait for a signal")
        if len(state.inbox) >= MAX_UNREAD_SIGNALS:
            raise Refused(f"{name} has its limit of {MAX_UNREAD_SIGNALS:,} unread signals")
        return SignalReceived(name=self.name, payload=self.payload, id=self.id, **self._signature)


class Retry(Request):
    """Carry a failed run on from where it failed, under the same id."""

    verb: ClassVar = "retry"
    model: str | None = Field(default=None, max_length=200, description="Use this from here on.")

    def event_for(self, state: RunState) -> run.RunRetried:
        name, ending = f"run {state.run_id}", state.ending
        if state.root_id != state.run_id:
            raise Refused(f"{name} is a child: retry its root, {state.root_id}")
        if ending is None:
            raise Refused(f"{name} has not ended, so there is nothing to retry: resume it")
        if state.hearing.answered:
            raise Refused(f"{name} was read by run {state.setup.started.steers}: retry that")
        if ending.status not in run.FAILED:
            raise Refused(f"{name} did not fail ({ending.status}): fork it to run it again")
        if state.workflow and state.workflow.undos:
            raise Refused(f"{name} has undone its steps, so it cannot go on: start a new run")
        last = state.workflow and state.workflow.turns and state.workflow.turns.top.told
        if state.workflow and ending.reason == "step_failure" and not (last and last.failure):
            raise Refused(
                f"the step that {name} failed on was rejected, or its code has taken steps since: "
                "fork it, or start a new run"
            )
        return run.RunRetried(**self._signature)


class Score(Request):
    """Record a person's judgement of a run. The latest of a name stands."""

    verb: ClassVar = "scores"
    name: ScoreName
    value: float

    def event_for(self, state: RunState) -> Scored | None:
        if self.name not in state.scores and len(state.scores) >= MAX_SCORES:
            raise Refused(f"run {state.run_id} has its limit of {MAX_SCORES} scores")
        event = Scored(name=self.name, value=self.value, **self._signature)
        return None if state.scores.get(self.name) == event else event


REQUESTS: tuple[type[Request], ...] = (Approve, Reject, Answer, Resolve, Cancel, Retry)
"""Each has a route."""


def fallen_due(state: RunState, now: datetime) -> Signal | None:
    """Return the event by which the run learns that its `due_at` has come."""
    if (due_at := state.due_at) is None or due_at > now:
        return None
    if state.withheld and state.withheld.renews_at == due_at:
        return run.AllowanceChanged()
    delay_ends = any(call.is_delayed and call.due_at == due_at for call in state.calls)
    delay_ends = delay_ends or any(wait.due_at == due_at for wait in state.waits)
    if delay_ends or (state.outage and state.outage.due_at == due_at):
        return run.TimeReached()
    lapsed = next(c for c in state.pending if (c.phase, c.due_at) == ("awaiting_approval", due_at))
    output = "nobody approved this call before its approval expired, so it was not run."
    return run.CallRejected(call=lapsed.id, output=output)


def choose_pending(run_id: str, tools: Mapping[str, str], call_id: str | None) -> str:
    """`tools` maps the id of each pending call to its tool."""
    if not tools:
        raise Refused(f"nothing is pending in run {run_id}; if it was interrupted, resume it first")
    choices = ", ".join(f"{pending} ({tool})" for pending, tool in tools.items())
    if call_id is None and len(tools) > 1:
        raise Refused(
            f"ambiguous: run {run_id} has several calls pending, so name one of {choices}"
        )
    if call_id is not None and call_id not in tools:
        raise Refused(f"run {run_id} has no pending call {call_id!r}; pending: {choices}")
    return call_id or next(iter(tools))

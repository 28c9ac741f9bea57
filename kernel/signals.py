"""What people may tell a run. Each returns the event to append, or refuses."""

import json
from collections.abc import Mapping
from dataclasses import dataclass

from steadrun.errors import Refused
from steadrun.events import run
from steadrun.events.authored import QuestionAnswered
from steadrun.kernel.questions import answered
from steadrun.projections.calls import Call, Phase
from steadrun.projections.state import RunState

_REMEDIES: dict[Phase, str] = {
    "awaiting_approval": "waits for approval: approve or reject it",
    "awaiting_answer": "is a question: answer it",
    "in_doubt": "is in doubt: resolve it with a result, a retry or a failure",
}


def approve(state: RunState, call_id: str | None, edit: run.Arguments | None) -> run.CallApproved:
    call = _pending(state, call_id, "awaiting_approval")
    if edit is None:
        return run.CallApproved(call=call.id)
    note = f"[A person changed the arguments to {json.dumps(edit, ensure_ascii=False)}]\n"
    return run.CallApproved(call=call.id, arguments=edit, note=note)


def reject(state: RunState, call_id: str | None, reason: str | None) -> run.CallRejected:
    output = "a person rejected this call, so it was not run."
    return run.CallRejected(
        call=_pending(state, call_id, "awaiting_approval").id,
        output=f"{output} Their reason: {reason}" if reason else output,
    )


def expire(state: RunState, call_id: str | None) -> run.CallRejected:
    output = "nobody approved this call before its approval expired, so it was not run."
    return run.CallRejected(call=_pending(state, call_id, "awaiting_approval").id, output=output)


def answer(state: RunState, call_id: str | None, answers: object) -> QuestionAnswered:
    call = _pending(state, call_id, "awaiting_answer")
    output = json.dumps(answered(call.arguments, answers), ensure_ascii=False)
    return QuestionAnswered(call=call.id, output=output)


@dataclass(frozen=True)
class Verdict:
    """What a person says of a call in doubt."""

    result: str | None = None
    retry: bool = False
    fail: bool = False

    @property
    def is_single(self) -> bool:
        return (self.result is not None) + self.retry + self.fail == 1


def resolve(state: RunState, call_id: str | None, verdict: Verdict) -> run.DoubtResolved:
    if not verdict.is_single:
        raise Refused("give exactly one of a result, retry and fail")
    call = _pending(state, call_id, "in_doubt")
    if verdict.result is not None:
        return run.DoubtResolved(call=call.id, verdict="result", output=verdict.result)
    if verdict.retry:
        return run.DoubtResolved(call=call.id, verdict="retry")
    output = "this call was interrupted, and a person marked it as failed."
    return run.DoubtResolved(call=call.id, verdict="fail", output=output)


def _pending(state: RunState, call_id: str | None, phase: Phase) -> Call:
    name = f"run {state.run_id}"
    if state.ending:
        raise Refused(f"{name} has ended ({state.ending.status}): nothing is pending")
    if state.halt:
        raise Refused(f"{name} is being stopped: nothing is pending")
    calls = {call.id: call for call in state.pending}
    call = calls[choose_pending(state.run_id, {c.id: c.tool for c in state.pending}, call_id)]
    if call.phase != phase:
        raise Refused(f"call {call.id} ({call.tool}) {_REMEDIES[call.phase]}")
    return call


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

"""Taking the calls of one reply to their results."""

import json
from itertools import takewhile

from steadrun.events.authored import QuestionAsked, RevisionCalled
from steadrun.events.evaluation import Recording
from steadrun.events.failures import Failure
from steadrun.events.profile import Effect, ToolSpec
from steadrun.events.run import ApprovalRequested, CallDoubted, CallSkipped, RunParked, ToolStarted
from steadrun.events.strategies import WorkflowSpec
from steadrun.events.tree import MAX_CHILDREN
from steadrun.kernel import subtasks
from steadrun.kernel.children import start_child
from steadrun.kernel.commands import CallTool, Command, Note, ScreenCall, Wait
from steadrun.kernel.endings import Stop
from steadrun.kernel.file_order import must_wait
from steadrun.kernel.steering import steering_of
from steadrun.projections.calls import Call
from steadrun.projections.state import RunState

PARALLEL_CALLS = 8
FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS = 1, 300


def advance(state: RunState) -> Command:
    running = sum(call.phase == "running" for call in state.calls)
    for call in state.calls:
        can_move = call.phase in ("new", "screened", "cleared", "interrupted", "suspended")
        if can_move and not subtasks.is_held_up(state.calls, call):
            command = next_step(state, call)
            if not isinstance(command, CallTool):
                return command
            if running < PARALLEL_CALLS and not (
                state.kernel >= 2 and must_wait(state.calls, call)
            ):
                return command
    if running:
        return Wait(state.spend.seconds_left(state.profile.budget))
    return Note(RunParked())


def next_step(state: RunState, call: Call) -> Command:
    if call.phase == "interrupted" and (call.effect == "write" or call.cause == "error"):
        if state.setup.recording:
            return Note(
                CallSkipped(call=call.id, failure=Failure(kind="partial", message=call.error))
            )
        # It may have finished unseen, and only a person can tell.
        return Note(CallDoubted(call=call.id, tool=call.tool, cause=call.cause))
    if broken := subtasks.broken_chain(state.calls, call):
        return Note(CallSkipped(call=call.id, failure=broken))
    spec = call.spec_in(state.profile)
    if spec is None:
        return Note(CallSkipped(call=call.id, failure=_no_such_tool(state, call)))
    if (
        allowed := steering_of(state).tools_allowed(state)
    ) is not None and call.tool not in allowed:
        refusal = (
            f"{call.tool} is not available in this phase. Tools: {', '.join(allowed) or 'none'}."
        )
        return Note(
            CallSkipped(call=call.id, failure=Failure(kind="capability-mismatch", message=refusal))
        )
    if spec.handoff and (first := _earlier_handoff(state, call)):
        refusal = f"only one agent can take over, and you have called {first.tool}."
        failure = Failure(kind="invalid-input", message=refusal)
        return Note(CallSkipped(call=call.id, failure=failure))
    if call.problem:
        return Note(CallSkipped(call=call.id, failure=call.problem))
    if spec.revision and call.revision is None:
        return Note(RevisionCalled(call=call.id, tool=call.tool, revision=spec.revision))
    effect = (call.screening and call.screening.effect) or spec.effect
    if state.setup.recording:
        return _recorded_step(state, call, spec, state.setup.recording)
    guarded = _is_guarded(state, spec, effect)
    screened = spec.screened or spec.part or call.task or state.profile.has_policy("call")
    if call.phase == "new" and (spec.approval or guarded or screened):
        # Nobody should be asked to approve arguments that the tool would turn down.
        return ScreenCall(call)
    gated = spec.approval or (call.screening is not None and call.screening.approval)
    if (call.phase == "screened" and gated and not call.approved) or (guarded and not call.allowed):
        seconds = state.setup.started.approval_seconds
        return Note(ApprovalRequested(call=call.id, tool=call.tool, seconds=seconds))
    if call.screening and call.screening.question:
        return Note(QuestionAsked(call=call.id, tool=call.tool))
    if spec.part or subtasks.asks_model(call):
        return _delegate(state, call, spec.part)
    started = ToolStarted(
        call=call.id,
        tool=call.tool,
        effect=effect,
        attempt=call.attempt + 1,
        retry_after=_retry_after(call, spec, effect),
        continued=call.phase == "suspended",
    )
    return CallTool(
        started, call, spec.timeout, state.progress.step.delay if state.progress.step else 0
    )


def _recorded_step(state: RunState, call: Call, spec: ToolSpec, recording: Recording) -> Command:
    """Its result comes from a record, so nobody is asked, and nothing can be in doubt."""
    is_judged = spec.part or call.tool in recording.live or state.profile.has_policy("call")
    if call.phase == "new" and is_judged:
        return ScreenCall(call)
    if spec.part or subtasks.asks_model(call):
        return _delegate(state, call, spec.part)
    started = ToolStarted(call=call.id, tool=call.tool, effect="read", attempt=call.attempt + 1)
    return CallTool(started, call, spec.timeout, 0)


def _earlier_handoff(state: RunState, call: Call) -> Call | None:
    earlier = takewhile(lambda other: other.id != call.id, state.calls)
    return next((it for it in earlier if getattr(it.spec_in(state.profile), "handoff", None)), None)


def _retry_after(call: Call, spec: ToolSpec, effect: Effect) -> float | None:
    """A write that failed may have done part of its work, so only a person repeats it."""
    if effect == "write" or call.failures >= spec.retries:
        return None
    return float(min(FIRST_RETRY_SECONDS * 2**call.failures, LONGEST_RETRY_SECONDS))


def _is_guarded(state: RunState, spec: ToolSpec, effect: Effect) -> bool:
    """Whether the call may have been made before: in a fork's source, or since a backup."""
    if not (state.setup.writes_need_approval or state.setup.restored):
        return False
    if effect == "idempotent":
        # Its key is a new one. Agents and authored tools act only through other calls.
        return state.kernel >= 2 and not (spec.part or spec.revision)
    return effect == "write"


def _delegate(state: RunState, call: Call, part: str | None) -> Note:
    if len(state.children) >= MAX_CHILDREN:
        message = f"this run has started its limit of {MAX_CHILDREN:,} children."
        return Note(CallSkipped(call=call.id, failure=Failure(kind="unavailable", message=message)))
    # One share stays with the parent, which has yet to read what its children say.
    sharers = [other for other in state.calls if other.phase not in ("delegated", "done")]
    ways = 1 + sum(
        subtasks.asks_model(other) or bool(getattr(state.profile.tool(other.tool), "part", None))
        for other in sharers
    )
    prompt, role = _prompt_of(state, call, part), None if part else subtasks.model_role(state)
    return start_child(state, call.id, part, prompt, ways=ways, role=role, call=call.id)


def _prompt_of(state: RunState, call: Call, part: str | None) -> str:
    strategy = state.profile.parts[part].strategy if part else None
    if not isinstance(strategy, WorkflowSpec):
        return str(call.arguments["prompt"])
    given = next(iter(call.judged.values()), None)
    return str(given) if strategy.takes_text else json.dumps(given, ensure_ascii=False)


def _no_such_tool(state: RunState, call: Call) -> Failure:
    names = ", ".join(spec.name for spec in state.profile.tools) or "none"
    return Failure(kind="not-found", message=f"there is no tool {call.tool!r}. Tools: {names}.")


def abandon(calls: tuple[Call, ...], stop: Stop) -> Note | None:
    """Close the next open call of a run that is ending, so that its conversation stays valid."""
    call = next((call for call in calls if call.phase != "done"), None)
    if call is None:
        return None
    fate = "was interrupted and may have taken effect" if call.attempt else "was not run"
    message = f"this call {fate}. The run stopped: {stop.message}"
    return Note(CallSkipped(call=call.id, failure=Failure(kind="cancelled", message=message)))

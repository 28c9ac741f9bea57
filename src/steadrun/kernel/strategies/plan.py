"""Plan: a planner writes steps, the run makes their calls itself, and a reflector judges them.

The planner, the reflector and the finalizer are children without tools, whose replies have a shape.
"""

import json
from dataclasses import dataclass, field

from pydantic import BaseModel, JsonValue

from steadrun.events.messages import ToolCall
from steadrun.events.run import RunEnded, RunParked
from steadrun.events.strategies import PlanSpec
from steadrun.events.tree import ChildEnded, Role, StepStarted
from steadrun.kernel import endings
from steadrun.kernel.children import start_child
from steadrun.kernel.commands import Command, Note
from steadrun.kernel.preparing import choose_skill
from steadrun.kernel.strategies import plan_format as forms
from steadrun.kernel.strategies.plan_format import StepFailed
from steadrun.projections.calls import Call
from steadrun.projections.context import head_and_tail
from steadrun.projections.state import RunState

PLANS = 2
READ_ATTEMPTS = 3
RETRY_SECONDS = 0.05
FAILURES_TO_PAUSE, PAUSE_SECONDS = 2, 1.0
"""A tool's circuit breaker: once so many of its calls have failed for good, the next one waits."""
RESULT_CHARACTERS = 4000


class _NotYet(Exception):
    """Unwinds the walk through the plan at the first thing that is still to do."""

    def __init__(self, next_step: Command | RunEnded) -> None:
        self.next_step = next_step


@dataclass
class _Walk:
    state: RunState
    results: dict[str, JsonValue] = field(default_factory=dict)
    report: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    """The tool of each call that failed for good."""

    def ask(self, key: str, instructions: str, shape: type[BaseModel], ways: int) -> ChildEnded:
        state = self.state
        if key not in state.children:
            role = Role(
                instructions="\n\n".join(filter(None, [state.profile.instructions, instructions])),
                output=forms.shape_of(shape),
            )
            tools = _catalog(state) if shape is forms.Steps else ""
            done = "\n".join(["So far:", *self.report]) if self.report else ""
            prompt = "\n\n".join(filter(None, [state.setup.started.prompt, tools, done]))
            raise _NotYet(start_child(state, key, None, prompt, ways=ways, role=role))
        if (ended := state.children[key].ended) is None:
            raise _NotYet(Note(RunParked()))
        if ended.status != "success":
            message = f"its {key.partition('#')[0]} ended as {ended.status} ({ended.reason})."
            stop = endings.Stop(ended.status, ended.reason, "partial", message)
            raise _NotYet(stop.ending("\n".join([f"The run stopped: {message}", *self.report])))
        return ended


def proceed(state: RunState, spec: PlanSpec) -> Command | RunEnded:
    if not state.children and (choosing := choose_skill(state)):
        return choosing
    walk = _Walk(state)
    try:
        shortfall = None
        for number in range(1, PLANS + 1):
            if (shortfall := _try_a_plan(walk, spec, number)) is None:
                break
            walk.report.append(f"Plan {number} fell short: {shortfall}")
        conclusion = walk.ask("finalizer", spec.finalizer, forms.Conclusion, ways=1)
    except _NotYet as unfinished:
        return unfinished.next_step
    final = forms.Conclusion.model_validate(conclusion.value)
    final.success = final.success and shortfall is None
    summary, value = (
        final.summary.strip() or "The plan was carried out.",
        final.model_dump(mode="json"),
    )
    if final.success:
        return RunEnded(status="success", reason="answered", output=summary, value=value)
    why = shortfall or "the finalizer reported no success."
    ending = endings.Stop("blocked", "incomplete", "partial", why).ending(final.summary)
    return ending.model_copy(update={"value": value})


def _try_a_plan(walk: _Walk, spec: PlanSpec, number: int) -> str | None:
    """Return what is missing after this plan, if anything."""
    planned = walk.ask(f"planner#{number}", spec.planner, forms.Steps, ways=3)
    steps = forms.Steps.model_validate(planned.value).steps
    if len(steps) > forms.MAX_STEPS:
        return f"it has more than {forms.MAX_STEPS} steps."
    for index, step in enumerate(steps):
        if step.mode == "finalize":
            break
        try:
            walk.results[step.id] = _result(walk, step, f"{number}.{index + 1}")
        except StepFailed as failure:
            return f"step {step.id!r} failed: {failure}"
        shown = json.dumps(walk.results[step.id], ensure_ascii=False)
        walk.report.append(
            f"Step {step.id!r} ({step.description}): {head_and_tail(shown, RESULT_CHARACTERS)}"
        )
    judged = walk.ask(f"reflector#{number}", spec.reflector, forms.Reflection, ways=2)
    reflection = forms.Reflection.model_validate(judged.value)
    if reflection.is_complete and not reflection.missing_items:
        return None
    return "; ".join(filter(None, [reflection.reason, *reflection.missing_items])) or "incomplete."


def _result(walk: _Walk, step: forms.Step, key: str) -> JsonValue:
    if step.mode == "reasoning":
        return step.reasoning or step.description
    planned, profile = step.tool_calls or [], walk.state.profile
    if not planned or (step.mode == "single-tool" and len(planned) > 1):
        raise StepFailed(f"a {step.mode} step cannot have {len(planned)} calls")
    for call in planned if step.mode == "parallel-tools" else ():
        spec = profile.tool(call.tool)
        if spec and (spec.effect != "read" or spec.approval):
            raise StepFailed(f"{call.tool} is not a free read, so it cannot run in parallel")
    calls = [
        ToolCall(
            id=str(n),
            name=call.tool,
            arguments=json.dumps(forms.resolved(call.arguments, walk.results)),
        )
        for n, call in enumerate(planned)
    ]
    outputs = [_output(walk, call) for call in _finished(walk, key, calls)]
    for output in outputs:
        if isinstance(output, StepFailed):
            raise output
    values = [output for output in outputs if not isinstance(output, StepFailed)]
    return values[0] if step.mode == "single-tool" else values


def _finished(walk: _Walk, key: str, calls: list[ToolCall]) -> list[Call]:
    done: dict[str, Call] = {}
    for attempt in range(READ_ATTEMPTS):
        due = tuple(call for call in calls if call.id not in done or _may_pass(done[call.id]))
        if not due:
            break
        name = f"{key}#{attempt + 1}"
        if name not in walk.state.progress.steps:
            paused = any(walk.failures.count(call.name) >= FAILURES_TO_PAUSE for call in due)
            delay = RETRY_SECONDS * 2 ** (attempt - 1) if attempt else PAUSE_SECONDS * paused
            raise _NotYet(Note(StepStarted(step=name, calls=due, delay=delay)))
        done |= {call.source.id: call for call in walk.state.progress.steps[name]}
    return list(done.values())


def _may_pass(call: Call) -> bool:
    failure = call.returned.failure if call.returned else None
    return call.effect == "read" and failure in ("timeout", "unavailable")


def _output(walk: _Walk, call: Call) -> JsonValue | StepFailed:
    assert call.result is not None
    if not call.result.is_error:
        return forms.as_data(call.returned.output if call.returned else call.result.text)
    if call.attempt == 0 and call.phase == "done" and call.screening and not call.screening.refusal:
        return {"skipped": call.result.text}  # A person rejected it, and the plan goes on.
    walk.failures.append(call.tool)
    return StepFailed(f"{call.tool}: {head_and_tail(call.result.text, RESULT_CHARACTERS)}")


def _catalog(state: RunState) -> str:
    fields = {"name", "description", "parameters", "effect", "approval"}
    return "\n".join(
        ["Tools:", *(spec.model_dump_json(include=fields) for spec in state.profile.tools)]
    )

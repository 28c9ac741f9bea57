"""Pipeline: stages in a row, each a child with a fresh context, each perhaps behind a gate.

The log says which children have run and what their gates found, so each decision walks the
stages from the first and stops at the first thing that is not yet done.
"""

import json
from dataclasses import dataclass
from functools import partial

from pydantic import JsonValue

from steadrun.events.run import RunEnded, RunParked
from steadrun.events.spending import Budget
from steadrun.events.strategies import PipelineSpec, StageSpec
from steadrun.events.tree import ChildEnded, Role
from steadrun.kernel import endings
from steadrun.kernel.checks import consult
from steadrun.kernel.children import start_child
from steadrun.kernel.commands import Check, Command, Note
from steadrun.projections.state import RunState

RETRY_BELOW_SHARE = 0.9
"""Of the stage's token budget. A stage that came that near its cap would only do so again."""
REPAIR_BUDGET = Budget(rounds=3, seconds=90)
REPAIR_ROLE = Role(tools=("memory_note_finding", "evidence_get"))

REPAIR_PROMPT = (
    "Your work fell short: {reason}\nRecord the findings that are missing, then answer again."
)
REWRITE_PROMPT = "Your answer fell short: {reason}\nRewrite it from what you already know."
RETRY_PROMPT = "\n\nAn earlier attempt fell short: {reason}"


@dataclass(frozen=True)
class Passed:
    ended: ChildEnded
    artifact: JsonValue


@dataclass(frozen=True)
class Abandoned:
    ended: ChildEnded
    action: str
    reason: str


def proceed(state: RunState, spec: PipelineSpec) -> Command | RunEnded:
    passed: dict[str, Passed] = {}
    for index, stage in enumerate(spec.stages):
        outcome = _stage(state, stage, _prompt(state, stage, passed), len(spec.stages) - index)
        if isinstance(outcome, Abandoned):
            return _abandon(stage, outcome, passed)
        if not isinstance(outcome, Passed):
            return outcome
        passed[stage.name] = outcome
    last = passed[spec.stages[-1].name].ended
    return RunEnded(status="success", reason="answered", output=last.output, value=last.value)


def _stage(
    state: RunState, stage: StageSpec, prompt: str, ways: int
) -> Command | RunEnded | Passed | Abandoned:
    tried: list[str] = []
    action, reason, previous = "start", "", None
    while True:
        tried.append(action)
        key = f"{stage.name}#{len(tried)}"
        if key not in state.children:
            return _attempt(state, stage, key, action, reason, prompt, previous, ways)
        if (ended := state.children[key].ended) is None:
            return Note(RunParked())
        previous = key
        if ended.status == "timeout" and not ended.usage.tool_calls and stage.retry_budget:
            wanted, reason, artifact = "after_timeout", "it ran out of time.", None
        elif ended.status != "success" and not (stage.gated and ended.status == "blocked"):
            return Abandoned(ended, "degrade", f"it ended as {ended.status} ({ended.reason}).")
        elif not stage.gated:
            wanted, artifact = "pass", None
        else:
            question = ended.model_dump(
                mode="json", include={"run_id", "status", "output", "value", "usage"}
            )
            found = consult(state, f"gate:{key}", stage=stage.name, **question)
            if isinstance(found, Check):
                return found
            if not isinstance(verdict := found.value, dict):
                return endings.check_failed(f"gate after {stage.name}", str(found.problem)).ending()
            wanted, reason, artifact = (
                str(verdict["action"]),
                str(verdict["reason"]),
                verdict["artifact"],
            )
        wanted = "degrade" if wanted == "stop" else wanted
        if wanted == "pass":
            return Passed(ended, artifact)
        action = _allowed(wanted, tried, _is_spent(state, key, ended))
        if action == "degrade":
            return Abandoned(ended, wanted, reason)


def _allowed(wanted: str, tried: list[str], spent: bool) -> str:
    """Each remedy is tried once. A failed repair degrades, and a failed rewrite retries."""
    if tried[-1] == "record_repair":
        return "degrade"
    if wanted == "summary_rewrite" and wanted in tried:
        wanted = "retry"
    return "degrade" if wanted in tried or (wanted == "retry" and spent) else wanted


def _is_spent(state: RunState, key: str, ended: ChildEnded) -> bool:
    cap = state.children[key].started.budget.tokens
    return cap is not None and ended.charged.tokens >= RETRY_BELOW_SHARE * cap


def _attempt(
    state: RunState,
    stage: StageSpec,
    key: str,
    action: str,
    reason: str,
    prompt: str,
    previous: str | None,
    ways: int,
) -> Note:
    budget = None if stage.own_budget else state.profile.budget
    speaks = ways == 1 and not stage.gated
    start = partial(start_child, state, key, stage.part, ways=ways, budget=budget, speaks=speaks)
    match action:
        case "record_repair":
            text = REPAIR_PROMPT.format(reason=reason)
            return start(text, budget=REPAIR_BUDGET, role=REPAIR_ROLE, follows=previous)
        case "summary_rewrite":
            return start(REWRITE_PROMPT.format(reason=reason), role=Role(), follows=previous)
        case "start":
            return start(prompt)
    return start(prompt + RETRY_PROMPT.format(reason=reason), budget=stage.retry_budget or budget)


def _prompt(state: RunState, stage: StageSpec, passed: dict[str, Passed]) -> str:
    parts = [state.setup.started.prompt]
    for name, earlier in list(passed.items())[-1:]:
        handed = earlier.ended.output if earlier.artifact is None else earlier.artifact
        text = handed if isinstance(handed, str) else json.dumps(handed, ensure_ascii=False)
        parts.append(f"Result of the stage {name!r}:\n{text}")
    return "\n\n".join(filter(None, [*parts, stage.prompt]))


def _abandon(stage: StageSpec, outcome: Abandoned, passed: dict[str, Passed]) -> RunEnded:
    message = f"stage {stage.name!r} was abandoned ({outcome.action}): {outcome.reason}"
    failed = outcome.ended.status not in ("success", "blocked")
    stop = endings.Stop(
        outcome.ended.status if failed else "blocked", "abandoned", "partial", message
    )
    earned = {name: earlier.ended for name, earlier in passed.items()} | {stage.name: outcome.ended}
    sections = (f"## {name}\n\n{ended.output}" for name, ended in earned.items())
    return stop.ending("\n\n".join([f"The run stopped: {message}", *sections]))

"""Events and results in words."""

import json
import shlex
from collections.abc import Iterator

from steadrun.cli.options import chosen_tenant
from steadrun.events import authored, checks, run, tree
from steadrun.events.base import Event
from steadrun.events.conversation import HandedOff
from steadrun.events.spending import Usage
from steadrun.events.workflows import SignalReceived, UndoStarted, WorkflowAdvanced
from steadrun.projections.result import Pending, Result
from steadrun.projections.timeline import CAUSES, lines_of, signature
from steadrun.wording import counted

PREVIEW = 100


def brief(text: str, limit: int = PREVIEW) -> str:
    line = " ".join(text[: 4 * limit].split())
    return line if len(line) <= limit else f"{line[: limit - 1]}…"


def step(event: Event) -> str | None:
    """Describe an event, unless it is only bookkeeping or is told by the reply's own text."""
    match event:
        case run.ModelReplied(message=message) if message.tool_calls:
            calls = (f"{call.name}({brief(call.arguments)})" for call in message.tool_calls)
            return f"model calls {', '.join(calls)}"
        case run.ModelFailed():
            return f"model failed: {event.failure.message}"
        case run.ToolProgressed():
            return f"{event.call} progress: {brief(json.dumps(event.progress, ensure_ascii=False))}"
        case HandedOff():
            return f"handed to {event.agent}"
        case run.Nudged():
            return f"model nudged: {event.reason}"
        case run.ToolStarted(continued=False):
            again = f", attempt {event.attempt}" if event.attempt > 1 else ""
            return f"{event.call} {event.tool} started{again}"
        case run.ToolReturned(subtasks=chains) if chains:
            names = ", ".join(task.spec.name for chain in chains for task in chain)
            said = event.facts.get("progress")
            latest = f" ({brief(str(said[-1]))})" if isinstance(said, list) and said else ""
            return f"{event.call} asks for {brief(names)}{latest}"
        case authored.RevisionCalled():
            return f"{event.call} {event.tool} is revision {event.revision[:12]}"
        case authored.QuestionAsked():
            return f"{event.call} asks a question"
        case authored.QuestionAnswered():
            return f"{event.call} answered{signature(event)}"
        case run.ToolReturned() | run.ToolReturnedLate():
            return (
                f"{event.call} {'failed' if event.failure else 'returned'}: {brief(event.output)}"
            )
        case run.CallSkipped(failure=failure) | run.CallScreened(refusal=failure) if failure:
            return f"{event.call} not run: {brief(failure.message)}"
        case run.ApprovalRequested():
            return f"{event.call} {event.tool} needs approval"
        case run.CallApproved():
            edit = "" if event.arguments is None else ", with an edit"
            return f"{event.call} approved{signature(event)}{edit}"
        case run.CallRejected():
            return f"{event.call} rejected{signature(event)}"
        case run.CallDoubted():
            return f"{event.call} {event.tool} is in doubt after {CAUSES[event.cause]}"
        case run.DoubtResolved():
            return f"{event.call} resolved: {event.verdict}{signature(event)}"
        case run.CancelRequested():
            return f"cancelled{signature(event)}"
        case run.RunRestored():
            return "restored from an earlier moment: its writes now need approval"
        case run.ContextCompressed():
            return f"context compressed ({event.stage}) from about {event.tokens:,} tokens"
        case checks.SkillLoaded():
            return f"skill {event.name} loaded"
        case checks.MemoryRecalled(entries=entries) if entries:
            return f"recalled {len(entries)} from memory"
        case checks.CheckReturned(problem=str() as problem):
            return f"a check failed: {brief(problem)}"
        case checks.CheckReturned(value={"action": action, "reason": reason}):
            return f"gate: {action} {brief(str(reason))}".strip()
        case tree.ChildStarted():
            return f"child {event.number} started: {event.key}"
        case tree.ChildEnded():
            return f"child {event.run_id} ended as {event.status}: {brief(event.output)}"
        case tree.StrategyChosen():
            return f"strategy: {event.strategy}"
        case run.RunForked():
            return f"forked from {event.source}"
        case (
            run.Deferral()
            | run.RunRetried()
            | WorkflowAdvanced()
            | UndoStarted()
            | SignalReceived()
        ):
            parts = (
                f"{t[0].lower()}{t[1:]} {brief(text)}".strip() for _, t, text in lines_of(event)
            )
            return ", ".join(parts) or None
        case run.HookFailed():
            return f"hook {event.hook} failed: {brief(event.message)}"
    return None


def spending(usage: Usage) -> str:
    parts = [
        counted(usage.model_calls, "model call"),
        counted(usage.tool_calls, "tool call"),
        counted(usage.input_tokens + usage.output_tokens, "token"),
    ]
    return ", ".join(parts + ([] if usage.cost_usd is None else [f"${usage.cost_usd:.4f}"]))


def pending_call(item: Pending) -> str:
    """In full, since a person decides on it."""
    return f"{item.id} {item.tool}({json.dumps(item.arguments, ensure_ascii=False)})"


def status(result: Result) -> str:
    notes = ["interrupted"] * result.interrupted + ["no worker"] * result.unserved
    return f"{result.status} ({', '.join(notes)})" if notes else result.status


def standing(result: Result) -> Iterator[str]:
    """Say how a run stands, and what a person can do about it."""
    whose = ["--tenant", tenant] if (tenant := chosen_tenant.get()) else []
    named = shlex.join([*whose, result.run_id])
    why = f" ({result.error.message.rstrip('.')})" if result.error else ""
    yield f"run {result.run_id}: {result.status}{why}; {spending(result.usage)}"
    yield from (f"  file: {file.name} (in --json)" for file in result.files)
    yield from (f"  warning: {warning}" for warning in result.warnings)
    if result.unserved:
        yield f"  no worker serves {result.agent}: start one with `steadrun worker --agent REF`"
    if result.status in run.FAILED and result.parent is None:
        yield f"  steadrun retry {named}"
    for item in result.pending:
        target = f"{named} {item.id}"
        call = pending_call(item)
        if item.kind == "approval":
            yield f"  {call} needs approval:"
            if item.reason:
                yield f"    {item.reason}"
            yield f"    steadrun approve {target}"
            yield f"    steadrun reject {target} --reason TEXT"
        elif item.kind == "outage" and item.due_at:
            yield f"  {item.tool} is down ({(item.reason or '').rstrip('.')})."
            at = f"{item.due_at.astimezone():%H:%M:%S}"
            yield f"    The next try is due at {at}. A worker makes it, or from then on:"
            yield f"    steadrun resume {named}"
        elif item.kind == "turn":
            yield f"  {item.reason}"
        elif item.kind == "allowance":
            renewal = f", or at {item.due_at.astimezone():%Y-%m-%d %H:%M}" if item.due_at else ""
            yield f"  {item.reason} It goes on once the allowance is raised{renewal}:"
            yield f"    {shlex.join(['steadrun', 'allowance', *whose])} --tokens N | --usd X"
        elif item.kind in ("timer", "signal"):
            until = f" until {item.due_at.astimezone():%Y-%m-%d %H:%M:%S}" if item.due_at else ""
            if item.kind == "timer":
                yield f"  {item.id} {item.tool} waits{until}"
            else:
                yield f"  {item.id} waits for a signal{until}:"
                yield f"    steadrun signal {named} {shlex.quote(item.tool)} JSON"
        elif item.kind == "question":
            questions = item.arguments["questions"]
            yield f"  {item.id} asks:"
            for asked in questions:
                yield f"    {asked['id']}: {asked['question']} [{' | '.join(asked['options'])}]"
            form = json.dumps({asked["id"]: "ANSWER" for asked in questions}, ensure_ascii=False)
            yield f"    steadrun answer {target} {shlex.quote(form)}"
        else:
            yield f"  {call} is in doubt. Find out whether it took effect, then:"
            if item.reason:
                yield f"    ({item.reason})"
            yield f"    steadrun resolve {target} --result TEXT | --retry | --fail"

"""Counts of what went less than smoothly. A count that would be zero is left out."""

from collections import Counter
from collections.abc import Iterator, Mapping

from steadrun.events import checks, run
from steadrun.events.base import Event
from steadrun.events.evaluation import MISSED

Diagnostics = Mapping[str, int]


def count(diagnostics: Diagnostics, *names: str) -> Diagnostics:
    return dict(Counter(diagnostics) + Counter(names)) if names else diagnostics


def troubles(event: Event) -> Iterator[str]:
    """Name the counts that an event raises."""
    match event:
        case run.ModelOutcome():
            yield from (incident.kind for incident in event.incidents)
            if isinstance(event, run.ModelReplied):
                if event.message.is_empty:
                    yield "empty_replies"
            elif isinstance(event, run.ModelFailed) and event.failure.kind != "cancelled":
                yield "provider_errors"
        case run.ToolReturned(failure=None) | run.ToolStarted(attempt=1) | run.ModelRequested():
            pass
        case run.ToolInterrupted(error=error) if error:
            yield "tool_errors"
        case run.ToolReturned(failure="timeout") | run.ToolInterrupted():
            yield "timeouts"
        case run.ToolReturned(failure="cancelled") | run.CallSkipped():
            yield "dropped_calls"
        case run.ToolReturned() if MISSED in event.facts:
            yield "misses"
        case run.ToolReturned():
            yield "tool_errors"
        case run.ToolStarted(continued=False):
            yield "tool_reruns"
        case run.CallRejected():
            yield "blocked_tools"
        case run.CallScreened(refusal=refusal) if refusal:
            yield "tool_errors" if refusal.kind == "invalid-input" else "blocked_tools"
        case run.CallDoubted():
            yield "calls_in_doubt"
        case run.Nudged():
            yield "nudges"
        case run.ContextCompressed():
            yield "compressions"
        case run.RunEnded():
            yield from ("quality_warnings" for _ in event.warnings)
        case checks.CheckReturned(problem=str()):
            yield "failed_checks"
        case checks.CheckReturned(value={"action": action}) if action != "pass":
            yield "gate_failures"
        case run.Deferral():
            yield "deferrals"
        case run.RunRetried():
            yield "retries"
        case run.HookFailed():
            yield "hook_errors"

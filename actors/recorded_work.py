"""Answering a tool call from a recording, so that the tool does not run."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import takewhile
from typing import Any

from pydantic import JsonValue

from steadrun.events.evaluation import MISSED, RecordedCall, Recording
from steadrun.events.run import ToolReturned
from steadrun.projections.calls import RAN, Call
from steadrun.projections.state import RunState
from steadrun.tools.arguments import as_json, same_json
from steadrun.tools.execution import refusal_of
from steadrun.tools.function import Tool

NOT_RECORDED = "this call is not in the record, so it was not run."
_OF_THE_RUN_ITSELF = "steadrun.tools.meta"


def needs_no_record(tool: Tool[..., Any]) -> bool:
    """These touch nothing but their own run, and a recorded result would describe another."""
    module = getattr(tool.function, "__module__", None)
    return bool(tool.spec.handoff) or module == _OF_THE_RUN_ITSELF


def from_the_record(
    call: Call, state: RunState, tool: Tool[..., Any], recording: Recording
) -> ToolReturned | None:
    """Return None if the tool is to run. This calls its validators, which are a user's code."""
    if needs_no_record(tool):
        return None
    is_alike = _alike_to(call.arguments, tool)
    if found := [it for it in recording.calls if it.tool == call.tool and is_alike(it.arguments)]:
        ahead = takewhile(lambda other: other.id != call.id, state.calls)
        earlier = (it for it in (*state.past, *ahead) if it.tool == call.tool)
        times = sum(is_alike(it.arguments) for it in earlier) if found[1:] else 0
        return _returned(call, found[min(times, len(found) - 1)])
    if refusal := refusal_of(tool, call.arguments):
        return ToolReturned(call=call.id, output=refusal, failure="invalid-input")
    if _may_run(call, tool, recording):
        return None
    return ToolReturned(
        call=call.id, output=NOT_RECORDED, failure="not-found", facts={MISSED: True}
    )


def _may_run(call: Call, tool: Tool[..., Any], recording: Recording) -> bool:
    verdict = call.screening
    if tool.spec.approval or (verdict and (verdict.approval or verdict.question)):
        return False
    only_reads = tool.spec.effect == "read" and (not verdict or verdict.effect in (None, "read"))
    return only_reads and call.tool in recording.live


def _alike_to(
    arguments: Mapping[str, Any], tool: Tool[..., Any]
) -> Callable[[Mapping[str, Any]], bool]:
    """`"2"` for `2`, or a default that is spelled out, makes no other call."""

    def as_received(given: Mapping[str, Any]) -> Any:
        with suppress(Exception):  # Users' validators may raise anything.
            return as_json(tool.parameters.exact(given))
        return given

    wanted = as_received(arguments)
    return lambda other: same_json(other, arguments) or same_json(as_received(other), wanted)


def _returned(call: Call, recorded: RecordedCall) -> ToolReturned:
    facts: dict[str, JsonValue] = {RAN: recorded.returned} if recorded.returned else {}
    return ToolReturned(
        call=call.id,
        output=recorded.output,
        failure=recorded.failure,
        full=recorded.full,
        facts=facts,
        files=recorded.files,
        tools=recorded.tools,
    )

"""Logs written by hand, for tests of the kernel alone."""

import json
from datetime import UTC, datetime, timedelta

from steadrun.events import run
from steadrun.events.base import Record
from steadrun.events.messages import AssistantMessage, Tokens, ToolCall
from steadrun.events.profile import Profile, ToolSpec
from steadrun.kernel.decide import VERSION
from steadrun.projections.state import fold

EPOCH = datetime(2030, 1, 1, tzinfo=UTC)
CLAIMED = run.RunClaimed(owner="actor", kernel=VERSION)
ASKED = run.ModelRequested(hash="")
TOOLS = tuple(
    ToolSpec(name=name, description="", parameters={"type": "object"}, **more)
    for name, more in {
        "look": {"effect": "read"},
        "book": {"effect": "idempotent"},
        "pay": {},
        "refund": {"approval": True},
    }.items()
)


def after(*events, **profile):
    """The state of a claimed run after these events. A timedelta lets that much time pass."""
    started = run.RunStarted(
        prompt="Go.",
        profile=Profile(name="agent", model="fake", tools=TOOLS, **profile),
        origin=run.Origin(ref=None, cwd=""),
        kernel=VERSION,
    )
    records, now = [], EPOCH
    for event in (started, CLAIMED, *events):
        if isinstance(event, timedelta):
            now += event
        else:
            records.append(Record.new("run:r", len(records) + 1, event, at=now))
    return fold(records)


def replied(text="", *tools, finish="stop"):
    calls = (
        ToolCall(id=str(n), name=name, arguments=json.dumps({})) for n, name in enumerate(tools)
    )
    message = AssistantMessage(text=text, tool_calls=tuple(calls))
    return run.ModelReplied(model="fake", message=message, finish=finish, tokens=Tokens())


def started(call, tool, attempt=1):
    effect = next(spec.effect for spec in TOOLS if spec.name == tool)
    return run.ToolStarted(call=call, tool=tool, effect=effect, attempt=attempt)

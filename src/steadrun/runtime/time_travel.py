"""Time travel: a run as it stood at one event, and a request as plain data."""

from contextlib import suppress
from typing import Any

from pydantic import BaseModel

from steadrun.errors import Refused
from steadrun.events.messages import AssistantMessage, Message, ToolMessage, UserMessage
from steadrun.events.request import ModelRequest
from steadrun.events.spending import Usage
from steadrun.events.store import Store
from steadrun.projections.memory.working import working_lines
from steadrun.projections.runs import history_before, read_until
from steadrun.projections.state import fold
from steadrun.runtime.reading import request_at


class Moment(BaseModel):
    event: dict[str, Any]
    usage: Usage
    rounds: int
    context_tokens: int
    calls: list[dict[str, str]]
    """The open round."""
    recalled: str
    working_memory: list[str]
    request_seq: int | None = None
    request: dict[str, Any] | None = None
    """The latest by then."""


def moment_of(store: Store, run_id: str, seq: int) -> Moment:
    records = read_until(store, run_id, seq)
    state = fold(records, history_before(store, records[0]))
    moment = Moment(
        event=records[-1].to_dict(),
        usage=state.spend.usage,
        rounds=state.spend.rounds,
        context_tokens=state.context_tokens,
        calls=[{"id": call.id, "tool": call.tool, "phase": call.phase} for call in state.calls],
        recalled=state.setup.recalled,
        working_memory=working_lines(state.past),
    )
    with suppress(Refused):  # No model had been asked yet.
        moment.request_seq, request = request_at(store, run_id, seq)
        moment.request = request_as_data(request)
    return moment


def request_as_data(request: ModelRequest) -> dict[str, Any]:
    preamble = request.preamble
    tools = preamble.tools if request.allow_tools else ()
    return {
        "model": request.model,
        "hash": request.hash,
        "instructions": preamble.instructions,
        "tools": [spec.model_dump(include={"name", "description", "parameters"}) for spec in tools],
        "sampling": {
            **preamble.sampling.model_dump(),
            "max_output_tokens": request.max_output_tokens,
        },
        "output_schema": preamble.output and preamble.output.json_schema,
        "messages": [_message(message) for message in request.messages],
    }


def _message(message: Message) -> dict[str, Any]:
    roles = {AssistantMessage: "assistant", ToolMessage: "tool", UserMessage: "user"}
    role = next(name for kind, name in roles.items() if isinstance(message, kind))
    hidden = {"ref"} if getattr(message, "native", None) else {"ref", "native"}
    return {"role": role, **message.model_dump(exclude=hidden)}

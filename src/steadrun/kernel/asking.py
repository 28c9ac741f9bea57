"""Asking a model: a request that the budget can pay for, and a reply that is fit to record."""

from dataclasses import replace

from steadrun.events.messages import AssistantMessage, UserMessage
from steadrun.events.profile import Sampling
from steadrun.events.request import ModelRequest, Preamble
from steadrun.events.run import ModelRequested, Purpose
from steadrun.events.transcript import transcript_of
from steadrun.kernel.commands import CallModel
from steadrun.kernel.funds import afford
from steadrun.kernel.steering import steering_of
from steadrun.projections.state import RunState


def ask(state: RunState, purpose: Purpose, then_close: bool) -> CallModel | None:
    """Ask the main model about the conversation."""
    preamble, allowed = state.setup.preamble, steering_of(state).tools_allowed(state)
    if allowed:
        preamble = replace(preamble, tools=tuple(t for t in preamble.tools if t.name in allowed))
    models = (state.profile.model, *state.profile.fallback)
    model, *fallback = models[min(state.progress.broken_calls, len(models) - 1) :]
    request = ModelRequest(
        model=model,
        preamble=preamble if purpose == "round" else _for_prose(preamble),
        messages=state.context,
        allow_tools=purpose == "round" and allowed != (),
        turn=state.spend.tally.model_calls,
        fallback=tuple(fallback),
        can_wait=state.profile.outage is not None,
    )
    return _command(state, request, purpose, then_close)


def ask_aside(state: RunState, purpose: Purpose, instructions: str, text: str) -> CallModel | None:
    """Ask the lite model something that stays out of the conversation."""
    request = ModelRequest(
        model=state.profile.lite_model or state.profile.model,
        preamble=Preamble(instructions, (), Sampling()),
        messages=transcript_of(UserMessage(text=text)),
        allow_tools=False,
        turn=state.spend.tally.model_calls,
    )
    return _command(state, request, purpose, then_close=True)


def _for_prose(preamble: Preamble) -> Preamble:
    return replace(preamble, output=None) if preamble.output else preamble


def _command(
    state: RunState, request: ModelRequest, purpose: Purpose, then_close: bool
) -> CallModel | None:
    if (affordable := afford(state, request, then_close)) is None:
        return None
    request, reserved, rationed = affordable
    rationed &= purpose in ("round", "summary")  # An aside that is cut is done without.
    event = ModelRequested(
        hash=request.hash,
        purpose=purpose,
        reserved=reserved,
        rationed=rationed,
        private=state.is_private,
    )
    return CallModel(event, request, state.spend.seconds_left(state.profile.budget))


def with_distinct_ids(message: AssistantMessage, request: ModelRequest) -> AssistantMessage:
    """Replace blank and repeated call ids, so that each result pairs with one call."""
    taken = {call.id for call in message.tool_calls}
    if len(taken) == len(message.tool_calls) and all(map(str.strip, taken)):
        return message
    seen: set[str] = set()
    calls = []
    for index, call in enumerate(message.tool_calls):
        usable = call.id.strip() and call.id not in seen
        seen.add(call.id)
        replacement = f"call_{request.hash[:16]}_{index}"
        calls.append(call if usable else call.model_copy(update={"id": replacement}))
    return message.model_copy(update={"tool_calls": tuple(calls)})

"""Hard caps, by reservation: nothing starts unless the most that it can cost is still there."""

import math
import re
import sys
from dataclasses import dataclass, replace

from steadrun.events.messages import files_in
from steadrun.events.profile import Profile
from steadrun.events.request import ModelRequest
from steadrun.events.spending import Budget, Cost
from steadrun.projections.children import unfinished
from steadrun.projections.state import RunState

SHORTEST_REPLY = 32
RATION, SMALLEST_RATION = 0.2, 256
CLOSING_REPLY = 128
CLOSING_NUDGE = 200
UNKNOWN_MAX_OUTPUT = 8192
CHAT_TEMPLATE = 48
HIDDEN_TOOL_PROMPT = 600
"""Anthropic adds a system prompt of its own to a request with tools."""
ATTACHMENT = 6000
"""The most that a picture costs, however few its bytes."""
_CLAUDE = re.compile(r"anthropic:|(?!(openai|openai-chat|ollama):).*claude")


@dataclass(frozen=True)
class Funds:
    """Infinite where there is no cap."""

    tokens: float
    usd: float

    def after(self, cost: Cost) -> "Funds":
        return Funds(self.tokens - cost.tokens, self.usd - cost.usd)

    def covers(self, cost: Cost) -> bool:
        return cost.tokens <= self.tokens and cost.usd <= self.usd

    def share(self, ways: int, at_least: Cost) -> "Funds":
        return Funds(
            min(self.tokens, max(self.tokens / ways, at_least.tokens)),
            min(self.usd, max(self.usd / ways, at_least.usd)),
        )

    def capping(self, budget: Budget) -> Budget:
        tokens = min(self.tokens, math.inf if budget.tokens is None else budget.tokens)
        usd = min(self.usd, math.inf if budget.usd is None else budget.usd)
        caps = {
            "tokens": None if tokens == math.inf else max(0, int(tokens)),
            "usd": None if usd == math.inf else max(0.0, usd),
        }
        return budget.model_copy(update=caps)


def funds_of(state: RunState) -> Funds:
    """Return what is neither spent nor granted to a child."""
    budget = state.profile.budget
    caps = (math.inf if cap is None else cap for cap in (budget.tokens, budget.usd))
    funds = Funds(*caps).after(state.ledger.charged)
    for child in unfinished(state.children) if budget.is_capped else ():
        granted = child.started.budget
        funds = funds.after(Cost(tokens=granted.tokens or 0, usd=granted.usd or 0))
    return funds


def price(profile: Profile, input_tokens: int, output_tokens: int) -> Cost:
    limits = profile.limits
    usd = input_tokens * (limits.input_usd or 0) + output_tokens * (limits.output_usd or 0)
    return Cost(tokens=input_tokens + output_tokens, usd=usd)


def closing_price(profile: Profile, reading: int) -> Cost:
    return price(profile, reading + CLOSING_NUDGE, CLOSING_REPLY)


def most_input(state: RunState, request: ModelRequest) -> int:
    """Bound a request's tokens: the vendor's last count, and one for each byte added since."""
    size, gauge = request.preamble.size + request.messages.size, state.conversation.gauge
    counted = sys.maxsize
    if gauge.size is not None and request.messages is state.context and size >= gauge.size:
        counted = gauge.tokens + size - gauge.size
        if not state.past.files:  # A picture among the new bytes costs far less than they say.
            return counted
    for item in (item for message in request.messages for item in files_in(message)):
        size += ATTACHMENT - (0 if "pdf" in item.media_type else len(item.data))
    return min(counted, size + overhead(state.profile))


def overhead(profile: Profile) -> int:
    hidden = profile.tools and any(map(_CLAUDE.match, profile.models))
    return CHAT_TEMPLATE + (HIDDEN_TOOL_PROMPT if hidden else 0)


def wanted_output(profile: Profile, request: ModelRequest) -> int:
    return request.max_output_tokens or profile.limits.max_output or UNKNOWN_MAX_OUTPUT


def payable_output(left: Funds, each: Cost) -> float:
    return min(left.tokens / each.tokens, left.usd / each.usd if each.usd else math.inf)


def afford(
    state: RunState, request: ModelRequest, then_close: bool
) -> tuple[ModelRequest, Cost | None, bool] | None:
    """Cap the request's output, and return it with its reservation and whether it is rationed.

    With `then_close`, leave enough for a closing summary, which reads this reply as input.
    """
    profile = state.profile
    if not profile.budget.is_capped:
        return request, None, False
    reading = most_input(state, request)
    left, each = funds_of(state).after(price(profile, reading, 0)), price(profile, 0, 1)
    if then_close:
        left = left.after(closing_price(profile, reading))
        each += price(profile, 1, 0)
    wanted = wanted_output(profile, request)
    payable = min(payable_output(left, each), wanted)
    if left.usd < 0 or payable < min(SHORTEST_REPLY, wanted):
        return None
    output = int(payable)
    if state.kernel >= 2 and not state.progress.needs_room:
        output = min(output, _ration(state))
    request = replace(request, output_cap=output, reserved=True)
    return request, price(profile, reading, output), output < int(payable)


def _ration(state: RunState) -> int:
    """A lost call costs all that it reserved, which must leave the run most of its funds."""
    tokens = min(payable_output(funds_of(state), price(state.profile, 0, 1)), sys.maxsize)
    return max(int(RATION * tokens), SMALLEST_RATION)

"""What a run has spent: rounds, working time, tokens and money."""

from dataclasses import dataclass, replace
from datetime import datetime

from steadrun.events import run
from steadrun.events.base import Decision, Outcome, Record, Value
from steadrun.events.profile import Budget


class Usage(Value):
    input_tokens: int = 0
    cached_input_tokens: int = 0
    output_tokens: int = 0
    model_calls: int = 0
    """Recorded replies."""
    tool_calls: int = 0
    """Calls that started; one that ran again counts once."""
    cost_usd: float | None = None
    """None unless the price of every reply is known."""


@dataclass(frozen=True, slots=True)
class Spend:
    usage: Usage
    rounds: int = 0
    seconds: float = 0
    out_of_time: bool = False
    clock: datetime | None = None
    """When the owner last wrote. A claim resets it, which leaves out time dead or waiting."""

    def seconds_left(self, budget: Budget) -> float | None:
        if budget.seconds is None:
            return None
        # Rounded, so that a call which used exactly its allowance leaves none.
        return 0 if self.out_of_time else max(0, round(budget.seconds - self.seconds, 3))


def evolve_spend(spend: Spend, record: Record) -> Spend:
    event = record.event
    if isinstance(event, run.RunClaimed):
        return replace(spend, clock=record.at)
    if not isinstance(event, (Decision, Outcome)):
        return spend
    usage, rounds, out_of_time = spend.usage, spend.rounds, spend.out_of_time
    worked = max(0, (record.at - (spend.clock or record.at)).total_seconds())
    match event:
        case run.ToolStarted(attempt=1):
            usage = usage.model_copy(update={"tool_calls": usage.tool_calls + 1})
        case run.ModelReplied():
            usage, worked = _with_reply(usage, event), event.seconds
            rounds += not event.message.is_empty
        case run.ModelFailed():
            worked = event.seconds
        case run.DeadlinePassed():
            out_of_time = True
    return Spend(usage, rounds, spend.seconds + worked, out_of_time, record.at)


def _with_reply(usage: Usage, reply: run.ModelReplied) -> Usage:
    before = usage.cost_usd if usage.model_calls else 0.0
    return Usage(
        input_tokens=usage.input_tokens + reply.tokens.input,
        cached_input_tokens=usage.cached_input_tokens + reply.tokens.cached_input,
        output_tokens=usage.output_tokens + reply.tokens.output,
        model_calls=usage.model_calls + 1,
        tool_calls=usage.tool_calls,
        cost_usd=None if before is None or reply.cost_usd is None else before + reply.cost_usd,
    )

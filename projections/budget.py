"""What a run has spent: rounds, working time, tokens and money."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from steadrun.events import run, tree
from steadrun.events.base import Decision, Event, Outcome, Record
from steadrun.events.spending import Budget, Cost, Usage

NOTHING = Cost()
UNUSED = Usage()


class Spend(NamedTuple):
    usage: Usage = UNUSED
    """The run's own, without its children's."""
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


def evolve_spend(spend: Spend, record: Record, aside: bool) -> Spend:
    event = record.event
    if isinstance(event, run.RunClaimed):
        return spend._replace(clock=record.at)
    if not isinstance(event, (Decision, Outcome)):
        return spend
    usage, rounds, out_of_time = spend.usage, spend.rounds, spend.out_of_time
    worked = max(0, (record.at - (spend.clock or record.at)).total_seconds())
    match event:
        case run.ToolStarted(attempt=1) | tree.ChildStarted(call=str()):
            usage = usage.model_copy(update={"tool_calls": usage.tool_calls + 1})
        case run.ModelReplied():
            usage, worked = usage + _usage_of(event), event.seconds
            rounds += not (aside or event.message.is_empty)
        case run.ModelFailed():
            worked = event.seconds
        case run.DeadlinePassed():
            out_of_time = True
    return Spend(usage, rounds, spend.seconds + worked, out_of_time, record.at)


def _usage_of(reply: run.ModelReplied) -> Usage:
    return Usage(
        input_tokens=reply.tokens.input,
        cached_input_tokens=reply.tokens.cached_input,
        output_tokens=reply.tokens.output,
        model_calls=1,
        cost_usd=reply.cost_usd,
    )


@dataclass(frozen=True, slots=True)
class Ledger:
    """What counts against the hard caps."""

    charged: Cost = NOTHING
    reserved: Cost | None = None
    """For the model call in flight."""


def evolve_ledger(ledger: Ledger, event: Event) -> Ledger:
    match event:
        case run.ModelRequested(reserved=Cost()):
            return Ledger(ledger.charged, event.reserved)
        case tree.ChildEnded():
            return Ledger(ledger.charged + event.charged, ledger.reserved)
    if (reserved := ledger.reserved) is None:
        return ledger
    match event:
        case run.ModelReplied() if event.tokens.input:
            usd = reserved.usd if event.cost_usd is None else event.cost_usd
            return Ledger(
                ledger.charged + Cost(tokens=event.tokens.input + event.tokens.output, usd=usd)
            )
        case run.ModelFailed() if event.failure.kind not in ("cancelled", "timeout", "unavailable"):
            return Ledger(ledger.charged)
        case run.ModelOutcome() | run.RunClaimed() | run.RunReleased():
            # The vendor may have billed it, and has not said how much.
            return Ledger(ledger.charged + reserved)
        case run.RunForked():
            return Ledger(ledger.charged)
    return ledger

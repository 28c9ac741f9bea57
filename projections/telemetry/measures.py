"""The metrics, and what each span and each wait adds to them."""

from collections.abc import Iterator
from dataclasses import dataclass

from steadrun.projections.telemetry.spans import INTERRUPTED, Attributes, Span

SECONDS = (*(0.01 * 2**n for n in range(16)), 1800, 3600, 14_400, 86_400)
TOKENS = tuple(4**n for n in range(14))


@dataclass(frozen=True)
class Metric:
    name: str
    unit: str
    description: str
    buckets: tuple[float, ...] | None = None
    """None makes it a counter."""


TOKEN_USAGE = Metric("gen_ai.client.token.usage", "{token}", "Tokens of a model call", TOKENS)
MODEL_TIME = Metric("gen_ai.client.operation.duration", "s", "A model call, retries too", SECONDS)
MODEL_QUEUE = Metric("steadrun.model.queue.duration", "s", "The wait for a provider", SECONDS)
COST = Metric("steadrun.model.cost", "{USD}", "What replies cost, where the price is known")
INCIDENTS = Metric("steadrun.model.incidents", "{incident}", "Retries, cooldowns and breakers")
TOOL_TIME = Metric("steadrun.tool.duration", "s", "A tool call", SECONDS)
RUN_TIME = Metric("steadrun.run.duration", "s", "A run from start to end, waits too", SECONDS)
RUN_QUEUE = Metric("steadrun.run.queue.duration", "s", "The wait for an actor", SECONDS)
TAKEOVERS = Metric("steadrun.run.takeovers", "{takeover}", "Runs claimed from a dead owner")
SCORES = Metric("steadrun.score", "1", "Scores of runs", tuple(n / 10 for n in range(11)))

# Few values each, unlike the ids of runs and sessions.
_LABELS = (
    "gen_ai.operation.name",
    "gen_ai.agent.name",
    "gen_ai.provider.name",
    "gen_ai.request.model",
    "gen_ai.tool.name",
    "gen_ai.evaluation.name",
    "steadrun.score.source",
    "steadrun.status",
)


@dataclass(frozen=True)
class Measure:
    metric: Metric
    value: float
    labels: Attributes


def measures_of(span: Span) -> Iterator[Measure]:
    if span.error == INTERRUPTED:  # Nobody knows how long it took.
        return
    labels = {name: span.attributes[name] for name in _LABELS if name in span.attributes}
    outcome: Attributes = {**labels, "error.type": span.error} if span.error else labels
    seconds = max(0, (span.end - span.start).total_seconds())
    if span.operation == "score":
        # A histogram takes no negative value.
        if (
            isinstance(value := span.attributes.get("gen_ai.evaluation.score.value"), float)
            and value >= 0
        ):
            yield Measure(SCORES, value, labels)
        return
    if span.operation != "chat":
        yield Measure(TOOL_TIME if span.operation == "execute_tool" else RUN_TIME, seconds, outcome)
        return
    numbers = {name: n for name, n in span.attributes.items() if isinstance(n, (int, float))}
    worked = numbers["steadrun.working_seconds"]
    yield Measure(MODEL_TIME, worked, outcome)
    yield Measure(MODEL_QUEUE, max(0, seconds - worked), labels)
    for side in ("input", "output"):
        if (tokens := numbers.get(f"gen_ai.usage.{side}_tokens")) is not None:
            yield Measure(TOKEN_USAGE, tokens, {**labels, "gen_ai.token.type": side})
    if (cost := numbers.get("steadrun.cost_usd")) is not None:
        yield Measure(COST, cost, labels)
    for incident in span.moments:
        yield Measure(INCIDENTS, 1, {**labels, "steadrun.incident": incident.name})

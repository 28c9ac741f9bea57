"""When to compress: rarely and in big steps, since each rewrite loses the vendor's cache."""

from steadrun.events.messages import AssistantMessage, Message, ToolMessage
from steadrun.events.run import ContextCompressed, ModelReplied, Stage
from steadrun.kernel.asking import ask_aside
from steadrun.kernel.commands import Command, Note
from steadrun.projections.compression import History, bulk, compressed, what_must_survive
from steadrun.projections.context import head_and_tail
from steadrun.projections.gauge import CHARACTERS_PER_TOKEN, context_budget
from steadrun.projections.state import RunState

THRESHOLDS: dict[Stage, float] = {"trim": 0.55, "merge": 0.70, "fold": 0.82, "squeeze": 1.0}
SUMMARY_THRESHOLD = 0.92
WORTHWHILE_SAVING = 0.15
"""Of the context, unless it no longer fits."""
SPENDING_PRESSURE = ((0.9, SUMMARY_THRESHOLD), (0.75, THRESHOLDS["fold"]))
"""From the share of the token cap that the next request would reach, to a usage."""

SUMMARY_INSTRUCTIONS = (
    "Sum up this earlier part of an agent's work, for the agent itself. Keep what it learned, what "
    "it did and what failed. Be brief. Copy each line under MUST KEEP word for word."
)


def overflowed(state: RunState) -> bool:
    failure = state.progress.failure
    return failure is not None and failure.kind == "context-overflow"


def make_room(state: RunState) -> Command | None:
    """Return the next stage that is due and saves enough. After an overflow, any saving will do."""
    tokens = state.context_tokens
    usage = (
        1.0 if overflowed(state) else max(tokens / context_budget(state.profile), _pressure(state))
    )
    if usage < THRESHOLDS["trim"]:
        return None
    history = state.history
    share = 1 if usage >= 1 else 1 - WORTHWHILE_SAVING
    for stage, threshold in THRESHOLDS.items():
        if usage < threshold or (smaller := compressed(history, stage)) == history.messages:
            continue
        if bulk(smaller) >= (target := bulk(history.messages) * share):
            continue
        if stage == "fold" and state.profile.compression.summarize:
            if usage < SUMMARY_THRESHOLD:
                return None
            if command := _summary(state, history, target):
                return command
        return Note(ContextCompressed(stage=stage, tokens=tokens))
    return None


def _pressure(state: RunState) -> float:
    if not (cap := state.profile.budget.tokens):
        return 0
    reach = (state.ledger.charged.tokens + state.context_tokens) / cap
    return next((usage for share, usage in SPENDING_PRESSURE if reach > share), 0)


def _summary(state: RunState, history: History, target: float) -> Command | None:
    """Ask for a summary, or use the one that came. None means that the tally must do instead."""
    progress, essentials = state.progress, what_must_survive(history.past)
    if progress.purpose != "compression" or progress.aside is None:
        room = int(context_budget(state.profile) * CHARACTERS_PER_TOKEN / 2)
        older = "\n".join(_line(message) for turn in history.split[0] for message in turn)
        text = "\n".join([head_and_tail(older, room), "", "MUST KEEP", *essentials])
        return ask_aside(state, "compression", SUMMARY_INSTRUCTIONS, text)
    reply = progress.aside
    whole = isinstance(reply, ModelReplied) and reply.finish == "stop" and history.summary.strip()
    faithful = all(line in history.summary for line in essentials)
    if whole and faithful and bulk(compressed(history, "summary")) < target:
        return Note(ContextCompressed(stage="summary", tokens=state.context_tokens))
    return None


def _line(message: Message) -> str:
    if isinstance(message, ToolMessage):
        return f"{message.tool} returned: {message.text}"
    if isinstance(message, AssistantMessage):
        calls = (f"{call.name}({call.arguments})" for call in message.tool_calls)
        return " ".join(["agent:", message.text, *calls])
    return f"user: {message.text}"

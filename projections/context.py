"""The model's context: the conversation as the next request will carry it."""

from steadrun.events import run
from steadrun.events.base import Event
from steadrun.events.knowledge import LEDGER_TOOL
from steadrun.events.messages import AssistantMessage, ToolMessage, UserMessage
from steadrun.events.profile import Profile
from steadrun.events.transcript import Transcript
from steadrun.features import feature
from steadrun.projections.calls import Call
from steadrun.projections.gauge import context_budget
from steadrun.projections.quota import ceiling

PAGING_TOOL = "meta_output"
SLACK = 200
"""Room for the few words that a tool adds to a result which it fitted to its quota."""


def evolve_context(context: Transcript, event: Event) -> Transcript:
    match event:
        case run.ModelReplied() if not event.message.is_empty:
            return context.plus(event.message)
        case run.ModelFailed() if event.partial.strip():
            return context.plus(AssistantMessage(text=event.partial))
        case run.Nudged():
            return context.plus(UserMessage(text=event.text))
        case run.RunEnded() if not isinstance(context.last, AssistantMessage):
            # The next run of the session then follows an ordinary reply.
            return context.plus(AssistantMessage(text=event.output))
    return context


def results_of(calls: tuple[Call, ...], profile: Profile) -> list[ToolMessage]:
    """Return a finished round's results in the calls' order, each cut to what can fit."""
    limit = ceiling(context_budget(profile), len(calls)) + SLACK
    pageable = profile.tool(PAGING_TOOL) is not None
    results = [shortened(call.result, limit, pageable) for call in calls if call.result]
    return list(map(feature("evidence_labels"), results)) if profile.tool(LEDGER_TOOL) else results


def shortened(result: ToolMessage, limit: int, pageable: bool) -> ToolMessage:
    if len(result.text) <= limit:
        return result
    hint = f'; {PAGING_TOOL}(call="{result.ref}") has them' if pageable else ""
    return result.model_copy(update={"text": head_and_tail(result.text, limit, hint)})


def head_and_tail(text: str, limit: int, hint: str = "") -> str:
    if len(text) <= limit:
        return text
    gap = f"\n[… some of {len(text):,} characters left out{hint} …]\n"
    kept = max(0, limit - len(gap))
    tail = kept // 4
    return text[: kept - tail] + gap + text[len(text) - tail :]

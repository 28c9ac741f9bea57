"""A run's spans, in the GenAI conventions. Each is whole, and comes with the event that ends it.

Without `content`, a span holds only names, kinds and numbers: no text of a user, a model, a tool
or an exception.
"""

import json
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime

from steadrun.events import run
from steadrun.events.base import Record, Signal
from steadrun.events.evaluation import Scored
from steadrun.events.messages import AssistantMessage
from steadrun.events.transcript import EMPTY
from steadrun.events.tree import ChildEnded
from steadrun.projections.state import RunState, begin, evolve
from steadrun.projections.telemetry.content import cut, instructions_json, messages_json
from steadrun.projections.telemetry.ids import Trace, span_id

Attributes = dict[str, str | int | float | bool | tuple[str, ...]]

MAX_MOMENTS = 128
INTERRUPTED = "interrupted"

_PROVIDERS = {
    "openai-chat": "openai",
    "gemini": "gcp.gemini",
    "vertex": "gcp.vertex_ai",
    "azure": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "mistral": "mistral_ai",
    "xai": "x_ai",
}
_MOMENTS = (
    Signal,
    run.RunClaimed,
    run.RunReleased,
    run.RunParked,
    run.CallSkipped,
    run.Nudged,
    run.ContextCompressed,
    run.DeadlinePassed,
)
_FIELDS_WITHOUT_CONTENT = ("call", "cause", "verdict", "stage")


@dataclass(frozen=True)
class Moment:
    name: str
    at: datetime
    attributes: Attributes


@dataclass
class Span:
    trace: Trace
    id: int
    parent: int | None
    operation: str
    subject: str
    start: datetime
    end: datetime
    attributes: Attributes
    moments: list[Moment] = field(default_factory=list)
    error: str | None = None
    """Its kind."""
    message: str | None = None


class RunSpans:
    """Takes a run's records in order, from the second on."""

    def __init__(
        self, first: Record, trace: Trace, parent: int | None, content: bool, tenant: str
    ) -> None:
        self.state: RunState = begin(first)
        self._tenant = tenant
        self._trace, self._id, self._parent, self._content = trace, span_id(first), parent, content
        self._began = self._latest = first.at
        self._forked_from: str | None = None
        self._moments: deque[Moment] = deque(maxlen=MAX_MOMENTS)
        self._chat: Span | None = None
        self._tools: dict[str, Span] = {}
        self._sent = EMPTY

    def add(self, record: Record) -> list[Span]:
        before, self.state = self.state, evolve(self.state, record)
        spans = [] if record.inherited else list(self._ended_by(record, before))
        self._latest = record.at
        return spans

    def _ended_by(self, record: Record, before: RunState) -> Iterator[Span]:
        event = record.event
        if (event.waits or isinstance(event, _MOMENTS)) and not isinstance(
            event, ChildEnded | Scored
        ):
            known = (name for name in _FIELDS_WITHOUT_CONTENT if hasattr(event, name))
            details: Attributes = {f"steadrun.{name}": getattr(event, name) for name in known}
            self._moments.append(Moment(record.kind, record.at, details))
        if isinstance(event, (run.RunClaimed, run.RunReleased, run.RunEnded)):
            yield from self._interrupted()
        match event:
            case run.RunForked():
                self._began, self._forked_from = record.at, event.source
            case run.RunRetried():
                self._id, self._began = span_id(record), record.at
                self._moments = deque([self._moments[-1]], MAX_MOMENTS)
            case run.ModelRequested():
                self._chat = self._open_chat(record, event)
            case run.ModelOutcome() if self._chat:
                span, self._chat = self._chat, None
                yield self._close_chat(span, record, event)
            case run.ToolStarted():
                self._tools[event.call] = self._open_tool(record, event, before)
            case run.ToolReturned() | run.ToolInterrupted() if event.call in self._tools:
                yield self._close_tool(self._tools.pop(event.call), record, event)
            case run.RunEnded():
                yield self._agent(record, event)
            case Scored():
                yield self._score(record, event)

    def _open(self, record: Record, operation: str, subject: str, more: Attributes) -> Span:
        attributes: Attributes = {
            "gen_ai.operation.name": operation,
            "gen_ai.agent.name": self.state.profile.name,
            "steadrun.run.id": record.run_id,
            "steadrun.tenant": self._tenant,
            "steadrun.seq": record.seq,
            **{
                f"steadrun.tag.{key}": value for key, value in self.state.setup.started.tags.items()
            },
            **more,
        }
        if session := self.state.setup.started.session:
            attributes["gen_ai.conversation.id"] = session
        if evaluation := self.state.setup.started.evaluation:
            attributes["steadrun.evaluation"] = evaluation
        place = self._trace, span_id(record), self._id
        return Span(*place, operation, subject, record.at, record.at, attributes)

    def _interrupted(self) -> Iterator[Span]:
        """What an owner left open ends at its last sign of life, not when another takes over."""
        for span in filter(None, [self._chat, *self._tools.values()]):
            span.end, span.error = self._latest, INTERRUPTED
            yield span
        self._chat, self._tools = None, {}

    def _open_chat(self, record: Record, event: run.ModelRequested) -> Span:
        profile, is_aside = self.state.profile, self.state.progress.is_aside
        span = self._open(record, "chat", "", {"steadrun.purpose": event.purpose})
        _name_model(span, (is_aside and profile.lite_model) or profile.model)
        if self._content and not is_aside:
            # Only what is new, so that a trace grows no faster than its log.
            context = self.state.context
            span.attributes["gen_ai.input.messages"] = messages_json(
                context.since(self._sent) or context
            )
            self._sent = context
        return span

    def _close_chat(self, span: Span, record: Record, event: run.ModelOutcome) -> Span:
        span.end = record.at
        span.attributes["steadrun.working_seconds"] = event.seconds
        for incident in event.incidents:
            detail: Attributes = {"steadrun.detail": incident.detail} if self._content else {}
            span.moments.append(Moment(incident.kind, record.at, detail))
        if isinstance(event, run.ModelFailed):
            self._fail(span, event.failure.kind, event.failure.message)
        elif isinstance(event, run.ModelReplied):
            _name_model(span, event.model)
            finish = "tool_call" if event.message.tool_calls else event.finish
            span.attributes |= {
                "gen_ai.response.finish_reasons": (finish,),
                "gen_ai.usage.input_tokens": event.tokens.input,
                "gen_ai.usage.output_tokens": event.tokens.output,
                "gen_ai.usage.cache_read.input_tokens": event.tokens.cached_input,
                "gen_ai.usage.cache_creation.input_tokens": event.tokens.cache_write,
                # Its name since the conventions moved to a repository of their own.
                "gen_ai.usage.cache_write.input_tokens": event.tokens.cache_write,
            }
            if event.cost_usd is not None:
                span.attributes["steadrun.cost_usd"] = event.cost_usd
            if self._content:
                reply = messages_json([event.message], finish_reason=finish)
                span.attributes["gen_ai.output.messages"] = reply
        return span

    def _open_tool(self, record: Record, event: run.ToolStarted, before: RunState) -> Span:
        attributes: Attributes = {
            "gen_ai.tool.name": event.tool,
            "gen_ai.tool.type": "function",
            "gen_ai.tool.call.id": event.call,
            "steadrun.tool.effect": event.effect,
            "steadrun.tool.attempt": event.attempt,
        }
        if self._content:
            arguments = next(call.arguments for call in before.calls if call.id == event.call)
            attributes["gen_ai.tool.call.arguments"] = cut(
                json.dumps(arguments, ensure_ascii=False)
            )
        return self._open(record, "execute_tool", event.tool, attributes)

    def _close_tool(
        self, span: Span, record: Record, event: run.ToolReturned | run.ToolInterrupted
    ) -> Span:
        span.end = record.at
        if isinstance(event, run.ToolInterrupted):
            span.error = "timeout"
        elif event.failure:
            self._fail(span, event.failure, event.output)
        elif self._content:
            span.attributes["gen_ai.tool.call.result"] = cut(event.output)
        return span

    def _agent(self, record: Record, event: run.RunEnded) -> Span:
        profile = self.state.profile
        span = self._open(
            record,
            "invoke_workflow" if profile.is_workflow else "invoke_agent",
            profile.name,
            {"steadrun.status": event.status},
        )
        span.id, span.parent, span.start = self._id, self._parent, self._began
        span.moments = list(self._moments)
        span.attributes["steadrun.reason"] = event.reason
        if self._forked_from:
            span.attributes["steadrun.forked_from"] = self._forked_from
        if event.status in ("error", "timeout"):
            error = event.error
            self._fail(span, *((error.kind, error.message) if error else (event.status, None)))
        if self._content:
            answer = [AssistantMessage(text=event.output)]
            span.attributes |= {
                "gen_ai.system_instructions": instructions_json(profile.instructions),
                "gen_ai.input.messages": messages_json([self.state.setup.prompt]),
                "gen_ai.output.messages": messages_json(answer, finish_reason="stop"),
            }
        return span

    def _score(self, record: Record, event: Scored) -> Span:
        """The conventions have an event for it, which needs a span since the run's has ended."""
        said: Attributes = {
            "gen_ai.evaluation.name": event.name,
            "steadrun.score.source": event.source,
        }
        if event.value is not None:
            said["gen_ai.evaluation.score.value"] = event.value
        if self._content and event.note:
            said["gen_ai.evaluation.explanation"] = cut(event.note)
        span = self._open(record, "score", event.name, said)
        span.moments.append(Moment("gen_ai.evaluation.result", record.at, said))
        if event.value is None:
            self._fail(span, "scorer_failure", event.note)
        return span

    def _fail(self, span: Span, kind: str, message: str | None) -> None:
        span.error, span.message = kind, cut(message) if message and self._content else None


def _name_model(span: Span, model: str) -> None:
    vendor, _, name = model.partition(":")
    span.subject = span.attributes["gen_ai.request.model"] = name or vendor
    span.attributes["gen_ai.provider.name"] = _PROVIDERS.get(vendor, vendor)

"""One run's updates as AG-UI's events, in an order that its clients accept."""

from collections.abc import Iterator
from typing import Any

from ag_ui import core

from steadrun.events import run
from steadrun.events.base import Record
from steadrun.events.conversation import HandedOff
from steadrun.projections.chat import ChatMessage, Narrator, call_id, reply_id
from steadrun.projections.result import Result
from steadrun.scheduler.text import TextDelta
from steadrun.server.ag_ui.interrupts import interrupt_of


class Translator:
    def __init__(self, narrator: Narrator) -> None:
        self._narrator, self._run_id = narrator, narrator.state.run_id
        self._open: str | None = None
        self._begun: dict[str, str] = {}
        """For each reply, the id that it last had: one that replaces another needs a new one."""

    def events_of(self, update: Record | TextDelta) -> Iterator[core.BaseEvent]:
        if isinstance(update, TextDelta):
            # A turn that took over another's ending has nothing more to say.
            if update.answers and not self._narrator.state.hearing.answered:
                yield from self._text(update)
            return
        if isinstance(event := update.event, run.ToolProgressed):
            about = {"toolCallId": call_id(update.run_id, event.call), "data": event.progress}
            yield core.CustomEvent(name="steadrun.progress", value=about)
        if update.run_id != self._run_id or update.seq <= self._narrator.state.seq:
            return
        if isinstance(event, (run.ModelOutcome, run.RunEnded)):
            yield from self.close()
        if isinstance(event, HandedOff):
            yield core.CustomEvent(name="steadrun.handoff", value={"agent": event.agent})
        for message in self._narrator.add(update):
            yield from self._calls_in(message)

    def close(self) -> Iterator[core.BaseEvent]:
        if self._open:
            yield core.TextMessageEndEvent(message_id=self._open)
        self._open = None

    def _text(self, delta: TextDelta) -> Iterator[core.BaseEvent]:
        if delta.offset == 0:
            yield from self.close()
            name = reply_id(delta.run_id, delta.seq)
            self._open = self._begun[name] = (
                f"{self._begun[name]}'" if name in self._begun else name
            )
            speaker = self._narrator.state.profile.name
            yield core.TextMessageStartEvent(message_id=self._open, role="assistant", name=speaker)
        if delta.text and self._open:
            yield core.TextMessageContentEvent(message_id=self._open, delta=delta.text)

    def _calls_in(self, message: ChatMessage) -> Iterator[core.BaseEvent]:
        parent = self._begun.get(message.id, message.id)
        for call in message.calls:
            yield core.ToolCallStartEvent(
                tool_call_id=call.id, tool_call_name=call.tool, parent_message_id=parent
            )
            yield core.ToolCallArgsEvent(tool_call_id=call.id, delta=call.as_json)
            yield core.ToolCallEndEvent(tool_call_id=call.id)
        if message.call_id:
            yield core.ToolCallResultEvent(
                message_id=message.id,
                tool_call_id=message.call_id,
                content=message.text,
                role="tool",
            )


def ending_of(result: Result | None, thread_id: str, run_id: str) -> core.BaseEvent:
    """Exactly one of these closes a stream."""
    ids: dict[str, Any] = {"thread_id": thread_id, "run_id": run_id}
    if result is None or result.status == "success":
        data = (
            None
            if result is None or isinstance(result.output, str)
            else result.model_dump(mode="json")["output"]
        )
        return core.RunFinishedEvent(**ids, result=data, outcome=core.RunFinishedSuccessOutcome())
    if result.undecided:
        interrupts = [interrupt_of(result.run_id, item) for item in result.undecided]
        outcome = core.RunFinishedInterruptOutcome(interrupts=interrupts)
        return core.RunFinishedEvent(**ids, outcome=outcome)
    if result.status == "aborted":
        return core.RunFinishedEvent(**ids, outcome=core.RunFinishedCancelledOutcome())
    if result.pending:
        item = result.pending[0]
        message = f"The run waits ({item.kind}), and will go on by itself. {item.reason or ''}"
        return core.RunErrorEvent(message=message.strip(), code=f"waiting:{item.kind}")
    message = result.error.message if result.error else result.status
    return core.RunErrorEvent(message=message, code=result.reason)

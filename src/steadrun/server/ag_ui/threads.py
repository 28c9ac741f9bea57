"""Taking a request on a thread. Of a client's history, only new messages of the user's count."""

import base64
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from hashlib import sha256
from itertools import takewhile
from typing import Any

from ag_ui import core

from steadrun.errors import Refused, SetupError
from steadrun.events.run import run_stream
from steadrun.events.store import Store
from steadrun.projections.chat import ADDED, ChatMessage
from steadrun.projections.result import result_of
from steadrun.projections.sessions import head_of, recent_turns
from steadrun.projections.state import RunState
from steadrun.runtime.starting import RunOptions, check_name
from steadrun.server.ag_ui.interrupts import interrupt_id, request_of
from steadrun.server.service import Service

LONGEST_MESSAGE_ID = 150
MOST_NEW_MESSAGES = 20


@dataclass(frozen=True)
class Thread:
    service: Service
    name: str

    @property
    def _suffix(self) -> str:
        return f"@{sha256(self.name.encode()).hexdigest()[:12]}"

    def run_id_of(self, message_id: str) -> str:
        """The same message is the same run, however often a client sends it."""
        is_usable = message_id.isprintable() and len(message_id) <= LONGEST_MESSAGE_ID
        digest = sha256(message_id.encode(errors="replace")).hexdigest()
        return (message_id if is_usable else digest) + self._suffix

    def shown(self, message: ChatMessage) -> Any:
        """A user's message goes back under the id that the client gave it."""
        name, text = message.id.removesuffix(self._suffix), message.text
        if message.role == "user":
            return core.UserMessage(
                id=name, content="\n".join([text, *(f"[{it}]" for it in message.files)])
            )
        if message.role == "tool":
            error = text if message.failed else None
            return core.ToolMessage(
                id=name, content=text, tool_call_id=str(message.call_id), error=error
            )
        calls = [
            core.ToolCall(id=it.id, function=core.FunctionCall(name=it.tool, arguments=it.as_json))
            for it in message.calls
        ]
        return core.AssistantMessage(
            id=name, content=text or None, name=message.agent, tool_calls=calls or None
        )

    def unfinished(self) -> list[RunState]:
        """Oldest first."""
        store = self.service.store
        recent = recent_turns(store, head_of(store, self.name).run_id)
        return [turn for turn in reversed(recent) if not turn.ending]

    def take(self, agent: str, asked: core.RunAgentInput) -> dict[str, int]:
        """Record what is new. Return the turns to follow, each with its last event that is old."""
        check_name("the thread", self.name)
        new, ahead = self._new_messages(asked.messages), self.unfinished()
        waiting = result_of(self.service.store, ahead[0]).undecided if ahead else []
        if asked.resume:
            if new:
                raise Refused(
                    "send a new message after the answers to the interrupts, not with them"
                )
            return self._resume(asked.resume, ahead)
        if new and waiting:
            raise Refused("the thread waits on an interrupt: answer it with `resume` first")
        given = asked.forwarded_props if isinstance(asked.forwarded_props, dict) else {}
        for message in new:
            text, files = _content_of(message)
            options = RunOptions(
                session=self.name, attachments=files, busy=given.get("busy") or "queue"
            )
            options |= {"variables": given.get("variables"), "tags": given.get("tags")}
            self.service.start(agent, text, self.run_id_of(message.id), True, options)
        turns = [turn.run_id for turn in ahead] + [self.run_id_of(it.id) for it in new]
        return dict.fromkeys(turns, 0)

    def _new_messages(self, messages: Sequence[Any]) -> list[Any]:
        last = list(
            takewhile(lambda it: it.role == "user" and self._is_new(it.id), reversed(messages))
        )
        if len(last) > MOST_NEW_MESSAGES:
            raise SetupError(f"a request brings at most {MOST_NEW_MESSAGES} new messages")
        return last[::-1]

    def _is_new(self, message_id: str) -> bool:
        if message_id.startswith(ADDED):
            return False
        store = self.service.store
        theirs = _first_event(store, message_id) if message_id.isprintable() else None
        is_a_turn = getattr(theirs, "session", None) == self.name
        return not (is_a_turn or _first_event(store, self.run_id_of(message_id)))

    def _resume(self, entries: Sequence[core.ResumeEntry], ahead: list[RunState]) -> dict[str, int]:
        """An answer that comes again changes nothing. Each open interrupt needs one."""
        self.service.caller.require("decide")
        first, answers = next(iter(ahead), None), {it.interrupt_id: it for it in entries}
        open_ones = (
            {
                interrupt_id(first.run_id, item.id): item
                for item in result_of(self.service.store, first).undecided
            }
            if first
            else {}
        )
        for name in answers.keys() - open_ones.keys():
            run_id = name.rpartition("#")[0]
            started = _first_event(self.service.store, run_id) if run_id.isprintable() else None
            if getattr(started, "session", None) != self.name:
                raise Refused(f"the thread has no interrupt {name[:200]!r}")
        if first is None or not answers.keys() & open_ones.keys():
            return dict.fromkeys((turn.run_id for turn in ahead), 0)
        for name in sorted(open_ones.keys() - answers.keys()):
            raise Refused(f"the interrupt {name} has no answer: `resume` must cover them all")
        requests = [request_of(item, answers[name]) for name, item in open_ones.items()]
        cancels = [request for request in requests if request.verb == "cancel"]
        for request in cancels[:1] or requests:
            self.service.signal(first.run_id, request, stream=True)
        return {turn.run_id: turn.seq if turn is first else 0 for turn in ahead}


def _first_event(store: Store, run_id: str) -> object:
    return next((record.event for record in store.read(run_stream(run_id), limit=1)), None)


def _content_of(message: Any) -> tuple[str, list[bytes]]:
    if isinstance(message.content, str):
        return message.content, []
    texts = (part.text for part in message.content if part.type == "text")
    return "\n".join(texts), list(_files_in(message.content))


def _files_in(parts: Sequence[Any]) -> Iterator[bytes]:
    for part in (part for part in parts if part.type != "text"):
        if not isinstance(source := getattr(part, "source", None), core.DataSource):
            raise SetupError("a file must come as data: the server fetches no address")
        try:
            yield base64.b64decode(source.value, validate=True)
        except ValueError:
            raise SetupError("a file's data must be base64") from None

"""The provider's end of its lines to the run actors.

One exchange brings all of an actor's new questions, and takes back all that is ready for it. A
question holds only the messages that are new, so a step costs the same however long the run is.
"""

import asyncio
import secrets
import time
from collections import OrderedDict
from dataclasses import dataclass, field, replace

from steadrun.errors import explain
from steadrun.events.failures import Failure
from steadrun.events.messages import Message
from steadrun.events.request import ModelRequest
from steadrun.events.run import ModelFailed, ModelReplied
from steadrun.providers.endpoints import Terms
from steadrun.providers.model import OnText
from steadrun.providers.provider import Provider

REMEMBERED_BYTES = 256_000_000
SILENT_LINE_SECONDS = 3600

Answer = ModelReplied | ModelFailed | None
"""None if the switchboard has forgotten the request that a sequel continues."""
Piece = tuple[int, str]


@dataclass(frozen=True, slots=True)
class Sequel:
    added: list[Message]
    rest: ModelRequest
    """With no preamble and no messages."""


@dataclass(frozen=True, slots=True)
class ModelCall:
    conversation: str
    request: ModelRequest | Sequel
    seconds: float | None
    stream: bool
    terms: Terms | None


@dataclass(frozen=True, slots=True)
class Request:
    line: str
    turn: int
    session: str | None
    """The one that took the questions which the caller still waits on."""
    questions: list[tuple[int, ModelCall | None]]
    """By number. None withdraws one."""


@dataclass(frozen=True, slots=True)
class Response:
    session: str
    news: list[tuple[int, Piece | Answer]]


@dataclass
class _Session:
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    turn: int = 0
    heard_at: float = 0
    calls: dict[int, asyncio.Task[None]] = field(default_factory=dict)
    news: list[tuple[int, Piece | Answer]] = field(default_factory=list)
    changed: asyncio.Event = field(default_factory=asyncio.Event)

    def post(self, number: int, item: Piece | Answer) -> None:
        self.news.append((number, item))
        self.changed.set()


class ProviderServer:
    def __init__(self, provider: Provider) -> None:
        self._provider = provider
        self._sessions: dict[str, _Session] = {}
        self._latest: OrderedDict[str, ModelRequest] = OrderedDict()
        self._bytes = 0

    async def exchange(self, said: Request) -> Response | None:
        """Wait for news, or for the line's next turn. None means that its questions are lost."""
        session = self._sessions.get(said.line) or self._open(said.line)
        if said.session not in (None, session.id):
            return None
        session.turn, session.heard_at = max(session.turn, said.turn), time.monotonic()
        session.changed.set()
        for number, question in said.questions:
            if question:
                session.calls[number] = asyncio.create_task(self._take(session, number, question))
            elif call := session.calls.pop(number, None):
                call.cancel()
        while session.turn == said.turn and session.calls and not session.news:
            session.changed.clear()
            await session.changed.wait()
        if session.turn != said.turn:
            return Response(session.id, [])
        news, session.news = session.news, []
        return Response(session.id, news)

    def _open(self, line: str) -> _Session:
        long_ago = time.monotonic() - SILENT_LINE_SECONDS
        self._sessions = {
            name: it for name, it in self._sessions.items() if it.calls or it.heard_at > long_ago
        }
        return self._sessions.setdefault(line, _Session())

    async def _take(self, session: _Session, number: int, question: ModelCall) -> None:
        on_text = (lambda *piece: session.post(number, piece)) if question.stream else None
        try:
            answer = await self._answer(question, on_text)
        except Exception as error:
            answer = ModelFailed(failure=Failure(kind="internal-error", message=explain(error)))
        session.calls.pop(number, None)
        session.post(number, answer)

    async def _answer(self, question: ModelCall, on_text: OnText | None) -> Answer:
        request, earlier = question.request, self._forget(question.conversation)
        if isinstance(request, Sequel):
            if earlier is None:
                return None
            messages = earlier.messages.plus(*request.added)
            request = replace(request.rest, preamble=earlier.preamble, messages=messages)
        answer = await self._provider.ask(request, question.seconds, on_text, question.terms)
        if isinstance(answer, ModelReplied) and answer.message.tool_calls:
            self._latest[question.conversation] = request
            self._bytes += request.messages.size
            while self._bytes > REMEMBERED_BYTES:
                self._forget(next(iter(self._latest)))
        return answer

    def _forget(self, conversation: str) -> ModelRequest | None:
        request = self._latest.pop(conversation, None)
        self._bytes -= request.messages.size if request else 0
        return request

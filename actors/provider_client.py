"""A run actor's line to a provider, which all its runs share, and one run's use of it."""

import asyncio
import secrets
import time
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import replace
from itertools import count

from steadrun.actors.messages import Lost
from steadrun.actors.provider_server import Answer, ModelCall, Request, Response, Sequel
from steadrun.events.failures import Failure
from steadrun.events.profile import Sampling
from steadrun.events.request import ModelRequest, Preamble
from steadrun.events.run import Incident, ModelFailed, ModelReplied
from steadrun.events.transcript import EMPTY
from steadrun.providers.endpoints import Terms
from steadrun.providers.model import OnText

RESTART_PATIENCE_SECONDS = 30
NO_PREAMBLE = Preamble("", (), Sampling())
RESTARTED = Incident(kind="provider_restarts", detail="the provider actor died during the call")

Exchange = Callable[[Request], Awaitable[Response | None]]
"""Returns None if the provider died."""


class ProviderClient:
    def __init__(self, exchange: Exchange) -> None:
        self._exchange = exchange
        self._numbers = count()
        self._listening: asyncio.Task[None] | None = None
        self._reset()

    def _reset(self) -> None:
        self._name = secrets.token_hex(8)
        self._session: str | None = None
        self._waiting: dict[int, tuple[asyncio.Future[Answer], OnText | None]] = {}
        self._unsent: list[tuple[int, ModelCall | None]] = []
        self._replies: deque[Awaitable[Response | None]] = deque()

    async def put(self, question: ModelCall, on_text: OnText | None) -> Answer:
        """Raise Lost if the provider dies first."""
        if not self._waiting:
            self._session = None  # With nothing to lose, a restart is no news.
        number, answer = next(self._numbers), asyncio.get_running_loop().create_future()
        self._waiting[number] = answer, on_text
        self._say(number, question)
        try:
            result: Answer = await answer
        except asyncio.CancelledError:
            if self._waiting.pop(number, None):
                self._say(number, None)
            raise
        return result

    def _say(self, number: int, question: ModelCall | None) -> None:
        if not self._unsent:
            # After the other runs that the same commit woke.
            asyncio.get_running_loop().call_soon(self._flush)
        self._unsent.append((number, question))

    def _flush(self) -> None:
        if self._unsent or (self._waiting and not self._replies):
            said = Request(self._name, next(self._numbers), self._session, self._unsent)
            self._unsent = []
            self._replies.append(asyncio.ensure_future(self._exchange(said)))
            self._listening = self._listening or asyncio.create_task(self._listen())

    async def _listen(self) -> None:
        """Take the replies in turn, which keeps streamed text in order."""
        try:
            while self._replies:
                heard = await self._replies[0]
                if heard is None:
                    raise Lost
                self._replies.popleft()
                self._hear(heard)
                self._flush()
        except Exception as error:
            self._fail(error)
        finally:
            self._listening = None

    def _hear(self, heard: Response) -> None:
        self._session = heard.session
        for number, item in heard.news:
            answer, on_text = self._waiting.get(number, (None, None))
            if answer is None or answer.done():
                continue
            if not isinstance(item, tuple):
                del self._waiting[number]
                answer.set_result(item)
            elif on_text:
                on_text(*item)

    def _fail(self, error: Exception) -> None:
        for answer, _ in self._waiting.values():
            if not answer.done():
                answer.set_exception(error)
        self._reset()


class Conversation:
    """The `Model` of one run."""

    def __init__(self, line: ProviderClient, terms: Terms | None = None) -> None:
        self._line, self._name, self._terms = line, secrets.token_hex(8), terms
        self._previous: ModelRequest | None = None

    async def ask(
        self, request: ModelRequest, seconds: float | None, on_text: OnText | None
    ) -> ModelReplied | ModelFailed:
        give_up_at = None
        while True:
            question = ModelCall(
                self._name, self._shortened(request), seconds, bool(on_text), self._terms
            )
            self._previous = None
            try:
                answer = await self._line.put(question, on_text)
            except Lost:
                if request.reserved:
                    await asyncio.sleep(0.2)
                    died = Failure(kind="unavailable", message=f"{RESTARTED.detail}.")
                    return ModelFailed(failure=died, billed=True, incidents=(RESTARTED,))
                give_up_at = give_up_at or time.monotonic() + RESTART_PATIENCE_SECONDS
                if time.monotonic() > give_up_at:
                    message = "the provider actor keeps dying."
                    return ModelFailed(failure=Failure(kind="host-failure", message=message))
                await asyncio.sleep(0.2)
                continue
            if answer is not None:
                self._previous = request
                if give_up_at:
                    return answer.model_copy(update={"incidents": (RESTARTED, *answer.incidents)})
                return answer

    def _shortened(self, request: ModelRequest) -> ModelRequest | Sequel:
        before = self._previous
        if before and before.preamble is request.preamble and before.model == request.model:
            added = request.messages.since(before.messages)
            if added is not None:
                return Sequel(added, replace(request, preamble=NO_PREAMBLE, messages=EMPTY))
        return request

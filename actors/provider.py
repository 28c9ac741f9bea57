"""The provider actor, and the model through which a run reaches it.

A run sends only the messages that are new since its last request, so a step costs the same
however long the conversation is.
"""

import asyncio
import secrets
import time
from collections import OrderedDict
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import version
from typing import Any

import ray
from ray.exceptions import RayActorError

from steadrun.events.failures import Failure
from steadrun.events.messages import Message
from steadrun.events.profile import Sampling
from steadrun.events.request import ModelRequest, Preamble
from steadrun.events.run import Incident, ModelFailed, ModelReplied
from steadrun.events.transcript import EMPTY
from steadrun.providers.endpoints import Endpoint
from steadrun.providers.model import OnText
from steadrun.providers.provider import Provider, ProviderStatus

NAMESPACE = "steadrun"
REMEMBERED_BYTES = 256_000_000
RESTART_PATIENCE_SECONDS = 30

Answer = ModelReplied | ModelFailed | None
"""None if the actor has forgotten the request that a sequel continues."""

NO_PREAMBLE = Preamble("", (), Sampling())
RESTARTED = Incident(kind="provider_restarts", detail="the provider actor died during the call")


@dataclass(frozen=True, slots=True)
class Sequel:
    added: list[Message]
    rest: ModelRequest
    """With no preamble and no messages."""


@dataclass(frozen=True, slots=True)
class Question:
    conversation: str
    request: ModelRequest | Sequel
    seconds: float | None


class ProviderActor:
    def __init__(self, endpoint: Endpoint) -> None:
        self._provider = Provider(endpoint)
        self._latest: OrderedDict[str, ModelRequest] = OrderedDict()
        self._bytes = 0

    async def status(self) -> ProviderStatus:
        return self._provider.status()

    async def ask(self, question: Question) -> Answer:
        return await self._answer(question, None)

    async def stream(self, question: Question) -> AsyncIterator[list[tuple[int, str] | Answer]]:
        """Yield pieces of text, as many at a time as have come, and last the answer."""
        items: asyncio.Queue[tuple[int, str] | None] = asyncio.Queue()
        answer = asyncio.create_task(self._answer(question, lambda *piece: items.put_nowait(piece)))
        answer.add_done_callback(lambda _: items.put_nowait(None))
        try:
            while True:
                batch = [await items.get(), *(items.get_nowait() for _ in range(items.qsize()))]
                if batch[-1] is None:
                    yield [*batch[:-1], answer.result()]
                    return
                yield [*batch]
        finally:
            answer.cancel()

    async def _answer(self, question: Question, on_text: OnText | None) -> Answer:
        request, earlier = question.request, self._forget(question.conversation)
        if isinstance(request, Sequel):
            if earlier is None:
                return None
            messages = earlier.messages.plus(*request.added)
            request = replace(request.rest, preamble=earlier.preamble, messages=messages)
        answer = await self._provider.ask(request, question.seconds, on_text)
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


def start_provider(endpoint: Endpoint, shared: bool) -> object:
    """Return a handle to the endpoint's one actor. A `shared` one outlives this process."""
    options: dict[str, Any] = {"num_cpus": 0, "enable_task_events": False, "max_concurrency": 10**5}
    actor: Any = ray.remote(max_restarts=-1, **options)(ProviderActor)
    naming = {"name": name_of(endpoint), "namespace": NAMESPACE, "get_if_exists": True}
    return actor.options(**naming, lifetime="detached" if shared else None).remote(endpoint)


def statuses_of(actors: list[Any]) -> list[ProviderStatus]:
    """Leave out one that is restarting."""
    answered, _ = ray.wait(
        [actor.status.remote() for actor in actors], num_returns=len(actors), timeout=2
    )
    found = []
    for answer in answered:
        with suppress(RayActorError):
            found.append(ray.get(answer))
    return found


def name_of(endpoint: Endpoint) -> str:
    """With the release, so that during an upgrade each talks to an actor of its own code."""
    return f"{endpoint.name}-{_release()}"


@cache
def _release() -> str:
    return version("steadrun")


@cache
def _provider_named(name: str) -> Any:
    return ray.get_actor(name, NAMESPACE)


class RemoteModel:
    """One run's line to a provider actor. It knows the actor's name, and not its key."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._conversation = secrets.token_hex(8)
        self._previous: ModelRequest | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return RemoteModel, (self._name,)

    async def ask(
        self, request: ModelRequest, seconds: float | None, on_text: OnText | None
    ) -> ModelReplied | ModelFailed:
        give_up_at = None
        while True:
            question = Question(self._conversation, self._shortened(request), seconds)
            self._previous = None
            try:
                answer = await self._put(question, on_text)
            except RayActorError:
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

    async def _put(self, question: Question, on_text: OnText | None) -> Answer:
        actor, answer = _provider_named(self._name), None
        reference = (actor.stream if on_text else actor.ask).remote(question)
        try:
            if on_text is None:
                answer = await reference
            else:
                async for batch in reference:
                    for item in await batch:
                        if isinstance(item, tuple):
                            on_text(*item)
                        else:
                            answer = item
        except asyncio.CancelledError:
            ray.cancel(reference)
            raise
        return answer

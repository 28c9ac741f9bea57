"""The provider actor, and the model through which a run reaches it."""

import os
import pickle
from contextlib import suppress
from functools import cache, cached_property, partial
from importlib.metadata import version
from typing import Any

import ray
from ray.exceptions import RayActorError

from steadrun.actors.provider_client import Conversation, ProviderClient
from steadrun.actors.provider_server import ProviderServer, Request, Response
from steadrun.actors.workspace import Workspace
from steadrun.events.request import ModelRequest
from steadrun.events.run import ModelFailed, ModelReplied
from steadrun.garbage import spare_the_collector
from steadrun.providers.endpoints import Endpoint, Terms
from steadrun.providers.model import OnText
from steadrun.providers.provider import Provider, ProviderStatus

NAMESPACE = "steadrun"


class ProviderActor:
    def __init__(self, endpoint: Endpoint, workspace: Workspace | None) -> None:
        if workspace:
            with suppress(OSError):  # After a restart, the folder may be gone.
                workspace.enter()
        self._provider = Provider(endpoint)
        self._switchboard = ProviderServer(self._provider)
        spare_the_collector()

    async def status(self) -> ProviderStatus:
        return self._provider.status()

    async def exchange(self, said: bytes) -> bytes:
        # Plain pickles, which cost a fraction of Ray's own.
        return pickle.dumps(await self._switchboard.exchange(pickle.loads(said)))


def start_provider(endpoint: Endpoint, shared: bool) -> object:
    """Return a handle to the endpoint's one actor. A `shared` one outlives this process."""
    options: dict[str, Any] = {"num_cpus": 0, "enable_task_events": False, "max_concurrency": 10**5}
    actor: Any = ray.remote(max_restarts=-1, **options)(ProviderActor)
    naming = {"name": name_of(endpoint), "namespace": NAMESPACE, "get_if_exists": True}
    # A credential chain reads the user's home and variables, which Ray's processes lack.
    workspace = Workspace.here(os.getcwd()) if endpoint.finds_credentials else None
    actor = actor.options(**naming, lifetime="detached" if shared else None)
    return actor.remote(endpoint, workspace)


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


class RemoteModel:
    """One run's way to a provider actor. It knows the actor's name, and not its key."""

    def __init__(self, name: str, terms: Terms) -> None:
        self._name, self._terms = name, terms

    def __reduce__(self) -> tuple[Any, ...]:
        return RemoteModel, (self._name, self._terms)

    @cached_property
    def _conversation(self) -> Conversation:
        return Conversation(_client_of(self._name), self._terms)

    async def ask(
        self, request: ModelRequest, seconds: float | None, on_text: OnText | None
    ) -> ModelReplied | ModelFailed:
        return await self._conversation.ask(request, seconds, on_text)


@cache
def _client_of(name: str) -> ProviderClient:
    return ProviderClient(partial(_exchange, name))


_handles: dict[str, Any] = {}


async def _exchange(name: str, request: Request) -> Response | None:
    try:
        if name not in _handles:
            _handles[name] = ray.get_actor(name, NAMESPACE)
    except ValueError:  # There is none just now.
        return None
    try:
        pickled = await _handles[name].exchange.remote(pickle.dumps(request))
    except RayActorError:
        _handles.pop(name, None)  # Another may have taken its name.
        return None
    response: Response | None = pickle.loads(pickled)
    return response

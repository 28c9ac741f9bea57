"""Where the actors live: in Ray, or for tests in this process."""

import threading
from typing import Protocol

from steadrun.actors.code import Parcel, pack
from steadrun.actors.host import Host
from steadrun.actors.mail import Mailbox
from steadrun.actors.pool import Limits
from steadrun.actors.supervisor import Supervisor
from steadrun.actors.workspace import Workspace
from steadrun.events.store import Store
from steadrun.profiles.code import Code
from steadrun.providers.endpoints import Endpoint
from steadrun.providers.model import Model
from steadrun.providers.provider import Provider
from steadrun.runtime.embedded_ray import shared_ray


class Backend(Protocol):
    def ship(self, code: Code, cwd: str) -> tuple[Code | Parcel, Workspace | None]:
        """Make code fit to reach an actor, or raise SetupError. Starts nothing."""
        ...

    def start(self) -> None:
        """Block until actors can be made. Does nothing the second time."""
        ...

    def supervisor(self, store: Store, limits: Limits) -> Mailbox: ...

    def model(self, endpoint: Endpoint) -> Model: ...

    async def drain(self) -> None:
        """Close what belongs to the runtime's event loop."""
        ...

    def stop(self) -> None: ...


class RayBackend:
    def __init__(self, log_level: str) -> None:
        self._log_level = log_level
        self._lock = threading.Lock()
        self._started = False

    def ship(self, code: Code, cwd: str) -> tuple[Code | Parcel, Workspace | None]:
        return pack(code), Workspace.here(cwd)

    def start(self) -> None:
        with self._lock:
            if not self._started:
                shared_ray.acquire()
                self._started = True

    def supervisor(self, store: Store, limits: Limits) -> Mailbox:
        from steadrun.actors.shells import RemoteMailbox, SupervisorActor

        return RemoteMailbox(SupervisorActor, store.address, limits, self._log_level)

    def model(self, endpoint: Endpoint) -> Model:
        from steadrun.actors.provider import RemoteModel, start_provider

        name = endpoint.name
        if name not in shared_ray.providers:
            shared_ray.providers[name] = start_provider(endpoint)
        return RemoteModel(name)

    async def drain(self) -> None:
        pass

    def stop(self) -> None:
        with self._lock:
            if self._started:
                self._started = False
                shared_ray.release()


class LocalBackend:
    """The same supervisor, hosts and providers, as plain objects on the runtime's loop."""

    def __init__(self) -> None:
        self._providers: dict[Endpoint, Provider] = {}

    def ship(self, code: Code, cwd: str) -> tuple[Code | Parcel, Workspace | None]:
        return code, None

    def start(self) -> None:
        pass

    def supervisor(self, store: Store, limits: Limits) -> Mailbox:
        return Supervisor(store, limits, lambda: Host(store))

    def model(self, endpoint: Endpoint) -> Model:
        if endpoint not in self._providers:
            self._providers[endpoint] = Provider(endpoint)
        return self._providers[endpoint]

    async def drain(self) -> None:
        for provider in self._providers.values():
            await provider.close()

    def stop(self) -> None:
        pass

"""The Ray shells round the host and the supervisor, and the mailbox that reaches them."""

import asyncio
import logging
import pickle
import random
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache, cached_property, partial
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from steadrun.actors import messages
from steadrun.actors.console import Tap, end_input
from steadrun.actors.pool import Limits
from steadrun.actors.supervisor import Supervisor
from steadrun.errors import explain
from steadrun.events.store import StoreAddress
from steadrun.events.stores import open_store
from steadrun.garbage import collector_paused, spare_the_collector

OPTIONS: dict[str, Any] = {"num_cpus": 0, "enable_task_events": False}


class RemoteMailbox:
    def __init__(self, shell: type, *arguments: object, node: str | None = None) -> None:
        """The actor goes to that node while it lives, and by default to this one."""
        self.node, self.killed = node or ray.get_runtime_context().get_node_id(), False
        placement = NodeAffinitySchedulingStrategy(self.node, soft=node is not None)
        # Ray ignores a soft placement, and picks at random, if the actor asks for no resource.
        placed = _actor_class(shell).options(scheduling_strategy=placement, memory=1)
        self._actor = placed.remote(*arguments)
        self._unsent: list[messages.Command] = []

    def send(self, command: messages.Command) -> None:
        if not self._unsent:
            asyncio.get_running_loop().call_soon(self._flush)
        self._unsent.append(command)

    def _flush(self) -> None:
        # Plain pickles, which cost a fraction of Ray's own.
        commands, self._unsent = self._unsent, []
        self._actor.send.remote(pickle.dumps(commands))

    async def news(self) -> list[messages.Reply]:
        try:
            news: list[messages.Reply] = pickle.loads(await self._actor.news.remote())
        except RayTaskError as error:
            raise messages.Lost(explain(error.cause)) from None
        except RayError:
            raise messages.Lost("its process ended") from None
        return news

    def kill(self) -> None:
        self.killed = True
        ray.kill(self._actor)


class _Spreader:
    """Starts each actor on the node that has the fewest."""

    def __init__(self, start: Callable[..., RemoteMailbox]) -> None:
        self._start = start
        self._actors: list[RemoteMailbox] = []

    def __call__(self) -> RemoteMailbox:
        self._actors = [actor for actor in self._actors if not actor.killed]
        load, nodes = Counter(actor.node for actor in self._actors), _living_nodes()
        random.shuffle(nodes)  # Or every program would begin with the same one.
        self._actors.append(self._start(node=min(nodes, key=load.__getitem__)))
        return self._actors[-1]


def _living_nodes() -> list[str]:
    return [node["NodeID"] for node in ray.nodes() if node["Alive"]]  # type: ignore[no-untyped-call]


def count_nodes() -> int:
    return len(_living_nodes())


@cache
def _actor_class(shell: type) -> Any:
    return ray.remote(**OPTIONS)(shell)


class _Shell:
    """Builds what it holds on first use, which is inside the actor's event loop."""

    async def send(self, commands: bytes) -> None:
        for command in pickle.loads(commands):
            self._inner.send(command)

    async def news(self) -> bytes:
        return pickle.dumps(await self._inner.news())

    @cached_property
    def _inner(self) -> messages.Mailbox:
        with collector_paused():
            inner = self._build()
            spare_the_collector()
        return inner

    def _build(self) -> messages.Mailbox:
        raise NotImplementedError


class RunActor(_Shell):
    def __init__(self, address: StoreAddress, log_level: str) -> None:
        self._address, self._log_level = address, log_level
        self._taps: Sequence[Tap] = ()

    def _build(self) -> messages.Mailbox:
        from steadrun.actors.host import Host  # The supervisor starts sooner without it.

        host = Host(open_store(self._address), self._flush, own_loop=True)
        loop = asyncio.get_running_loop()

        def post(printed: messages.Printed) -> None:
            loop.call_soon_threadsafe(host.outbox.post, printed)

        end_input()
        self._taps = Tap("stdout", post), Tap("stderr", post)
        logging.getLogger("steadrun").setLevel(self._log_level.upper())
        logging.getLogger("steadrun").addHandler(logging.StreamHandler())
        return host

    def _flush(self) -> None:
        for tap in self._taps:
            tap.flush()


class SupervisorActor(_Shell):
    def __init__(self, address: StoreAddress, limits: Limits, log_level: str) -> None:
        self._address, self._limits, self._log_level = address, limits, log_level

    def _build(self) -> messages.Mailbox:
        store = open_store(self._address)
        spawn = partial(RemoteMailbox, RunActor, self._address, self._log_level)
        if store.shared:
            return Supervisor(store, self._limits, _Spreader(spawn), count_nodes)
        # A node may join later, and must never be handed the path of a SQLite file.
        return Supervisor(store, self._limits, spawn)

"""The served agents and their runs, apart from any protocol."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime

from steadrun.errors import Refused, SetupError, SteadrunError, StoreBusy, StoreError
from steadrun.events.profile import Profile
from steadrun.events.tree import is_child
from steadrun.kernel.signals import CallRequest, Request
from steadrun.projections import index
from steadrun.projections.result import Result, result_of
from steadrun.projections.runs import load_run
from steadrun.projections.state import RunState
from steadrun.runtime import refs
from steadrun.runtime.agent import Agent
from steadrun.runtime.control import Control
from steadrun.runtime.handle import RunHandle, failure_of, on_rest_of
from steadrun.runtime.pending import named
from steadrun.runtime.starting import RunOptions, checked_id, private_namespace
from steadrun.settings import DEFAULT_NAMESPACE

SWEEP_SECONDS = 2


log = logging.getLogger(__name__)


class NotServed(Refused):
    """The server was not given that agent."""


class Overloaded(Refused):
    """The queue is full, or the server is stopping."""


class Service:
    def __init__(self, control: Control, agents: Sequence[refs.AgentOrRef]) -> None:
        self.control, self.store = control, control.store
        self.agents: dict[str, refs.Found] = {}
        for found in (refs.find(agent, control.settings) for agent in agents):
            if (name := found.agent.name) in self.agents:
                raise SetupError(f"two served agents are named {name!r}: give each its own name")
            self.agents[name] = found
            self.profile_of(name)
        self.stopping = threading.Event()
        self._carrying: set[RunHandle] = set()
        self._unfit: set[tuple[str, datetime]] = set()
        self._sweeper = threading.Thread(target=self._sweep, name="steadrun-sweeper", daemon=True)

    def __enter__(self) -> "Service":
        if self.agents:
            self._sweeper.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stopping.set()
        if self.agents:
            self._sweeper.join()
        self.control.close(drain=self.control.settings.drain_seconds)

    def named(self, name: str) -> refs.Found:
        if name not in self.agents:
            raise NotServed(
                f"the server has no agent {name!r}; it serves: {', '.join(self.agents)}"
            )
        return self.agents[name]

    def agent_of(self, state: RunState) -> Agent:
        """A run's recorded REF is never loaded: only what the server was given runs here."""
        root = state if state.root_id == state.run_id else load_run(self.store, state.root_id)
        return self.named(root.profile.name).agent

    def profile_of(self, name: str, model: str | None = None, skill: str | None = None) -> Profile:
        kit = self.control.kits.for_new_run(self.named(name), model, skill)
        return self.store.scrub(kit.compiled.profile)

    def start(
        self, name: str, prompt: str, id: str | None, stream: bool, options: RunOptions
    ) -> RunHandle:
        """Callers who do not say who they are may be anyone, so they share no memory."""
        found, run_id = self.named(name), checked_id(id)
        unnamed = self.control.settings.memory_namespace == DEFAULT_NAMESPACE
        if unnamed and options.get("sender") is None and options.get("namespace") is None:
            session = options.get("session")
            options = options | {"namespace": private_namespace(session, run_id)}
        return self.admit(lambda: self.control.start(found, prompt, run_id, stream, **options))

    def signal(self, run_id: str, request: Request, by: str, stream: bool = False) -> RunHandle:
        agent = None
        if isinstance(request, CallRequest):
            agent = self.agent_of(load_run(self.store, run_id))
            request = named(self.store, run_id, request)
        signed = request.model_copy(update={"by": request.by or by})
        return self.keep(self.control.signal(run_id, signed, agent, stream))

    def result(self, run_id: str) -> Result:
        return result_of(self.store, load_run(self.store, run_id))

    def admit(self, begin: Callable[[], RunHandle]) -> RunHandle:
        limit = self.control.settings.max_queue
        if self.stopping.is_set():
            raise Overloaded("the server is stopping: try again")
        if len(self._carrying) >= limit:
            raise Overloaded(f"the server has its limit of {limit:,} runs in progress: try again")
        return self.keep(begin())

    def keep(self, handle: RunHandle) -> RunHandle:
        self._carrying.add(handle)
        on_rest_of(handle, self._rested)
        return handle

    def _rested(self, handle: RunHandle) -> None:
        self._carrying.discard(handle)
        if failure := failure_of(handle):
            log.warning("run %s could not be carried on: %s", handle.run_id, failure)

    def _sweep(self) -> None:
        """Adopt orphans, at the start and ever after, and reject approvals that have lapsed."""
        while True:
            try:
                for row in self._neglected():
                    self._adopt(row)
            except StoreError as error:
                log.warning("cannot look for unfinished runs just now: %s", error)
            if self.stopping.wait(SWEEP_SECONDS):
                return

    def _neglected(self) -> Iterator[index.Listing]:
        ours = {handle.run_id for handle in self._carrying.copy()}

        def adoptable(row: index.Listing) -> bool:
            run_id = row.result.run_id
            if row.agent not in self.agents or run_id in ours or is_child(run_id):
                return False
            return not (self.stopping.is_set() or (row.owner and self.store.is_alive(row.owner)))

        yield from filter(adoptable, index.with_work(self.store))
        yield from filter(adoptable, index.due_by(self.store, datetime.now(UTC)))

    def _adopt(self, row: index.Listing) -> None:
        if (key := (row.result.run_id, row.updated_at)) in self._unfit:
            return
        try:
            self.keep(self.control.resume(row.result.run_id, self.agents[row.agent].agent))
        except StoreBusy:
            raise
        except SteadrunError as error:
            self._unfit.add(key)
            log.warning("run %s is left as it is: %s", row.result.run_id, error)


class LocalService(Service):
    """For `steadrun ui`. Like the commands, it finds each run's agent by its recorded REF."""

    def __init__(self, control: Control) -> None:
        super().__init__(control, [])

    def agent_of(self, state: RunState) -> Agent:
        return self.control.kits.agent_of(load_run(self.store, state.root_id), None)

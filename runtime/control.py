"""Everything that carries a run on: check first, then record, then hand the run to the engine.

Each method blocks only for the store and the user's imports, and returns a handle.
"""

import asyncio
import atexit
import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from steadrun.actors.code import refuse_while_loading
from steadrun.actors.draft import Draft, signal
from steadrun.actors.pool import Limits
from steadrun.errors import Refused, StoreError
from steadrun.events import run
from steadrun.events.base import Event
from steadrun.events.profile import Profile
from steadrun.events.store import Conflict, Store
from steadrun.kernel import signals
from steadrun.kernel.decide import VERSION, require_known_kernel
from steadrun.projections import index
from steadrun.projections.result import Result
from steadrun.projections.runs import is_owned, load_run
from steadrun.projections.state import RunState
from steadrun.providers.endpoints import chosen_model, routes_of
from steadrun.runtime import opening, refs
from steadrun.runtime.agent import Agent, code_of, own_model, profile_of
from steadrun.runtime.backends import Backend
from steadrun.runtime.background import Background
from steadrun.runtime.dispatcher import Dispatcher, Equipment
from steadrun.runtime.engine import Engine, Errand
from steadrun.runtime.fitness import check_edit, check_open_calls
from steadrun.runtime.handle import RunHandle
from steadrun.settings import Settings

AgentOrRef = Agent | str | os.PathLike[str]

REMEMBERED_RUNS = 10_000

_agents: dict[tuple[str, str], Agent] = {}
"""This process's agents by store and run, since one made in a notebook or a function has no REF."""


class Control:
    def __init__(self, settings: Settings, store: Store, backend: Backend, runs_per_actor: int):
        self.settings, self.store, self._backend = settings, store, backend
        self._background = Background()
        limits = Limits(settings.max_actors, runs_per_actor)
        self._dispatcher = Dispatcher(store, backend, limits, self._close_first_at_exit)
        self._engine = Engine(store, self._dispatcher)
        self._errands: set[asyncio.Task[Result]] = set()
        self._closed = False
        self._close_first_at_exit()

    def warm_up(self) -> None:
        refuse_while_loading()
        self._background.wait(self._dispatcher.start())

    def start(
        self,
        agent: AgentOrRef | refs.Found,
        prompt: str,
        id: str | None = None,
        session: str | None = None,
        model: str | None = None,
        stream: bool = False,
    ) -> RunHandle:
        refuse_while_loading()
        opening.check_prompt(prompt)
        run_id = opening.new_run_id() if id is None else id
        opening.check_name("a run's id", run_id)
        if session is not None:
            opening.check_name("a session's name", session)
        found = agent if isinstance(agent, refs.Found) else refs.find(agent)
        while not (state := opening.existing_run(self.store, run_id, prompt)):
            chosen = chosen_model(model, own_model(found.agent), self.settings.model)
            profile = profile_of(found.agent, chosen)
            equipment = self.equip(found.agent, profile, found.origin.cwd)
            started = run.RunStarted(
                prompt=prompt,
                profile=profile,
                origin=found.origin,
                kernel=VERSION,
                session=session,
            )
            if state := opening.open_run(self.store, run_id, started):
                return self._launch(state, found.agent, equipment, 0, stream)
        return self._resume(state, found.agent, stream)

    def resume(
        self, run_id: str, agent: AgentOrRef | None = None, stream: bool = False
    ) -> RunHandle:
        refuse_while_loading()
        return self._resume(load_run(self.store, run_id), agent, stream)

    def approve(
        self,
        run_id: str,
        call: str | None,
        edit: run.Arguments | None,
        agent: AgentOrRef | None,
        stream: bool = False,
    ) -> RunHandle:
        check_edit(edit)
        return self._decide(run_id, lambda now: signals.approve(now, call, edit), agent, stream)

    def reject(
        self,
        run_id: str,
        call: str | None,
        reason: str | None,
        agent: AgentOrRef | None,
        stream: bool = False,
    ) -> RunHandle:
        return self._decide(run_id, lambda now: signals.reject(now, call, reason), agent, stream)

    def resolve(
        self,
        run_id: str,
        call: str | None,
        verdict: signals.Verdict,
        agent: AgentOrRef | None,
        stream: bool = False,
    ) -> RunHandle:
        return self._decide(run_id, lambda now: signals.resolve(now, call, verdict), agent, stream)

    def cancel(self, run_id: str) -> RunHandle:
        def request(state: RunState) -> Event | None:
            require_known_kernel(state)
            return None if state.ending or state.halt else run.CancelRequested()

        state = signal(self.store, run_id, request)
        # A live run's hooks are told by whoever carries it on.
        agent = None if is_owned(self.store, state) else _agents.get(self._key(run_id))
        return self._launch(state, agent, None, state.seq, stream=False)

    def fork(
        self,
        run_id: str,
        at: int,
        agent: AgentOrRef | None = None,
        model: str | None = None,
        allow_writes: bool = False,
        id: str | None = None,
        stream: bool = False,
    ) -> RunHandle:
        refuse_while_loading()
        fork_id = opening.new_run_id() if id is None else id
        opening.check_name("a run's id", fork_id)
        source = load_run(self.store, run_id)
        require_known_kernel(source)
        if agent is None:
            found = refs.Found(self._agent_of(source, None), source.setup.origin)
            chosen = chosen_model(model, source.profile.model)
            profile = source.profile.model_copy(update={"model": chosen})
        else:
            found = refs.find(agent)
            chosen = chosen_model(model, own_model(found.agent), source.profile.model)
            profile = profile_of(found.agent, chosen)
        forked = run.RunForked(
            source=run_id, profile=profile, origin=found.origin, allow_writes=allow_writes
        )
        records, state = opening.draft_fork(self.store, fork_id, at, forked)
        equipment = self._equip_again(found.agent, state)
        try:
            self.store.append(records)
        except Conflict:
            raise Refused(f"run {fork_id} exists: choose another id") from None
        return self._launch(state, found.agent, equipment, at, stream)

    def equip(self, agent: Agent, profile: Profile, cwd: str) -> Equipment:
        routes = routes_of(profile, self.settings)
        return Equipment(*self._backend.ship(code_of(agent), cwd), routes)

    def close(self) -> None:
        """Release the runs in progress, and stop every actor."""
        if self._closed:
            return
        self._closed = True
        atexit.unregister(self.close)
        try:
            self._background.wait(self._wind_down())
            self._background.close()
        finally:
            self._backend.stop()
        with suppress(StoreError):  # Any reader can do this, so it only saves the next one time.
            index.catch_up(self.store)
        self.store.close()

    def _close_first_at_exit(self) -> None:
        # Exit handlers run last in, first out, and importing Ray adds one that disconnects.
        atexit.unregister(self.close)
        atexit.register(self.close)

    async def _wind_down(self) -> None:
        for task in self._errands:
            task.cancel()
        await asyncio.gather(*self._errands, return_exceptions=True)
        await self._dispatcher.stop()

    def _resume(self, state: RunState, given: AgentOrRef | None, stream: bool) -> RunHandle:
        require_known_kernel(state)
        if state.at_rest or state.halt:
            return self._launch(state, None, None, state.seq, stream)
        if is_owned(self.store, state) and given is None:
            # Following needs no code, unless the owner dies.
            return self._launch(state, None, None, state.seq, stream)
        agent = self._agent_of(state, given)
        equipment = self._equip_again(agent, state)
        self.store.require_writable()
        return self._launch(state, agent, equipment, state.seq, stream)

    def _decide(
        self, run_id: str, make: Callable[[RunState], Event], given: AgentOrRef | None, stream: bool
    ) -> RunHandle:
        refuse_while_loading()
        trial = Draft(self.store, load_run(self.store, run_id))
        require_known_kernel(trial.state)
        shown = trial.state
        trial.add(event := make(shown))
        agent = self._agent_of(shown, given)
        equipment = self._equip_again(agent, trial.state)

        def unchanged(now: RunState) -> Event:
            if make(now) != event:
                raise Refused(f"run {run_id} moved on meanwhile: look at it again")
            return event

        state = signal(self.store, run_id, unchanged)
        return self._launch(state, agent, equipment, state.seq - 1, stream)

    def _key(self, run_id: str) -> tuple[str, str]:
        return self.store.address.location, run_id

    def _agent_of(self, state: RunState, given: AgentOrRef | None) -> Agent:
        if given is not None:
            return refs.find(given).agent
        known = _agents.get(self._key(state.run_id))
        return known or refs.find_again(state.setup.origin, state.run_id).agent

    def _equip_again(self, agent: Agent | None, state: RunState) -> Equipment:
        agent = agent or self._agent_of(state, None)
        check_open_calls(agent, state)
        cwd = state.setup.origin.cwd
        return self.equip(agent, state.profile, cwd if os.path.isdir(cwd) else os.getcwd())

    def _launch(
        self,
        state: RunState,
        agent: Agent | None,
        equipment: Equipment | None,
        after: int,
        stream: bool,
    ) -> RunHandle:
        if agent is not None:
            _agents[self._key(state.run_id)] = agent
            if len(_agents) > REMEMBERED_RUNS:
                _agents.pop(next(iter(_agents)), None)
        equip = partial(self._equip_again, agent) if equipment is None else lambda _: equipment
        errand = Errand(state, equip, after, agent.hooks if agent else (), stream)
        task = self._background.wait(self._begin(errand))
        updates = partial(self._engine.updates, state.run_id, after, task)
        return RunHandle(state.run_id, self._background, task, updates)

    async def _begin(self, errand: Errand) -> asyncio.Task[Result]:
        task = asyncio.create_task(self._engine.carry_on(errand))
        self._errands.add(task)
        task.add_done_callback(self._errands.discard)
        return task

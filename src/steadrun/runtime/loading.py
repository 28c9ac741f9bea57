"""What a run is carried on with: its agent, found, compiled and checked against its log."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from steadrun.errors import SetupError, SteadrunError
from steadrun.events.profile import Profile
from steadrun.events.store import Store
from steadrun.profiles.blueprint import Blueprint
from steadrun.profiles.compiler import Compiled, compile_agent
from steadrun.projections.children import unfinished
from steadrun.projections.runs import load_run
from steadrun.projections.state import RunState
from steadrun.providers.endpoints import routes_of
from steadrun.runtime import refs
from steadrun.runtime.compatibility import check_tree, compile_for
from steadrun.runtime.starting import Asked
from steadrun.scheduler.backends import Backend
from steadrun.scheduler.dispatcher import LoadedAgent
from steadrun.scheduler.hooks import HooksByPath
from steadrun.settings import Settings

REMEMBERED_RUNS = 10_000

_agents: dict[tuple[str, str], Blueprint] = {}
"""This process's agents by store and run: one made in a notebook or a function has no REF."""


@dataclass(frozen=True)
class AgentLoader:
    settings: Settings
    store: Store
    backend: Backend
    served: dict[str, refs.Found] = field(default_factory=dict)

    def compiled_for(self, found: refs.Found, asked: Asked) -> Compiled:
        model, skill = asked.options.get("model"), asked.options.get("skill")
        return compile_agent(
            found.agent, self.settings, model=model, skill=skill, variables=asked.variables
        )

    def compiled_again(
        self, agent: Blueprint, state: RunState, model: str | None = None
    ) -> Compiled:
        return compile_for(state, agent, self.settings, model)

    def for_new_run(self, found: refs.Found, compiled: Compiled) -> LoadedAgent:
        return self._loaded(found.agent, compiled, compiled.profile, found.origin.cwd)

    def for_run(
        self,
        state: RunState,
        given: refs.AgentOrRef | refs.Found | None = None,
        proposed: RunState | None = None,
    ) -> LoadedAgent:
        """The recorded profile stays, and only the code is today's. `state` is a root's."""
        agent, setup = self.agent_of(state, given), state.setup
        compiled = self.compiled_again(agent, state)
        check_tree(self.store, compiled.code, state, proposed, replaying=proposed is not None)
        cwd = setup.origin.cwd if os.path.isdir(setup.origin.cwd) else os.getcwd()
        return self._loaded(agent, compiled, setup.given, cwd, _open_profiles(self.store, state))

    def agent_of(self, state: RunState, given: refs.AgentOrRef | refs.Found | None) -> Blueprint:
        if given is not None:
            return refs.find(given, self.settings).agent
        return self.known(state) or refs.find_again(state.setup.origin, state.run_id, self.settings)

    def known(self, state: RunState) -> Blueprint | None:
        """Return a root's agent, if that takes no import: one that is served, or was used here."""
        if state.root_id != state.run_id:
            return None
        served = self.served.get(state.entry)
        return served.agent if served else _agents.get(self._place_of(state.run_id))

    def hooks_of(self, state: RunState, loaded: LoadedAgent | None) -> HooksByPath:
        if loaded:
            return loaded.compiled.hooks
        with suppress(SteadrunError):  # A cancel, and a run that is followed, need no code.
            if state.root_id == state.run_id and (self.known(state) or not state.halt):
                return self._compiled(self.agent_of(state, None), state).hooks
        return {}

    def answer_type_of(self, state: RunState) -> Any:
        agent = self.known(state)
        is_shaped = any(part.output or part.is_workflow for part in state.setup.given.tree())
        return self._compiled(agent, state).answer_type if agent and is_shaped else None

    def _compiled(self, agent: Blueprint, state: RunState) -> Compiled:
        return compile_agent(agent, self.settings, model=state.setup.given.model)

    def serve(self, agents: Iterable[refs.AgentOrRef]) -> None:
        for found in (refs.find(agent, self.settings) for agent in agents):
            if (name := found.agent.name) in self.served:
                raise SetupError(f"two served agents are named {name!r}: give each its own name")
            self.for_new_run(found, compile_agent(found.agent, self.settings))
            self.served[name] = found

    def remember(self, run_id: str, agent: Blueprint) -> None:
        _agents[self._place_of(run_id)] = agent
        if len(_agents) > REMEMBERED_RUNS:
            _agents.pop(next(iter(_agents)), None)

    def _place_of(self, run_id: str) -> tuple[str, str]:
        return self.store.address.location, self.store.scoped(run_id)

    def _loaded(
        self,
        agent: Blueprint,
        compiled: Compiled,
        profile: Profile,
        cwd: str,
        below: Iterable[Profile] = (),
    ) -> LoadedAgent:
        # A workflow starts its agents as they are today.
        today = compiled.profile.tree() if compiled.profile.has_workflow else ()
        routes = {
            name: route
            for part in (*profile.tree(), *today, *below)
            if not part.is_workflow
            for name, route in routes_of(part, self.settings).items()
        }
        return LoadedAgent(agent, compiled, *self.backend.ship(compiled.code, cwd), routes)


def _open_profiles(store: Store, state: RunState) -> Iterator[Profile]:
    """Below a workflow, a run's profile need not be among the parts that its root began with."""
    for child in unfinished(state.children) if state.profile.has_workflow else ():
        below = load_run(store, child.run_id)
        yield from below.profile.tree()
        yield from _open_profiles(store, below)

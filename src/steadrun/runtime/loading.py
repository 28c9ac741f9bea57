"""What a run is carried on with: its agent, found, compiled and checked against its log."""

import os
from dataclasses import dataclass

from steadrun.events.profile import Profile
from steadrun.events.store import Store
from steadrun.profiles.compiler import Compiled, compile_agent
from steadrun.projections.state import RunState
from steadrun.providers.endpoints import routes_of
from steadrun.runtime import refs
from steadrun.runtime.agent import Agent
from steadrun.runtime.compatibility import check_tree
from steadrun.scheduler.backends import Backend
from steadrun.scheduler.dispatcher import Equipment
from steadrun.settings import Settings

REMEMBERED_RUNS = 10_000

_agents: dict[tuple[str, str], Agent] = {}
"""This process's agents by store and run: one made in a notebook or a function has no REF."""


@dataclass(frozen=True)
class Kit:
    agent: Agent
    compiled: Compiled
    equipment: Equipment


@dataclass(frozen=True)
class Kits:
    settings: Settings
    store: Store
    backend: Backend

    def for_new_run(self, found: refs.Found, model: str | None, skill: str | None = None) -> Kit:
        compiled = compile_agent(found.agent, self.settings, model=model, skill=skill)
        return self._kit(found.agent, compiled, compiled.profile, found.origin.cwd)

    def for_run(
        self,
        state: RunState,
        given: refs.AgentOrRef | refs.Found | None = None,
        proposed: RunState | None = None,
    ) -> Kit:
        """The recorded profile stays, and only the code is today's. `state` is a root's."""
        agent, setup = self.agent_of(state, given), state.setup
        compiled = compile_agent(
            agent, self.settings, model=setup.given.model, skill=skill_to_load(state)
        )
        check_tree(self.store, compiled.code, state, proposed)
        cwd = setup.origin.cwd if os.path.isdir(setup.origin.cwd) else os.getcwd()
        return self._kit(agent, compiled, setup.given, cwd)

    def agent_of(self, state: RunState, given: refs.AgentOrRef | refs.Found | None) -> Agent:
        if given is not None:
            return refs.find(given, self.settings).agent
        return self.known(state.run_id) or refs.find_again(
            state.setup.origin, state.run_id, self.settings
        )

    def known(self, run_id: str) -> Agent | None:
        return _agents.get((self.store.address.location, run_id))

    def remember(self, run_id: str, agent: Agent) -> None:
        _agents[self.store.address.location, run_id] = agent
        if len(_agents) > REMEMBERED_RUNS:
            _agents.pop(next(iter(_agents)), None)

    def _kit(self, agent: Agent, compiled: Compiled, profile: Profile, cwd: str) -> Kit:
        routes = {
            name: route
            for part in profile.tree()
            for name, route in routes_of(part, self.settings).items()
        }
        return Kit(agent, compiled, Equipment(*self.backend.ship(compiled.code, cwd), routes))


def skill_to_load(state: RunState) -> str | None:
    """Once a skill is in the log, its file is no longer needed."""
    return None if state.setup.skill else state.setup.started.skill

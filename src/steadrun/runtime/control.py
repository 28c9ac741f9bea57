"""Everything that carries a run on: check first, then record, then hand the run to the engine.

Each method blocks only for the store and the user's imports, and returns a handle.
"""

import asyncio
import atexit
import logging
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING, Unpack

from steadrun.actors.draft import Draft, signal
from steadrun.actors.pool import Limits
from steadrun.authored import changes, direct, registry
from steadrun.authored.granting import end_of, grant_asked_for, lifetime_of
from steadrun.errors import Refused, SteadrunError, StoreError
from steadrun.events import run
from steadrun.events.base import Event
from steadrun.events.store import Conflict, Store
from steadrun.kernel import signals
from steadrun.kernel.decide import require_known_kernel
from steadrun.profiles.compiler import Compiled, compile_agent
from steadrun.profiles.modules import refuse_while_loading
from steadrun.projections import index
from steadrun.projections.children import unfinished
from steadrun.projections.result import Result, result_of
from steadrun.projections.runs import is_owned, load_run
from steadrun.projections.state import RunState
from steadrun.runtime import refs, starting
from steadrun.runtime.agent import Agent
from steadrun.runtime.background import Background
from steadrun.runtime.handle import RunHandle, typed
from steadrun.runtime.loading import Kit, Kits, skill_to_load
from steadrun.runtime.pending import has_lapsed, holder_of, reject_lapsed
from steadrun.runtime.refs import AgentOrRef
from steadrun.runtime.starting import RunOptions
from steadrun.runtime.telemetry import Telemetry
from steadrun.scheduler.backends import Backend
from steadrun.scheduler.dispatcher import Dispatcher, Equipment
from steadrun.scheduler.tree import Engine, Errand
from steadrun.scheduler.updates import Places, places_now
from steadrun.settings import Settings, login_name, secrets_in_reach

if TYPE_CHECKING:
    from steadrun.runtime.webhook import Webhook

LONG_RUN_EVENTS = 1000

log = logging.getLogger(__name__)


class Control:
    def __init__(self, settings: Settings, store: Store, backend: Backend, runs_per_actor: int):
        self.settings, self.store, self._backend = settings, store, backend
        self.kits = Kits(settings, store, backend)
        self._webhook = _webhook_of(store, settings)
        self._background = Background()
        limits = Limits(settings.max_actors, runs_per_actor)
        self._dispatcher = Dispatcher(store, backend, limits, self._close_first_at_exit, self._wake)
        self._engine = Engine(store, self._dispatcher)
        self._errands: set[asyncio.Task[Result]] = set()
        self._telemetry = Telemetry(store)
        self._closed = False
        self._close_first_at_exit()

    def warm_up(self) -> None:
        refuse_while_loading()
        self._background.wait(self._dispatcher.start())

    def prepare(
        self, agent: AgentOrRef | refs.Found, model: str | None, skill: str | None = None
    ) -> refs.Prepared:
        """Check an agent once, ahead of many runs."""
        found = refs.find(agent, self.settings)
        profile = self.store.scrub(self.kits.for_new_run(found, model, skill).compiled.profile)
        identity = found.origin.ref, found.agent.name, profile.model
        return refs.Prepared(found, identity, profile.name, profile.fingerprint, profile.only_reads)

    def existing(self, run_id: str, asked: starting.Asked) -> RunState | None:
        return starting.existing_run(self.store, run_id, asked, self.settings)

    def start(
        self,
        agent: AgentOrRef | refs.Found,
        prompt: str,
        id: str | None = None,
        stream: bool = False,
        **options: Unpack[RunOptions],
    ) -> RunHandle:
        refuse_while_loading()
        run_id = starting.checked_id(id)
        starting.check_start(prompt, options)
        found = refs.find(agent, self.settings)
        asked = starting.Asked(found.agent.name, prompt, options, starting.attachments_of(options))
        self.store.scrub.learn(secrets_in_reach())
        while not (state := self.existing(run_id, asked)):
            kit = self.kits.for_new_run(found, options.get("model"), options.get("skill"))
            started = starting.first_event(kit.compiled, found.origin, asked, self.settings)
            if kit.compiled.profile.tool(registry.SEARCH_TOOL):
                started = started.model_copy(update={"authored": registry.offered(self.store)})
            if self.settings.ray_address:
                self.warm_up()  # A cluster that will not do is a mistake in the set-up.
            if state := starting.open_run(self.store, run_id, started):
                return self._launch(state, kit, {run_id: 0}, stream)
        return self._resume(state, found, stream)

    def call_tool(
        self,
        name: str,
        arguments: object,
        id: str | None = None,
        model: str | None = None,
        unattended: bool = False,
    ) -> RunHandle:
        refuse_while_loading()
        run_id = starting.checked_id(id)
        plan = direct.plan(self.store, self.settings, name, arguments, model, unattended)
        found = refs.find(direct.PRESET, self.settings)
        found = replace(
            found, agent=found.agent._with(name=direct.AGENT_NAME, lite_model=plan.model)
        )
        asked = starting.Asked(direct.AGENT_NAME, plan.prompt, {})
        while not (state := self.existing(run_id, asked)):
            kit = self.kits.for_new_run(found, plan.model)
            started = starting.first_event(
                kit.compiled, found.origin, asked, self.settings
            ).model_copy(update={"direct": plan.call, "authored": plan.tools})
            if self.settings.ray_address:
                self.warm_up()
            if state := starting.open_run(self.store, run_id, started):
                return self._launch(state, kit, {run_id: 0}, stream=False)
        return self._resume(state, found, stream=False)

    def resume(
        self, run_id: str, agent: AgentOrRef | None = None, stream: bool = False
    ) -> RunHandle:
        refuse_while_loading()
        return self._resume(self._load_to_carry_on(run_id), agent, stream)

    def signal(
        self,
        run_id: str,
        request: signals.Request,
        agent: AgentOrRef | None = None,
        stream: bool = False,
    ) -> RunHandle:
        """The one door for all that people tell a run."""
        if request.by is None:
            request = request.model_copy(update={"by": login_name()})
        if isinstance(request, signals.CallRequest):
            return self._decide(run_id, request, agent, stream)
        state = load_run(self.store, run_id)
        require_known_kernel(state)
        after, live = places_now(self.store, state), is_owned(self.store, state)
        state = signal(self.store, run_id, request.event_for, state)
        # A live run's hooks are told by whoever carries it on.
        known = None if live or state.ending else self.kits.known(run_id)
        compiled = compile_agent(known, self.settings, model=state.profile.model) if known else None
        return self._launch(state, compiled, after, stream=False)

    def fork(
        self,
        run_id: str,
        at: int,
        agent: AgentOrRef | None = None,
        model: str | None = None,
        allow_writes: bool = False,
        id: str | None = None,
        stream: bool = False,
        code: Agent | None = None,
        instructions: str | None = None,
        tool_result: str | None = None,
    ) -> RunHandle:
        """`code` stands in for the recorded REF, and leaves the profile as it is."""
        refuse_while_loading()
        fork_id, source = starting.checked_id(id), load_run(self.store, run_id)
        require_known_kernel(source)
        if source.root_id != run_id:
            raise Refused(f"run {run_id} is a child: fork its root, {source.root_id}")
        setup = source.setup
        found = refs.find(
            agent or refs.Found(self.kits.agent_of(source, code), setup.origin), self.settings
        )
        today = compile_agent(
            found.agent,
            self.settings,
            model=model or (None if agent else setup.given.model),
            default_model=setup.given.model,
            skill=skill_to_load(source),
        ).profile
        profile = today if agent else setup.given.with_models_of(today) if model else setup.given
        if instructions is not None:
            profile = profile.model_copy(update={"instructions": instructions})
        forked = run.RunForked(
            source=run_id, profile=profile, origin=found.origin, allow_writes=allow_writes
        )
        records, state = starting.draft_fork(self.store, fork_id, at, forked, tool_result)
        kit = self.kits.for_run(state, found)
        try:
            self.store.append(records)
        except Conflict:
            raise Refused(f"run {fork_id} exists: choose another id") from None
        return self._launch(state, kit, {fork_id: at}, stream)

    def listings(self, status: str | None, limit: int | None) -> list[index.Listing]:
        return index.list_runs(self.store, status, limit)

    def watch(self, run_id: str, after: int | None, to_the_end: bool) -> RunHandle:
        """Return a handle that only looks on, from event `after` or else from now."""
        state = load_run(self.store, run_id)
        places = places_now(self.store, state) | ({} if after is None else {run_id: after})

        async def begin() -> asyncio.Task[Result]:
            return asyncio.create_task(self._engine.updates.rested(state, to_the_end))

        task = self._background.wait(begin())
        return RunHandle(
            run_id, self._background, task, partial(self._engine.updates.of, run_id, places, task)
        )

    def close(self, drain: float = 0) -> None:
        """Release the runs in progress, and stop every actor."""
        if self._closed:
            return
        self._closed, self._dispatcher.drain = True, drain
        atexit.unregister(self.close)
        try:
            self._background.wait(self._wind_down())
            self._background.close()
        finally:
            self._backend.stop()
        self._telemetry.close()
        if self._webhook:
            self._webhook.close()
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

    def _wake(self, run_id: str) -> None:
        """A late result has given a run work, and nobody may be waiting for it."""
        try:
            if not self._closed:
                self.resume(run_id)
        except SteadrunError as error:
            log.warning("run %s got its late result, but cannot go on: %s", run_id, error)

    def _root_of(self, state: RunState) -> RunState:
        return state if state.root_id == state.run_id else load_run(self.store, state.root_id)

    def _load_to_carry_on(self, run_id: str) -> RunState:
        last = self.store.last(run.run_stream(run_id)) if run_id.isprintable() else None
        if last and last.seq > LONG_RUN_EVENTS and not isinstance(last.event, run.RunEnded):
            self._background.submit(self._dispatcher.prefetch(run_id))
        return load_run(self.store, run_id)

    def _resume(
        self, named: RunState, given: AgentOrRef | refs.Found | None, stream: bool
    ) -> RunHandle:
        require_known_kernel(named)
        state = reject_lapsed(self.store, self._root_of(named))
        kit: Kit | Compiled | None = None
        idle = state.ending or state.halt or (state.at_rest and not unfinished(state.children))
        # Following a run that is alive elsewhere needs no code, unless its owner dies.
        if not idle and (given is not None or not is_owned(self.store, state)):
            self.store.require_writable()
            kit = self.kits.for_run(state, given)
        elif (
            state.ending
            and state.ending.value is not None
            and (given or self.kits.known(state.run_id))
        ):
            agent = self.kits.agent_of(state, given)
            kit = replace(compile_agent(agent, self.settings, model=state.profile.model), hooks={})
        return self._launch(state, kit, places_now(self.store, state), stream, named.run_id)

    def _decide(
        self, run_id: str, request: signals.CallRequest, given: AgentOrRef | None, stream: bool
    ) -> RunHandle:
        refuse_while_loading()
        named = self._load_to_carry_on(run_id)
        require_known_kernel(named)
        holder, request = holder_of(self.store, named, request)
        trial, root = Draft(self.store, holder), self._root_of(named)
        trial.add(event := request.event_for(holder))
        request = request.model_copy(update={"call": request.call or holder.pending[0].pending_id})
        grant = None
        if isinstance(request, signals.Approve):
            if has_lapsed(request.pending_in(holder, "awaiting_approval").due_at):
                raise Refused(
                    f"the approval of {request.call} has expired: resume the run to reject it"
                )
            if request.grant is not None:
                grant = end_of(lifetime_of(request.grant)), grant_asked_for(holder, request)
        kit, after = self.kits.for_run(root, given, trial.state), places_now(self.store, root)

        def unchanged(now: RunState) -> Event:
            if request.event_for(now) != event:
                raise Refused(f"run {run_id} moved on meanwhile: look at it again")
            return event

        decided = signal(self.store, holder.run_id, unchanged, holder)
        if grant:  # Only now, since an approval that is refused must leave no grant behind.
            changes.grant(self.store, grant[1], allow=True, until=grant[0])
        return self._launch(
            decided if decided.run_id == root.run_id else root, kit, after, stream, run_id
        )

    def _launch(
        self,
        state: RunState,
        means: Kit | Compiled | None,
        after: Places,
        stream: bool,
        report_on: str | None = None,
    ) -> RunHandle:
        """Carry `state` on. The result is that of `report_on`, which may be one of its children."""
        self._telemetry.start()
        compiled = means.compiled if isinstance(means, Kit) else means
        if isinstance(means, Kit):
            self.kits.remember(state.run_id, means.agent)

        @cache
        def equip() -> Equipment:
            root = partial(load_run, self.store, state.root_id)
            return (means if isinstance(means, Kit) else self.kits.for_run(root())).equipment

        errand = Errand(state, equip, after, compiled.hooks if compiled else {}, stream)
        run_id = report_on or state.run_id
        answer_type = compiled.answer_type if compiled else None
        task = self._background.wait(self._begin(errand, run_id, answer_type))
        return RunHandle(
            run_id,
            self._background,
            task,
            partial(self._engine.updates.of, state.run_id, after, task),
        )

    async def _begin(
        self, errand: Errand, run_id: str, answer_type: type | None
    ) -> asyncio.Task[Result]:
        async def carry_on() -> Result:
            result = await self._engine.carry_on(errand)
            if run_id != result.run_id:
                return await asyncio.to_thread(
                    lambda: result_of(self.store, load_run(self.store, run_id))
                )
            return typed(result, answer_type)

        task = asyncio.create_task(carry_on())
        self._errands.add(task)
        task.add_done_callback(self._errands.discard)
        return task


def _webhook_of(store: Store, settings: Settings) -> "Webhook | None":
    if settings.webhook_url is None:
        return None
    from steadrun.runtime.webhook import Webhook

    return Webhook(store, settings)

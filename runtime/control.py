"""Everything that carries a run on: check first, then record, then hand the run to the engine.

Each method blocks only for the store and the user's imports, and returns a handle.
"""

import asyncio
import atexit
import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING, Unpack

from steadrun.actors.draft import Draft, signal
from steadrun.actors.pool import Limits
from steadrun.errors import Refused, SteadrunError, StoreError
from steadrun.events import run
from steadrun.events.base import Event
from steadrun.events.store import Conflict, Store
from steadrun.kernel import signals
from steadrun.kernel.decide import require_known_kernel
from steadrun.profiles.compiler import Compiled, compile_agent
from steadrun.profiles.modules import refuse_while_loading
from steadrun.projections import index
from steadrun.projections.authored import registry
from steadrun.projections.children import unfinished
from steadrun.projections.result import Result, result_of
from steadrun.projections.runs import is_owned, load_run
from steadrun.projections.state import RunState
from steadrun.runtime import direct, opening, refs
from steadrun.runtime.agent import Agent
from steadrun.runtime.backends import Backend
from steadrun.runtime.background import Background
from steadrun.runtime.dispatcher import Dispatcher, Equipment
from steadrun.runtime.engine import Engine, Errand, request_cancel
from steadrun.runtime.fitness import check_edit
from steadrun.runtime.granting import grant_pending, lifetime_of
from steadrun.runtime.handle import RunHandle, typed
from steadrun.runtime.kits import Kit, Kits, skill_to_load
from steadrun.runtime.opening import RunOptions
from steadrun.runtime.pending import holder_of, lapsed, reject_lapsed
from steadrun.runtime.refs import AgentOrRef
from steadrun.runtime.telemetry import Telemetry
from steadrun.runtime.updates import Places, places_now
from steadrun.settings import Settings

if TYPE_CHECKING:
    from steadrun.runtime.webhook import Webhook

Decide = Callable[[RunState, str | None], Event]
"""Takes the run that holds the call, and the call's id there."""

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
        self, agent: AgentOrRef, model: str | None, skill: str | None = None
    ) -> refs.Prepared:
        """Check an agent once, ahead of many runs."""
        found = refs.find(agent, self.settings)
        chosen = self.kits.for_new_run(found, model, skill).compiled.profile.model
        return refs.Prepared(found, (found.origin.ref, found.agent.name, chosen))

    def start(
        self,
        agent: AgentOrRef | refs.Found,
        prompt: str,
        id: str | None = None,
        stream: bool = False,
        **options: Unpack[RunOptions],
    ) -> RunHandle:
        refuse_while_loading()
        run_id = opening.checked_id(id)
        opening.check_start(prompt, options)
        found = refs.find(agent, self.settings)
        while not (state := opening.existing_run(self.store, run_id, prompt)):
            kit = self.kits.for_new_run(found, options.get("model"), options.get("skill"))
            started = opening.first_event(
                prompt, kit.compiled, found.origin, options, self.settings
            )
            if kit.compiled.profile.tool(registry.SEARCH_TOOL):
                started = started.model_copy(update={"authored": registry.offered(self.store)})
            if self.settings.ray_address:
                self.warm_up()  # A cluster that will not do is a mistake in the set-up.
            if state := opening.open_run(self.store, run_id, started):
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
        run_id = opening.checked_id(id)
        plan = direct.plan(self.store, self.settings, name, arguments, model, unattended)
        found = refs.find(direct.PRESET, self.settings)
        found = replace(
            found, agent=found.agent._with(name=direct.AGENT_NAME, lite_model=plan.model)
        )
        while not (state := opening.existing_run(self.store, run_id, plan.prompt)):
            kit = self.kits.for_new_run(found, plan.model)
            started = opening.first_event(
                plan.prompt, kit.compiled, found.origin, {}, self.settings
            ).model_copy(update={"direct": plan.call, "authored": plan.tools})
            if self.settings.ray_address:
                self.warm_up()
            if state := opening.open_run(self.store, run_id, started):
                return self._launch(state, kit, {run_id: 0}, stream=False)
        return self._resume(state, found, stream=False)

    def resume(
        self, run_id: str, agent: AgentOrRef | None = None, stream: bool = False
    ) -> RunHandle:
        refuse_while_loading()
        return self._resume(self._load_to_carry_on(run_id), agent, stream)

    def approve(
        self,
        run_id: str,
        call: str | None,
        edit: run.Arguments | None,
        agent: AgentOrRef | None,
        stream: bool = False,
        grant: str | None = None,
    ) -> RunHandle:
        """`grant` is how long the approval also holds for later calls."""
        check_edit(edit)
        decide = partial(signals.approve, edit=edit)
        if grant is None:
            return self._decide(run_id, call, decide, agent, stream)
        if edit is not None:
            raise Refused("a grant is for the call as it was asked: give a grant or an edit")
        record = partial(grant_pending, self.store, lifetime_of(grant))
        return self._decide(run_id, call, decide, agent, stream, record)

    def answer(
        self,
        run_id: str,
        call: str | None,
        answers: object,
        agent: AgentOrRef | None,
        stream: bool = False,
    ) -> RunHandle:
        return self._decide(run_id, call, partial(signals.answer, answers=answers), agent, stream)

    def reject(
        self,
        run_id: str,
        call: str | None,
        reason: str | None,
        agent: AgentOrRef | None,
        stream: bool = False,
    ) -> RunHandle:
        return self._decide(run_id, call, partial(signals.reject, reason=reason), agent, stream)

    def resolve(
        self,
        run_id: str,
        call: str | None,
        verdict: signals.Verdict,
        agent: AgentOrRef | None,
        stream: bool = False,
    ) -> RunHandle:
        return self._decide(run_id, call, partial(signals.resolve, verdict=verdict), agent, stream)

    def cancel(self, run_id: str) -> RunHandle:
        state = load_run(self.store, run_id)
        require_known_kernel(state)
        after, live = places_now(self.store, state), is_owned(self.store, state)
        state = signal(self.store, run_id, request_cancel, state)
        # A live run's hooks are told by whoever carries it on.
        agent = None if live or state.ending else self.kits.known(run_id)
        compiled = compile_agent(agent, self.settings, model=state.profile.model) if agent else None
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
        fork_id, source = opening.checked_id(id), load_run(self.store, run_id)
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
        records, state = opening.draft_fork(self.store, fork_id, at, forked, tool_result)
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
            self._background.submit(self._dispatcher.foresee(run_id))
        return load_run(self.store, run_id)

    def _resume(
        self, named: RunState, given: AgentOrRef | refs.Found | None, stream: bool
    ) -> RunHandle:
        require_known_kernel(named)
        state = reject_lapsed(
            self.store, self._root_of(named), self.settings.approval_expiry_seconds
        )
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
        self,
        run_id: str,
        call: str | None,
        decide: Decide,
        given: AgentOrRef | None,
        stream: bool,
        first: Callable[[RunState, str | None], None] | None = None,
    ) -> RunHandle:
        """`first` is done once the decision has passed its checks, ahead of recording it."""
        refuse_while_loading()
        named = self._load_to_carry_on(run_id)
        require_known_kernel(named)
        holder, call = holder_of(self.store, named, call)
        trial, root = Draft(self.store, holder), self._root_of(named)
        trial.add(event := decide(holder, call))
        expiry = self.settings.approval_expiry_seconds
        if isinstance(event, run.CallApproved) and event.call in lapsed(self.store, holder, expiry):
            raise Refused(f"the approval of {event.call} has expired: resume the run to reject it")
        kit, after = self.kits.for_run(root, given, trial.state), places_now(self.store, root)
        if first:
            first(holder, call)

        def unchanged(now: RunState) -> Event:
            if decide(now, call) != event:
                raise Refused(f"run {run_id} moved on meanwhile: look at it again")
            return event

        decided = signal(self.store, holder.run_id, unchanged, holder)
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

"""`Runtime`: the public face of everything that can be done with runs."""

import asyncio
import builtins
import logging
import os
import threading
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeAlias, Unpack

from steadrun.errors import SetupError, SteadrunError
from steadrun.events.base import Record
from steadrun.kernel.signals import Answer, Approve, Cancel, Reject, Resolve
from steadrun.profiles.modules import refuse_while_loading
from steadrun.projections import index, memory
from steadrun.projections.result import Result, Status, result_of
from steadrun.projections.runs import load_run, read_run
from steadrun.runtime import archive, erasing, reading, refs
from steadrun.runtime.batch import Batch, items_in_file, items_of
from steadrun.runtime.control import Control
from steadrun.runtime.handle import RunHandle, release_all
from steadrun.runtime.refs import AgentOrRef
from steadrun.runtime.starting import RunOptions
from steadrun.scheduler.backends import Backend, RayBackend
from steadrun.settings import Settings, load_settings

if TYPE_CHECKING:
    from steadrun.runtime.remote import RemoteControl

AnyControl: TypeAlias = "Control | RemoteControl"
PathLike = str | os.PathLike[str]


class Runtime:
    """Keeps Ray warm between runs. Each argument overrides the setting of the same name.

    Methods that carry a run on return when it ends or waits, and have an `_async` twin. Where an
    agent is optional, it is found in this process or by the run's recorded REF.
    """

    def __init__(
        self,
        *,
        runs_per_actor: int = 1,
        home: PathLike | None = None,
        store: PathLike | None = None,
        model: str | None = None,
        model_concurrency: int | None = None,
        max_actors: int | None = None,
        ray_address: str | None = None,
        server: str | None = None,
        token: str | None = None,
    ) -> None:
        if not isinstance(runs_per_actor, int) or runs_per_actor < 1:
            raise SetupError("runs_per_actor must be a whole number, at least 1")
        self._runs_per_actor = runs_per_actor
        settings = load_settings(
            home=home,
            store=None if store is None else os.fspath(store),
            model=model,
            model_concurrency=model_concurrency,
            max_actors=max_actors,
            ray_address=ray_address,
            server=server,
            token=token,
        )
        self._settings = settings.anchored()
        logging.getLogger("steadrun").setLevel(settings.log_level.upper())
        self._opened: AnyControl | None = None
        self._closed = False
        self._lock = threading.Lock()

    def _backend(self) -> Backend:
        return RayBackend(self._settings)

    @property
    def _control(self) -> "AnyControl":
        with self._lock:
            if self._closed:
                raise SteadrunError("this runtime is closed: make another")
            if self._opened is None and self._settings.server:
                from steadrun.runtime.remote import RemoteControl

                self._opened = RemoteControl(self._settings)
            elif self._opened is None:
                store = reading.store_of(self._settings)
                self._opened = Control(self._settings, store, self._backend(), self._runs_per_actor)
            return self._opened

    def __enter__(self) -> Self:
        refuse_while_loading()
        try:
            self._control.warm_up()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return await asyncio.to_thread(self.__enter__)

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self.close)

    def close(self, drain: float = 0) -> None:
        """Stop the actors. Runs in progress are released, and can be resumed.

        Their calls in flight get `drain` seconds to finish first.
        """
        self._closed = True
        if self._opened is not None:
            self._opened.close(drain)

    def start(
        self,
        agent: AgentOrRef,
        prompt: str,
        id: str | None = None,
        *,
        stream: bool = True,
        **options: Unpack[RunOptions],
    ) -> RunHandle:
        """Record the run and return at once. An id that exists joins that run."""
        return self._control.start(agent, prompt, id, stream, **options)

    def run(
        self,
        agent: AgentOrRef,
        prompt: str,
        id: str | None = None,
        **options: Unpack[RunOptions],
    ) -> Result:
        return self._control.start(agent, prompt, id, **options).result()

    async def run_async(
        self,
        agent: AgentOrRef,
        prompt: str,
        id: str | None = None,
        **options: Unpack[RunOptions],
    ) -> Result:
        return await _result(lambda: self._control.start(agent, prompt, id, **options))

    def resume(self, run_id: str, *, agent: AgentOrRef | None = None) -> Result:
        """Carry an unfinished run on, or follow it if it is alive elsewhere."""
        return self._control.resume(run_id, agent).result()

    async def resume_async(self, run_id: str, *, agent: AgentOrRef | None = None) -> Result:
        return await _result(lambda: self._control.resume(run_id, agent))

    def approve(
        self,
        run_id: str,
        call: str | None = None,
        *,
        edit: dict[str, Any] | None = None,
        grant: str | None = None,
        agent: AgentOrRef | None = None,
        by: str | None = None,
        note: str | None = None,
    ) -> Result:
        """Let a call run. `edit` replaces its arguments. Name the `call` if several wait.

        If an authored tool asks, `grant` also lets its later calls through: "2h", or "always".
        """
        request = Approve.of(call=call, arguments=edit, grant=grant, by=by, note=note)
        return self._control.signal(run_id, request, agent).result()

    async def approve_async(
        self,
        run_id: str,
        call: str | None = None,
        *,
        edit: dict[str, Any] | None = None,
        grant: str | None = None,
        agent: AgentOrRef | None = None,
        by: str | None = None,
        note: str | None = None,
    ) -> Result:
        request = Approve.of(call=call, arguments=edit, grant=grant, by=by, note=note)
        return await _result(lambda: self._control.signal(run_id, request, agent))

    def answer(
        self,
        run_id: str,
        call: str | None = None,
        *,
        answers: Mapping[str, str],
        agent: AgentOrRef | None = None,
        by: str | None = None,
        note: str | None = None,
    ) -> Result:
        """Answer a pending call's questions, each under its id."""
        request = Answer.of(call=call, answers=answers, by=by, note=note)
        return self._control.signal(run_id, request, agent).result()

    async def answer_async(
        self,
        run_id: str,
        call: str | None = None,
        *,
        answers: Mapping[str, str],
        agent: AgentOrRef | None = None,
        by: str | None = None,
        note: str | None = None,
    ) -> Result:
        request = Answer.of(call=call, answers=answers, by=by, note=note)
        return await _result(lambda: self._control.signal(run_id, request, agent))

    def call_tool(
        self,
        name: str,
        arguments: Mapping[str, Any],
        *,
        id: str | None = None,
        model: str | None = None,
        unattended: bool = False,
    ) -> Result:
        """Run an installed tool. The result's output is what it returned."""
        return self._control.call_tool(name, arguments, id, model, unattended).result()

    async def call_tool_async(
        self,
        name: str,
        arguments: Mapping[str, Any],
        *,
        id: str | None = None,
        model: str | None = None,
        unattended: bool = False,
    ) -> Result:
        return await _result(
            lambda: self._control.call_tool(name, arguments, id, model, unattended)
        )

    def reject(
        self,
        run_id: str,
        call: str | None = None,
        *,
        reason: str | None = None,
        agent: AgentOrRef | None = None,
        by: str | None = None,
        note: str | None = None,
    ) -> Result:
        """Turn a call down. The model is told, with the reason, and goes on."""
        request = Reject.of(call=call, reason=reason, by=by, note=note)
        return self._control.signal(run_id, request, agent).result()

    async def reject_async(
        self,
        run_id: str,
        call: str | None = None,
        *,
        reason: str | None = None,
        agent: AgentOrRef | None = None,
        by: str | None = None,
        note: str | None = None,
    ) -> Result:
        request = Reject.of(call=call, reason=reason, by=by, note=note)
        return await _result(lambda: self._control.signal(run_id, request, agent))

    def resolve(
        self,
        run_id: str,
        call: str | None = None,
        *,
        result: str | None = None,
        retry: bool = False,
        fail: bool = False,
        agent: AgentOrRef | None = None,
        by: str | None = None,
        note: str | None = None,
    ) -> Result:
        """Settle a call in doubt: give its result, run it again, or mark it as failed."""
        request = Resolve.of(call=call, result=result, retry=retry, fail=fail, by=by, note=note)
        return self._control.signal(run_id, request, agent).result()

    async def resolve_async(
        self,
        run_id: str,
        call: str | None = None,
        *,
        result: str | None = None,
        retry: bool = False,
        fail: bool = False,
        agent: AgentOrRef | None = None,
        by: str | None = None,
        note: str | None = None,
    ) -> Result:
        request = Resolve.of(call=call, result=result, retry=retry, fail=fail, by=by, note=note)
        return await _result(lambda: self._control.signal(run_id, request, agent))

    def cancel(self, run_id: str, *, by: str | None = None, note: str | None = None) -> Result:
        """End a run as `aborted`. One that has ended stays as it is."""
        return self._control.signal(run_id, Cancel.of(by=by, note=note)).result()

    async def cancel_async(
        self, run_id: str, *, by: str | None = None, note: str | None = None
    ) -> Result:
        return await _result(lambda: self._control.signal(run_id, Cancel.of(by=by, note=note)))

    def fork(
        self,
        run_id: str,
        at: int,
        *,
        agent: AgentOrRef | None = None,
        model: str | None = None,
        instructions: str | None = None,
        tool_result: str | None = None,
        allow_writes: bool = False,
        id: str | None = None,
    ) -> Result:
        """Start a new run from events 1 to `at`. Its writes need approval unless allowed."""
        return self._control.fork(
            run_id,
            at,
            agent,
            model,
            allow_writes,
            id,
            instructions=instructions,
            tool_result=tool_result,
        ).result()

    async def fork_async(
        self,
        run_id: str,
        at: int,
        *,
        agent: AgentOrRef | None = None,
        model: str | None = None,
        instructions: str | None = None,
        tool_result: str | None = None,
        allow_writes: bool = False,
        id: str | None = None,
    ) -> Result:
        return await _result(
            lambda: self._control.fork(
                run_id,
                at,
                agent,
                model,
                allow_writes,
                id,
                instructions=instructions,
                tool_result=tool_result,
            )
        )

    def batch(
        self,
        agent: AgentOrRef,
        items: PathLike | Iterable[str | Mapping[str, Any]],
        *,
        model: str | None = None,
        concurrency: int | None = None,
    ) -> builtins.list[Result]:
        """Run each prompt, or each line of a JSON Lines file. Done again, it finishes the rest."""
        is_file = isinstance(items, (str, os.PathLike))
        checked = items_in_file(Path(items)) if is_file else items_of(items)  # type: ignore[arg-type]
        batch = Batch(self._control, agent, checked, model)
        try:
            return [*batch.results(concurrency)]
        finally:
            release_all(batch.running)

    def show(self, run_id: str) -> Result:
        return result_of(self._control.store, load_run(self._control.store, run_id))

    def list(
        self, *, status: Status | None = None, limit: int | None = None
    ) -> builtins.list[Result]:
        """Return the runs, newest first."""
        return [row.result for row in self._control.listings(status, limit)]

    def events(self, run_id: str, *, follow: bool = False) -> Iterable[Record]:
        """Return the run's events. With `follow`, go on yielding new ones until it ends."""
        records = read_run(self._control.store, run_id)
        return reading.follow(self._control.store, run_id, records) if follow else records

    def replay(self, run_id: str, *, agent: AgentOrRef | None = None) -> reading.Replay:
        """Decide every step again and compare with the record. Calls no model and no tool."""
        found = None if agent is None else refs.find(agent, self._settings).agent
        return reading.replay(self._control.store, run_id, found, self._settings)

    def export(self, run_id: str) -> builtins.list[str]:
        """Return the JSON lines of a run, with its children and its session's earlier runs."""
        return archive.export_run(self._control.store, run_id)

    def import_(self, path: PathLike) -> archive.Imported:
        """Add an exported file's events to the store: all of them, or none."""
        return archive.import_file(self._control.store, path)

    def erase(self, run_id: str) -> erasing.Erasure:
        """Overwrite the content of a run and its children, for good."""
        return erasing.erase_run(self._control.store, run_id)

    def rebuild(self) -> int:
        """Recreate the projections from the log, and return the number of runs."""
        memory.rebuild(self._control.store)
        return index.rebuild(self._control.store)


async def _result(begin: Callable[[], RunHandle]) -> Result:
    beginning = asyncio.ensure_future(asyncio.to_thread(begin))
    try:
        handle = await asyncio.shield(beginning)
    except asyncio.CancelledError:
        await asyncio.to_thread((await beginning).release)
        raise
    return await handle.result_async()


_defaults: dict[Settings, Runtime] = {}


def default_runtime() -> Runtime:
    """Return the runtime that `Agent.run` shares. It follows the settings as they are now."""
    refuse_while_loading()
    runtime = Runtime()
    return _defaults.setdefault(runtime._settings, runtime)

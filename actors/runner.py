"""The one loop: fold, decide, append, and only then act.

Outcomes and the decisions that follow from them share a commit. So a tool's start is on disk
before it runs, and its result before the model sees it.
"""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from steadrun.actors.check_work import Checker
from steadrun.actors.draft import Draft
from steadrun.actors.journal import Journal
from steadrun.actors.tool_work import OnAbandon, call_tool, screen_call
from steadrun.errors import explain
from steadrun.events import run
from steadrun.events.base import Outcome
from steadrun.events.checks import CheckReturned
from steadrun.events.failures import Failure
from steadrun.events.store import Change, Conflict, Store
from steadrun.events.watcher import Watcher
from steadrun.kernel.commands import CallModel, CallTool, Check, ScreenCall, Wait, Work
from steadrun.kernel.replies import with_distinct_ids
from steadrun.projections.runs import caught_up, is_owned
from steadrun.projections.state import RunState
from steadrun.providers.model import Model
from steadrun.tools.toolbox import Toolbox

RELEASE_GRACE_SECONDS = 2
"""How long a released run waits for a write, which would otherwise be left in doubt."""

CANCELLED = Failure(kind="cancelled", message="the call was cancelled.")


@dataclass(frozen=True)
class Desk:
    """What all the runs of one actor share."""

    store: Store
    journal: Journal
    watcher: Watcher
    owner: str


@dataclass(frozen=True)
class Means:
    """What one run acts with."""

    model: Model
    toolbox: Toolbox
    checker: Checker
    on_abandon: OnAbandon
    on_text: Callable[[int, int, str], None] | None
    """Takes the `seq` of the request, then what `OnText` takes."""


class Runner:
    def __init__(self, desk: Desk, means: Means, state: RunState) -> None:
        self._desk, self._means = desk, means
        self.state = state
        self._outcomes: list[Outcome] = []
        self._work: dict[asyncio.Task[Outcome], Work] = {}
        self._stirred = asyncio.Event()
        self._newest_seq = 0
        self._releasing, self._drain = False, 0.0

    def release(self, drain: float) -> None:
        self._releasing, self._drain = True, drain
        self._stirred.set()

    async def run(self) -> None:
        """Return when the run ends or parks, is released, or turns out to be another's."""
        with self._desk.watcher.watching(self.state.stream, self._noticed):
            try:
                await self._claim()
                while self._is_mine and not self._releasing:
                    await self._step()
                if self._is_mine:
                    await self._let_go()
            finally:
                await self._stop_work()

    @property
    def _is_mine(self) -> bool:
        return self.state.ownership.owner == self._desk.owner

    async def _claim(self) -> None:
        # In a commit of its own, and not before the last owner is seen to be dead.
        while not self.state.at_rest and not self._releasing:
            if not self._is_mine and is_owned(self._desk.store, self.state):
                return
            draft = Draft(self._desk.store, self.state)
            draft.add(run.RunClaimed(owner=self._desk.owner))
            if await self._commit(draft):
                return

    async def _step(self) -> None:
        self._stirred.clear()
        if self._newest_seq > self.state.seq:
            return await self._catch_up()
        draft, taken = self._draft_outcomes()
        while isinstance(wait := draft.advance(), ScreenCall):
            screened = await screen_call(wait.call, draft.state, self._means.toolbox)
            draft.add(await self._means.checker.guard(screened, wait.call))
        if not await self._commit(draft):
            return None
        del self._outcomes[:taken]
        for seq, command in draft.work:
            self._start(seq, command)
        if self._is_mine:
            await self._wait(wait)
        return None

    def _draft_outcomes(self) -> tuple[Draft, int]:
        draft = Draft(self._desk.store, self.state)
        for outcome in self._outcomes:
            draft.add(outcome)
        return draft, len(self._outcomes)

    async def _commit(self, draft: Draft) -> bool:
        """On a conflict, fold in what came first and return False."""
        if draft.records:
            try:
                await self._desk.journal.commit(draft.records)
            except Conflict:
                await self._catch_up()
                return False
        self.state = draft.state
        return True

    async def _catch_up(self) -> None:
        self.state = await asyncio.to_thread(caught_up, self._desk.store, self.state)

    def _noticed(self, change: Change) -> None:
        if change.seq > self.state.seq:
            self._newest_seq = change.seq
            self._stirred.set()

    async def _wait(self, wait: Wait) -> None:
        if wait.stop_work:
            return await self._stop_work()
        try:
            async with asyncio.timeout(wait.seconds):
                await self._stirred.wait()
        except TimeoutError:
            self._outcomes.append(run.DeadlinePassed())
        return None

    def _start(self, seq: int, command: Work) -> None:
        task: asyncio.Task[Outcome]
        if isinstance(command, CallModel):
            task = asyncio.create_task(self._call_model(seq, command))
        elif isinstance(command, Check):
            task = asyncio.create_task(self._means.checker.check(command, self.state))
        else:
            means = self._means
            task = asyncio.create_task(
                call_tool(command, self.state, means.toolbox, means.on_abandon)
            )
        self._work[task] = command
        task.add_done_callback(self._finished)

    async def _call_model(self, seq: int, command: CallModel) -> Outcome:
        on_text = partial(self._means.on_text, seq) if self._means.on_text else None
        outcome = await self._means.model.ask(command.request, command.seconds, on_text)
        if isinstance(outcome, run.ModelFailed):
            return outcome
        message = with_distinct_ids(outcome.message, command.request)
        return outcome.model_copy(update={"message": message})

    def _finished(self, task: asyncio.Task[Outcome]) -> None:
        self._outcomes.append(_outcome_of(task, self._work.pop(task)))
        self._stirred.set()

    async def _stop_work(self, grace_for_writes: float = 0) -> None:
        writes = [task for task, command in self._work.items() if _is_write(command)]
        for task in self._work.keys() - writes:
            task.cancel()
        if writes and grace_for_writes:
            await asyncio.wait(writes, timeout=grace_for_writes)
        for task in writes:
            task.cancel()
        if self._work:
            await asyncio.wait(list(self._work))

    async def _let_go(self) -> None:
        give_up_at = time.monotonic() + self._drain
        while self._work and self._is_mine and (left := give_up_at - time.monotonic()) > 0:
            await asyncio.wait(list(self._work), timeout=left, return_when=asyncio.FIRST_COMPLETED)
            # Each result is saved as it comes, in case the process is killed before the last.
            draft, taken = self._draft_outcomes()
            if await self._commit(draft):
                del self._outcomes[:taken]
        await self._stop_work(max(0, RELEASE_GRACE_SECONDS - self._drain))
        # What was cut short gets no result, so the next owner treats it as after a crash.
        self._outcomes = [outcome for outcome in self._outcomes if not _was_cut_short(outcome)]
        self._outcomes.append(run.RunReleased())
        while self._is_mine:
            await self._commit(self._draft_outcomes()[0])


def _outcome_of(task: asyncio.Task[Outcome], command: Work) -> Outcome:
    try:
        return task.result()
    except asyncio.CancelledError:
        failure = CANCELLED
    except Exception as error:
        failure = Failure(kind="internal-error", message=explain(error))
    if isinstance(command, CallModel):
        return run.ModelFailed(failure=failure)
    if isinstance(command, Check):
        return CheckReturned(problem=failure.message)
    return run.ToolReturned(call=command.call.id, output=failure.message, failure=failure.kind)


def _is_write(command: Work) -> bool:
    return isinstance(command, CallTool) and command.event.effect == "write"


def _was_cut_short(outcome: Outcome) -> bool:
    if isinstance(outcome, run.ModelFailed):
        return outcome.failure.kind == "cancelled"
    if isinstance(outcome, CheckReturned):
        return outcome.problem == CANCELLED.message
    return isinstance(outcome, run.ToolReturned) and outcome.failure == "cancelled"

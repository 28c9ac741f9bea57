"""Carrying out `Advance`: a workflow's code takes its turn, off the actor's own loop."""

import asyncio
from functools import partial
from typing import TYPE_CHECKING

from steadrun.actors.loader import Loader
from steadrun.errors import Refused
from steadrun.events.workflows import WorkflowAdvanced
from steadrun.profiles.code import Code
from steadrun.projections.state import RunState

if TYPE_CHECKING:
    from steadrun.workflows.session import Session


class Turns:
    def __init__(self, session: "Session", loader: Loader) -> None:
        self.session, self._loader = session, loader
        self._taking: tuple[int, asyncio.Future[WorkflowAdvanced]] | None = None

    async def catch_up(self, state: RunState) -> None:
        """Before a claim, so that code which no longer agrees leaves the run as it was."""
        self.forget()
        await self._loader.start(partial(self.session.catch_up, state))

    def taken(self, turn: int) -> WorkflowAdvanced | None:
        """A turn enters the log only where the kernel asks for it, however early it came."""
        if self._taking and self._taking[0] == turn and self._taking[1].done():
            return self._taking[1].result()
        return None

    def begin(self, turn: int, state: RunState, when_done: asyncio.Event) -> None:
        if self._taking is None or self._taking[0] != turn:
            self._taking = turn, self._loader.start(partial(self.session.advance, state))
            self._taking[1].add_done_callback(lambda _: when_done.set())

    def forget(self) -> None:
        self._taking = None

    def close(self) -> None:
        self._loader.start(self.session.discard)


def require_same_kind(code: Code, state: RunState) -> None:
    if (code.workflow is None) != (state.workflow is None):
        was, now = ("a workflow", "an agent") if state.workflow else ("an agent", "a workflow")
        raise Refused(f"run {state.run_id} is of {was}, and {state.profile.name} is now {now}")

"""Writing a director as straight-line code, on the workflows' event loop.

What the run has already found out is handed back at once. The first thing that it has not is
awaited in vain, and becomes the move.
"""

import asyncio
from collections.abc import Callable, Coroutine, Iterable
from contextlib import closing
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from steadrun.errors import SetupError
from steadrun.events.flows import Change, Closing, Move, Question, Trial
from steadrun.events.strategies import DirectedSpec, FlowSpec
from steadrun.events.tree import ChildEnded, Role
from steadrun.flows.assessment import assess
from steadrun.flows.validation import MODEL_PART
from steadrun.kernel.strategies.directed import moves_of
from steadrun.kernel.strategies.flow import next_command
from steadrun.kernel.strategies.flow_survey import Survey, survey
from steadrun.kernel.strategies.plan_format import shape_of
from steadrun.projections.state import RunState
from steadrun.providers.endpoints import FAKE
from steadrun.providers.scripted import ECHO, smallest_value
from steadrun.tools.context import ToolContext
from steadrun.workflows.loop import WorkflowLoop

M = TypeVar("M", bound=BaseModel)


class Director:
    def __init__(self, state: RunState) -> None:
        self.state = state
        self.changes: list[Change] = []
        self.warnings: list[str] = []
        self.awaited = Move()

    @property
    def brief(self) -> dict[str, Any]:
        strategy = self.state.profile.strategy
        assert isinstance(strategy, DirectedSpec)
        return strategy.brief

    @property
    def is_mock(self) -> bool:
        return self.state.profile.model == FAKE

    def made_up(self, value: object) -> bool:
        """Whether this is the filler that `fake` writes, which says nothing of a prompt."""
        return self.is_mock and isinstance(value, str) and value.startswith(ECHO)

    async def answers(self, questions: Iterable[Question]) -> list[ChildEnded]:
        asked, children = tuple(questions), self.state.children
        ended = [children[q.key].ended if q.key in children else None for q in asked]
        if None in ended:
            await self._need(Move(questions=asked))
        return [answer for answer in ended if answer]

    async def ask(self, key: str, instructions: str, prompt: str, shape: type[M]) -> M | None:
        """Ask the main model. Return None if it failed, or said as little as it could."""
        role = Role(instructions=instructions, output=(output := shape_of(shape)))
        (ended,) = await self.answers([Question(key=key, prompt=prompt, role=role)])
        if ended.status != "success":
            self.warnings.append(f"{key}: the rules stood in for the model. {ended.output}")
        elif ended.value != smallest_value(output.json_schema):
            try:
                return shape.model_validate(ended.value)
            except ValidationError:
                self.warnings.append(f"{key}: the rules stood in for an answer that did not fit.")
        return None

    async def attempt(self, key: str, flow: FlowSpec) -> Survey:
        """Run a flow to its end, on the run's own model."""
        nodes = tuple(
            node.model_copy(update={"target": None})
            if (node.target or "").startswith(MODEL_PART)
            else node
            for node in flow.nodes
        )
        trial = Trial(key=f"{key}:", flow=FlowSpec(nodes=nodes))
        found = survey(self.state, trial.flow, {}, trial.key)
        if next_command(self.state, found):
            await self._need(Move(trial=trial))
        return found

    async def _need(self, move: Move) -> None:
        self.awaited = move
        await asyncio.get_running_loop().create_future()


def next_move(
    context: ToolContext, work: Callable[[Director], Coroutine[Any, Any, Closing]]
) -> str:
    assert context._run is not None
    director = Director(context._run)
    try:
        with closing(WorkflowLoop()) as loop:  # type: ignore[abstract]
            task = loop.create_task(work(director))
            loop.run_until_idle()
        move = Move(closing=task.result()) if task.done() else director.awaited
    except SetupError as error:
        failed = assess(run_failed=True).model_dump(mode="json")
        why = str(error)
        move = Move(closing=Closing(summary=why, shortfall=why, value={"assessment": failed}))
    announced = sum(len(earlier.changes) for earlier in moves_of(director.state))
    move = move.model_copy(update={"changes": tuple(director.changes[announced:])})
    return move.model_dump_json()

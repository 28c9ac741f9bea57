"""An evaluation as a workflow. A long one divides itself, so no log grows with the whole."""

import asyncio
from collections.abc import Awaitable, Iterable, Mapping
from functools import partial
from typing import Any

from steadrun.evals.judge import Judge
from steadrun.evals.scorers import Scorer
from steadrun.evals.scoring import scoring_steps
from steadrun.events.base import Value
from steadrun.events.evaluation import Source
from steadrun.events.spending import Budget
from steadrun.profiles.blueprint import Blueprint
from steadrun.projections.result import Result
from steadrun.workflows.definition import Workflow
from steadrun.workflows.run import Run

NAME = "steadrun.evaluation"
SUBJECT = "subject"
PARTS, TRIALS_PER_PLACE, MOST_IN_A_GROUP = 32, 4, 200


class Plan(Value):
    """The workflow's input. Trial `n`, from 0, is of case `n // repeat + 1`."""

    digest: str
    """Of all that could change a score."""
    agent: str
    model: str
    scorers: dict[str, Source]
    repeat: int
    concurrency: int
    start: int = 0
    stop: int


class Evaluation(Workflow[Plan, None]):
    _evaluates = True

    def __init__(
        self,
        agent: Blueprint,
        scorers: Mapping[str, Scorer | Judge],
        answer_type: Any,
        budget: Budget,
    ) -> None:
        judges = {name: it.agent for name, it in scorers.items() if isinstance(it, Judge)}
        functions = {name: it for name, it in scorers.items() if not isinstance(it, Judge)}
        score, record = scoring_steps(functions, bool(judges), answer_type)

        async def evaluation(run: Run, plan: Plan) -> None:
            group = min(TRIALS_PER_PLACE * plan.concurrency, MOST_IN_A_GROUP // (1 + len(judges)))
            if plan.stop - plan.start > (size := max(group, 1)):
                while size * PARTS < plan.stop - plan.start:
                    size *= PARTS
                for start in range(plan.start, plan.stop, size):
                    part = {"start": start, "stop": min(start + size, plan.stop)}
                    await run.agent(itself[0], plan.model_copy(update=part))
                return
            cases = [number // plan.repeat + 1 for number in range(plan.start, plan.stop)]
            child = partial(run._child, at_once=plan.concurrency)
            trials = await _ids_of(child(agent, f"case {case}", case=case) for case in cases)
            asked = await run.call(score, list(zip(trials, cases, strict=True)))
            if sittings := [(trial, name) for trial in asked for name in judges]:
                verdicts = await _ids_of(child(judges[name], asked[it]) for it, name in sittings)
                await run.call(record, [(*a, b) for a, b in zip(sittings, verdicts, strict=True)])

        itself: list[Workflow[Plan, None]] = []
        super().__init__(evaluation, {}, name=NAME, budget=budget)
        itself.append(self)
        self._parts = {SUBJECT: agent} | {f"judge:{name}": it for name, it in judges.items()}

    def agents(self) -> dict[str, Blueprint]:
        return self._parts


async def _ids_of(children: Iterable[Awaitable[Result]]) -> list[str]:
    return [result.run_id for result in await asyncio.gather(*children)]

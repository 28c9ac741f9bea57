"""A workflow made from a plan, whose effects go to a file, so that any process can carry it on."""

import asyncio
import json
import random
import sys
import time
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from steadrun import Run, StepFailed, ToolContext, UnknownRun, tool, workflow
from steadrun.testing import LocalRuntime

START = datetime(2030, 1, 1, tzinfo=UTC)
SIGNALS = {"early": 0, "late": 30}
"""The day on which each is sent. A run's sleeps add up to less than the later one."""


def _note(context, entry):
    with Path(f"{context.run_id}.effects").open("a") as effects:
        effects.write(f"{entry}\n")
    return entry


def effects_of(run_id):
    path = Path(f"{run_id}.effects")
    return Counter(path.read_text().splitlines() if path.exists() else ())


def give_back(name: str, context: ToolContext) -> str:
    return _note(context, f"give_back {name}")


@tool(undo=give_back)
def take(name: str, context: ToolContext) -> str:
    time.sleep(random.random() / 500)  # Unseeded, so that branches finish in any order.
    return _note(context, f"take {name}")


@tool(effect="read")
def refuse(name: str) -> str:
    raise ValueError(name)


def plan_of(choices, name="s", depth=0):
    leaves = ["take", "take", "sleep", "caught", "timeout"]
    kind = choices.choice(
        leaves + ["series", "gather", "group", "finish", "race"] * (2 - depth) * 2
    )
    if kind in leaves:
        return [kind, name]
    return [
        kind,
        *(plan_of(choices, f"{name}{n}", depth + 1) for n in range(choices.randint(2, 3))),
    ]


async def perform(run, plan):
    kind, *rest = plan

    def branches():
        return [perform(run, part) for part in rest]

    match kind:
        case "take":
            return await run.call(take, rest[0])
        case "sleep":
            return await run.sleep("2h")
        case "caught":
            with suppress(StepFailed):
                await run.call(refuse, rest[0])
        case "timeout":
            with suppress(TimeoutError):
                await run.wait_for("never", timeout="3h")
        case "series":
            return [await perform(run, part) for part in rest]
        case "gather":
            return await asyncio.gather(*branches())
        case "group":
            async with asyncio.TaskGroup() as group:
                tasks = [group.create_task(branch) for branch in branches()]
            return [task.result() for task in tasks]
        case "finish":
            return sorted([json.dumps(await one) for one in asyncio.as_completed(branches())])
        case "race":  # The sleeper always loses, and so must never take its step.
            winner = asyncio.create_task(perform(run, ["series", *rest]))
            loser = asyncio.create_task(oversleep(run))
            await asyncio.wait([winner, loser], return_when="FIRST_COMPLETED")
            loser.cancel()
            return winner.result()
    return kind


async def oversleep(run):
    await run.sleep("300d")
    await run.call(take, "too late")


@workflow
async def generated(run: Run, seed: int) -> list:
    choices = random.Random(seed)
    said = [await perform(run, plan_of(choices)), await run.wait_for("early")]
    said += await asyncio.gather(run.wait_for("late"), perform(run, plan_of(choices, "t", 1)))
    if choices.random() < 0.4:
        await run.call(refuse, "the end")
    return said


def see_through(runtime, run_id, seed):
    """Play the sender and the person, from wherever the run stands."""
    try:
        result = runtime.resume(run_id, agent=generated)
    except UnknownRun:
        result = runtime.run(generated, seed, id=run_id)
    while not result.ended_at:
        for name, day in SIGNALS.items():
            if (runtime.now - START).days >= day:
                runtime.signal(run_id, name, f"sent {name}", id=name)
        if doubt := next(iter(result.undecided), None):
            entry = f"{doubt.tool} {doubt.arguments['name']}"
            verdict = {"result": entry} if effects_of(run_id)[entry] else {"retry": True}
            runtime.resolve(run_id, doubt.id, **verdict)
        else:
            runtime.advance("10d")
        result = runtime.resume(run_id)
    return result


if __name__ == "__main__":
    for run_id, seed, now in json.loads(Path(sys.argv[1]).read_text()):
        with LocalRuntime(store=f"{run_id}.sqlite", now=datetime.fromisoformat(now)) as runtime:
            result = see_through(runtime, run_id, seed)
            assert runtime.replay(run_id, agent=generated).diverged is None
        print(json.dumps([result.status, result.output]))

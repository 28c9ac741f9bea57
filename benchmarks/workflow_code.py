"""The workflows of the workflows' benchmark."""

from steadrun import Run, tool, workflow


@tool
def increment(number: int) -> int:
    return number + 1


@workflow
async def count(run: Run, steps: int) -> int:
    number = 0
    for _ in range(steps):
        number = await run.call(increment, number)
    return number


@workflow
async def nap(run: Run, seconds: float) -> None:
    await run.sleep(seconds)

"""The agents of the workers' benchmark."""

import asyncio

from steadrun import Agent, Budget, tool
from steadrun.testing import ScriptedModel, call


@tool(approval=True)
def refund() -> str:
    return "Refunded."


@tool(effect="read")
async def sleep() -> str:
    await asyncio.sleep(3600)
    return "Slept."


asker = Agent("asker", model=ScriptedModel(call("refund"), "Done."), tools=[refund])
quick = Agent("quick", model=ScriptedModel("Done."))
sleeper = Agent(
    "sleeper", model=ScriptedModel(call("sleep")), tools=[sleep], budget=Budget(seconds=None)
)

"""An agent whose every run waits for approval."""

from steadrun import Agent, tool
from steadrun.testing import ScriptedModel, call


@tool(approval=True)
def refund() -> str:
    """Refund the order."""
    return "Refunded."


agent = Agent(model=ScriptedModel(call("refund"), "Done."), tools=[refund])

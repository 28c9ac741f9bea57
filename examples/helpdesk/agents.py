"""A triage agent and two specialists. Each run knows its customer from its variables."""

from pydantic import BaseModel

from steadrun import Agent, ToolContext, handoff, tool

INVOICES = {"acme": {"A-17": 2500}, "globex": {"G-4": 9900}}
"""In cents. It stands for your billing system."""


class Customer(BaseModel):
    company: str
    plan: str


@tool(effect="read")
def invoices(context: ToolContext) -> dict[str, int]:
    """List the customer's invoices, in cents."""
    return INVOICES[context.tenant]


@tool(approval=lambda arguments, run: arguments["cents"] > 1000 and "It is more than $10.")
def refund(invoice: str, cents: int, context: ToolContext) -> str:
    """Refund part of an invoice."""
    if not 0 < cents <= INVOICES[context.tenant].get(invoice, 0):
        raise ValueError("the customer has no invoice that covers that")
    return f"Refunded {cents} cents of {invoice}."


@tool(effect="read")
def service_status() -> str:
    """Say whether the service is up."""
    return "All systems are up."


def serving(task: str):
    return lambda it: f"You serve {it.company}, on the {it.plan} plan. {task}"


billing = Agent(
    "billing",
    instructions=serving("You handle invoices and refunds."),
    tools=[invoices, refund, handoff("triage", description="For anything but billing.")],
)
technical = Agent(
    "technical",
    instructions=serving("You handle faults and outages."),
    tools=[service_status, handoff("triage", description="For anything but faults.")],
)
triage = Agent(
    "triage",
    variables=Customer,
    instructions=serving("Hand each question to the specialist for it."),
    tools=[
        billing.as_handoff(description="For invoices and refunds."),
        technical.as_handoff(description="For faults and outages."),
    ],
)

"""Every tool call is planned first, then made with no model in between.

steadrun run "How much is 20 euros in Japan's currency?" --agent plan.py
"""

from steadrun import Agent, Plan, tool

CURRENCIES = {"Japan": "JPY", "Norway": "NOK"}
SAMPLE_RATES = {"JPY": 170.0, "NOK": 11.5}


@tool(effect="read")
def currency_of(country: str) -> dict[str, str]:
    """Return a country's currency, as {"code": ...}."""
    return {"code": CURRENCIES[country]}


@tool(effect="read")
def convert(euros: float, code: str) -> float:
    """Convert euros to another currency, at a sample rate."""
    return euros * SAMPLE_RATES[code]


agent = Agent("exchange", tools=[currency_of, convert], strategy=Plan())

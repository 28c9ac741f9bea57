"""A support agent over a SQLite table of orders. Refunds wait for a person.

export STEADRUN_MODEL=openai-chat:gpt-5.5 OPENAI_API_KEY=...
steadrun run "Order 17 arrived broken. Please refund it." --agent support_agent.py
"""

import sqlite3
from contextlib import closing

from steadrun import Agent, Budget, ToolContext, tool

DATABASE = "orders.sqlite"
SAMPLE = """
CREATE TABLE IF NOT EXISTS orders (id TEXT PRIMARY KEY, item TEXT, cents INTEGER, status TEXT);
CREATE TABLE IF NOT EXISTS refunds (order_id TEXT, cents INTEGER, run_id TEXT);
INSERT OR IGNORE INTO orders VALUES
    ('12', 'desk lamp', 3400, 'shipped'), ('17', 'teapot', 2500, 'delivered');
"""


def connect() -> sqlite3.Connection:
    database = sqlite3.connect(DATABASE)
    database.row_factory = sqlite3.Row
    database.executescript(SAMPLE)
    return database


@tool(effect="read")
def find_order(order_id: str) -> dict[str, str | int]:
    """Look up an order, and how much of it has been refunded.

    Args:
        order_id: The number on the customer's receipt.
    """
    with closing(connect()) as database:
        order = database.execute(
            "SELECT *, (SELECT coalesce(sum(cents), 0) FROM refunds WHERE order_id = orders.id) "
            "AS refunded_cents FROM orders WHERE id = ?",
            [order_id],
        ).fetchone()
    if order is None:
        raise LookupError(f"there is no order {order_id}")
    return dict(order)


@tool(approval=True, timeout=20)
def refund(order_id: str, cents: int, context: ToolContext) -> str:
    """Refund part or all of an order."""
    order = find_order(order_id)
    left = int(order["cents"]) - int(order["refunded_cents"])
    if not 0 < cents <= left:
        raise ValueError(f"{left} cents are left to refund")
    with closing(connect()) as database, database:
        database.execute("INSERT INTO refunds VALUES (?, ?, ?)", [order_id, cents, context.run_id])
    return f"Refunded {cents} cents on order {order_id}."


agent = Agent(
    name="support",
    instructions="You help a shop's customers. Look an order up before you speak of it.",
    tools=[find_order, refund],
    budget=Budget(rounds=10, seconds=120),
)

if __name__ == "__main__":
    result = agent.run("Where is order 12?")
    print(result.status, result.output)

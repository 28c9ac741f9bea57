"""An order from risk check to shipping: an agent, an approval, a payment's webhook and an undo.

python order_process.py      # plays the reviewer and the payment provider too; needs no key
steadrun run "gift-1" --agent order_process.py --model fake

With STEADRUN_MODEL and a key set, a real model checks the orders.
"""

import json
import os
import secrets
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.request import ProxyHandler, Request, build_opener

from pydantic import BaseModel

from steadrun import Agent, Run, Runtime, SteadrunError, tool, workflow

CENTS = {"gift-1": 0, "17": 2500, "18": 90_000, "19": 4000}
REVIEWED_FROM_CENTS = 50_000
UNDELIVERABLE = {"19"}


class Risk(BaseModel):
    looks_honest: bool


class Payment(BaseModel):
    cents: int


def note(entry: str) -> str:
    """Stands for the warehouse's own system."""
    with open("warehouse.log", "a") as log:
        print(entry, file=log)
    return entry


@tool(effect="read", retries=3)
def price(order_id: str) -> int:
    """Ask a slow pricing service."""
    time.sleep(1)
    return CENTS[order_id]


@tool(approval=True)
def review(order_id: str, cents: int) -> None:
    """Runs only once a person has approved it."""


def release(order_id: str) -> str:
    return note(f"released {order_id}")


@tool(undo=release)
def reserve(order_id: str) -> str:
    return note(f"reserved {order_id}")


def refund(order_id: str, cents: int) -> str:
    return note(f"refunded {cents} cents on {order_id}")


@tool(undo=refund)
def capture(order_id: str, cents: int) -> str:
    return note(f"captured {cents} cents on {order_id}")


@tool
def ship(order_id: str) -> str:
    if order_id in UNDELIVERABLE:
        raise LookupError("no carrier serves that address")
    return note(f"shipped {order_id}")


checker = Agent(
    "checker",
    instructions="Say whether the order looks honest, or like fraud.",
    output=Risk,
)


@workflow
async def order(run: Run, order_id: str) -> str:
    await run.call(reserve, order_id)
    cents = await run.call(price, order_id)
    risk = await run.agent(checker, f"Order {order_id}, for {cents} cents.")
    is_cleared = risk.status == "success" and risk.output.looks_honest
    if not is_cleared or cents >= REVIEWED_FROM_CENTS:
        await run.call(review, order_id, cents)
    if cents:
        payment = await run.wait_for("paid", timeout="3d", type=Payment)
        await run.call(capture, order_id, payment.cents)
    return await run.call(ship, order_id)


def webhook(runtime: Runtime, secret: str) -> HTTPServer:
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            if not secrets.compare_digest(self.headers.get("x-secret", ""), secret):
                return self.send_error(401)
            event = json.loads(self.rfile.read(int(self.headers["content-length"])))
            try:
                # Providers send an event more than once. Its id makes that harmless.
                runtime.signal(event["run"], "paid", {"cents": event["cents"]}, id=event["id"])
            except SteadrunError as error:
                return self.send_error(409, explain=str(error))
            self.send_response(204)
            return self.end_headers()

    return HTTPServer(("127.0.0.1", 0), Handler)


def main() -> None:
    secret, provider = secrets.token_hex(), build_opener(ProxyHandler({}))
    os.environ.setdefault("STEADRUN_MODEL", "fake")
    with Runtime(serve=[order]) as runtime, webhook(runtime, secret) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for order_id in ("17", "18", "19"):
            result = runtime.run(order, order_id)
            if result.undecided:
                print(f"order {order_id} needs a review, and gets it")
                runtime.approve(result.run_id)
            event = {"id": f"evt-{order_id}", "run": result.run_id, "cents": CENTS[order_id]}
            url = f"http://127.0.0.1:{server.server_port}"
            for _ in range(2):
                provider.open(Request(url, json.dumps(event).encode(), {"x-secret": secret}))
            ended = runtime.wait(result.run_id, timeout="1m")
            print(f"order {order_id}: {ended.status}: {ended.output}")
        server.shutdown()
    print("What the warehouse did is in warehouse.log.")


if __name__ == "__main__":
    main()

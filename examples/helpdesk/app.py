"""A help desk for two customers, whose only database is steadrun's store.

    HELPDESK_SECRET=... STEADRUN_MODEL=... python examples/helpdesk/app.py [PORT]

It prints a link for each user. Kill it at any moment: started again, it carries every chat on.
"""

import hmac
import os
import sys
from pathlib import Path

import uvicorn
from agents import Customer, triage
from fastapi import FastAPI, Request
from fastapi.responses import FileResponse

from steadrun import Runtime
from steadrun.server import Caller, router

CUSTOMERS = {
    "acme": Customer(company="Acme", plan="pro"),
    "globex": Customer(company="Globex", plan="basic"),
}
MONTHLY_TOKENS = {"pro": 5_000_000, "basic": 200_000}
RIGHTS = {"user": ("read", "run"), "staff": ("read", "run", "decide")}
USERS = [f"{role}@{tenant}" for tenant in CUSTOMERS for role in RIGHTS]


def key_of(user: str) -> str:
    """It stands for your application's own sign-in."""
    secret = os.environ["HELPDESK_SECRET"].encode()
    return hmac.new(secret, user.encode(), "sha256").hexdigest()


def authorize(request: Request) -> Caller | None:
    given = request.headers.get("authorization", "").removeprefix("Bearer ").encode()
    for user in USERS:
        if hmac.compare_digest(given, key_of(user).encode()):
            role, _, tenant = user.partition("@")
            customer = CUSTOMERS[tenant]
            tags = {"plan": customer.plan}
            return Caller(user, tenant, RIGHTS[role], sender=user, variables=customer, tags=tags)
    return None


def app_of(runtime: Runtime) -> FastAPI:
    for tenant, customer in CUSTOMERS.items():
        runtime.tenant(tenant).set_allowance(tokens=MONTHLY_TOKENS[customer.plan])
    app = FastAPI()
    app.include_router(router(runtime, authorize=authorize), prefix="/agents")
    app.get("/")(lambda: FileResponse(Path(__file__).with_name("chat.html")))
    return app


if __name__ == "__main__":
    if not os.environ.get("HELPDESK_SECRET"):
        sys.exit("Set HELPDESK_SECRET to a long random text.")
    port = int(sys.argv[1]) if sys.argv[1:] else 8000
    with Runtime(serve=[triage]) as runtime:
        for user in USERS:
            print(f"{user:13} http://127.0.0.1:{port}/#{key_of(user)}", flush=True)
        uvicorn.run(app_of(runtime), host="127.0.0.1", port=port, log_level="warning")

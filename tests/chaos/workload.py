"""The agent under fire, and its model. Each tool tells the witness what it really did."""

import asyncio
import json
import os
import random
import secrets
import time

from chaos.witness import Witness
from steadrun import Agent, Budget, Hooks, Run, ToolContext, tool, workflow
from support.vendor import completion, failure

OPENING = [[("look", {}), ("book", {})], [("pay", {"step": 1})]]
SCRIPTS = {
    "plain": [*OPENING, [("pay", {"step": 2}), ("pay", {"step": 3})]],
    "gated": [*OPENING, [("refund", {"step": 2})]],
    "tree": [*OPENING, [("clerk", {"prompt": "errand"}), ("clerk", {"prompt": "errand"})]],
    "ignored": [*OPENING, [("refund", {"step": 2})]],
    "errand": [[("pay", {"step": 1})]],
    "process": [[("look", {}), ("order", {"prompt": "kept"})], [("order", {"prompt": "undone"})]],
}
"""By prompt: the calls of each round. Nobody answers the approval of an `ignored` run."""
PROMPTS = ["plain", "gated", "tree", "process", "gated", "tree", "ignored", "process"]
ORDER_STEPS = {"kept": {1, 2, 3}, "undone": {1, 2, 3, -1, -2}}
"""By input: the writes of the workflow. A negative one is an undo."""


def _work(what, context, **facts):
    """Pauses on both sides of the effect, so that kills land on both."""
    witness, receipt = Witness(), f"receipt {context.run_id} {secrets.token_hex(6)}"
    facts |= {"run": context.run_id, "call": context.call_id}
    witness.note("entered", effect=what, pid=os.getpid(), **facts)
    time.sleep(random.uniform(0, 0.1))
    witness.note(what, receipt=receipt, **facts)
    time.sleep(random.uniform(0, 0.1))
    return receipt


@tool(effect="read")
def look(context: ToolContext) -> str:
    return _work("read", context)


@tool(effect="idempotent")
def book(context: ToolContext) -> str:
    return _work("idempotent", context, key=context.idempotency_key)


def pay(step: int, context: ToolContext) -> str:
    return _work("write", context, step=step)


@tool(approval=True)
def refund(step: int, context: ToolContext) -> str:
    return _work("write", context, step=step, gated=True)


class Exits(Hooks):
    def on_exit(self, record):
        Witness().note("exited", run=record.run_id, seq=record.seq)


clerk = Agent("clerk", tools=[pay], budget=Budget(seconds=None))


def release(step: int, context: ToolContext) -> str:
    return _work("write", context, step=-step)


@tool(undo=release)
def reserve(step: int, context: ToolContext) -> str:
    return _work("write", context, step=step)


@workflow
async def order(run: Run, prompt: str) -> str:
    async def later() -> None:
        await run.sleep(0.3)
        await run.call(reserve, 2)

    await asyncio.gather(run.call(reserve, 1), run.call(book), later())
    await run.call(refund, 3)
    if prompt == "undone":
        raise ValueError("never mind")
    return "ordered"


agent = Agent(
    "payer",
    model="openai-chat:m",
    tools=[look, book, pay, refund, clerk.as_tool(), order],
    budget=Budget(seconds=None),
    outage="10m",
    hooks=[Exits()],
)


def reply_to(witness, request):
    if not (messages := request.body.get("messages")):
        return failure(400, "the sender was killed before it sent the body")
    results = [message["content"] for message in messages if message["role"] == "tool"]
    witness.note("shown", receipts=[text for text in results if text.startswith("receipt")])
    script = SCRIPTS[next(message["content"] for message in messages if message["role"] == "user")]
    turn, delay = sum(message["role"] == "assistant" for message in messages), random.random() / 8
    if turn == len(script):
        return completion(f"Done {secrets.token_hex(6)}.", delay=delay)
    calls = [(secrets.token_hex(6), name, json.dumps(given)) for name, given in script[turn]]
    return completion(calls=calls, delay=delay)

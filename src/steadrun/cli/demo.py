"""`steadrun demo`: an agent and a workflow, with a scripted model and real crashes."""

import json
import os
import signal
import time
from collections.abc import Callable
from contextlib import chdir, closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from steadrun.cli import describe
from steadrun.cli.options import Json
from steadrun.cli.output import EXIT_FAILED, reserving_stdout, write, write_json
from steadrun.events import run
from steadrun.events.base import Event
from steadrun.events.messages import ToolMessage
from steadrun.events.request import ModelRequest
from steadrun.kernel.signals import Approve, Send
from steadrun.projections.result import Result
from steadrun.providers.endpoints import FAKE
from steadrun.providers.scripted import ScriptedModel, Step, call
from steadrun.runtime.agent import Agent
from steadrun.runtime.handle import RunHandle
from steadrun.runtime.runtime import Runtime
from steadrun.wording import counted

THINKING_SECONDS = 1.5
"""Time enough to kill the actor in the middle of a model call."""


class Kill(NamedTuple):
    runtime: Runtime
    is_due: Callable[[Event], bool]
    when: str


def demo(as_json: Json = False) -> int:
    """Take the tour: an agent and a workflow survive being killed. Needs no key."""
    with reserving_stdout(as_json), TemporaryDirectory() as folder, chdir(folder):
        write("The model in this demo is scripted. Ray, the store and the orders table are real.")
        with Runtime(store="store.sqlite") as runtime:
            results = [_look_up(runtime), _refund(runtime)]
            refunds = _count_refunds()
            write(f"  The orders database holds {counted(refunds, 'refund')}.")
            diverged = _replay(runtime, results[1].run_id)
            results.append(_order(runtime))
            warehouse = Path("warehouse.log").read_text().splitlines()
            write(f"  The warehouse's log: {', '.join(warehouse)}.")
        write("\nBoth, for a real model, are under examples/ in steadrun's source.")
    if as_json:
        effects = {"refunds": refunds, "warehouse": warehouse}
        write_json({"model": "scripted", "runs": results, **effects, "diverged": diverged})
    succeeded = all(result.status == "success" for result in results)
    once = refunds == 1 and len(set(warehouse)) == len(warehouse)
    return 0 if succeeded and once and not diverged else EXIT_FAILED


def _look_up(runtime: Runtime) -> Result:
    prompt = "Where is order 12?"
    write(f"\n1. A run that completes: {prompt}")
    return _narrate(
        runtime.start(_support(call("find_order", order_id="12"), _whereabouts), prompt)
    )


def _refund(runtime: Runtime) -> Result:
    prompt = "Order 17 arrived broken. Please refund it."
    write(f"\n2. A run that is killed twice: {prompt}")
    steps = call("find_order", order_id="17"), call("refund", order_id="17", cents=2500)
    run_id = _narrate(runtime.start(_support(*steps, _apology), prompt)).run_id
    _kill_actor(runtime, run_id, "while the refund waits for approval")
    handle = runtime.client.signal(run_id, Approve(), None)
    when = "after the refund, before the model has answered"
    return _narrate(handle, Kill(runtime, lambda it: isinstance(it, run.ModelRequested), when))


def _order(runtime: Runtime) -> Result:
    from steadrun.cli.order_process import order

    write("\n4. A workflow that is killed, and then waits for a payment: order 17")
    when = "after the stock is reserved"
    kill = Kill(runtime, lambda it: isinstance(it, run.ToolStarted) and it.tool == "price", when)
    run_id = _narrate(runtime.start(order, "17", model=FAKE), kill).run_id
    paid = Send(name="paid", payload={"cents": 2500})
    return _narrate(runtime.client.signal(run_id, paid, None))


def _replay(runtime: Runtime, run_id: str) -> bool:
    write("\n3. That run replayed from its log, with no model and no tools")
    diverged = runtime.replay(run_id).diverged
    write(f"  It diverges at event {diverged.seq}." if diverged else "  Every decision agrees.")
    return diverged is not None


def _narrate(handle: RunHandle, kill: Kill | None = None) -> Result:
    for record in handle.events():
        if record.run_id != handle.run_id:
            continue
        if line := describe.step(record.event):
            write(f"  {line}")
        elif isinstance(record.event, run.RunClaimed):
            write(f"  actor {_pid(record.event)} takes the run")
        if kill and kill.is_due(record.event):
            _kill_actor(kill.runtime, handle.run_id, kill.when)
            kill = None
    result = handle.result()
    write(f"  => {result.status}{f': {result.output}' if result.output else ''}")
    return result


def _kill_actor(runtime: Runtime, run_id: str, when: str) -> None:
    claims = [r.event for r in runtime.events(run_id) if isinstance(r.event, run.RunClaimed)]
    os.kill(_pid(claims[-1]), signal.SIGKILL)
    write(f"  !! actor {_pid(claims[-1])} killed with SIGKILL, {when}")


def _pid(claim: run.RunClaimed) -> int:
    return int(claim.owner.partition("-")[0])


def _support(*steps: Step) -> Agent:
    from steadrun.cli.support_agent import agent

    model = ScriptedModel(*steps)
    return Agent(agent.name, model=model, instructions=agent.instructions, tools=agent.tools)


def _count_refunds() -> int:
    from steadrun.cli.support_agent import connect

    with closing(connect()) as database:
        return int(database.execute("SELECT count(*) FROM refunds").fetchone()[0])


def _latest_result(request: ModelRequest) -> str:
    return [message.text for message in request.messages if isinstance(message, ToolMessage)][-1]


def _whereabouts(request: ModelRequest) -> str:
    order = json.loads(_latest_result(request))
    return f"Your {order['item']} has been {order['status']}."


def _apology(request: ModelRequest) -> str:
    time.sleep(THINKING_SECONDS)
    return f"Sorry about that. {_latest_result(request)}"

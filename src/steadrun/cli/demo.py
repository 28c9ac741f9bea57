"""`steadrun demo`: the support agent, with a scripted model and real crashes."""

import json
import os
import signal
import time
from contextlib import chdir, closing
from tempfile import TemporaryDirectory

from steadrun.cli import describe
from steadrun.cli.options import Json
from steadrun.cli.output import EXIT_FAILED, reserving_stdout, write, write_json
from steadrun.events import run
from steadrun.events.messages import ToolMessage
from steadrun.events.request import ModelRequest
from steadrun.kernel.signals import Approve
from steadrun.projections.result import Result
from steadrun.providers.scripted import ScriptedModel, Step, call
from steadrun.runtime.agent import Agent
from steadrun.runtime.handle import RunHandle
from steadrun.runtime.runtime import Runtime
from steadrun.wording import counted

THINKING_SECONDS = 1.5
"""Time enough to kill the actor in the middle of a model call."""


def demo(as_json: Json = False) -> int:
    """Take the tour: an agent survives being killed. Needs no key."""
    with reserving_stdout(as_json), TemporaryDirectory() as folder, chdir(folder):
        write("The model in this demo is scripted. Ray, the store and the orders table are real.")
        with Runtime(store="store.sqlite") as runtime:
            results = [_look_up(runtime), _refund(runtime)]
            refunds = _count_refunds()
            write(f"  The orders database holds {counted(refunds, 'refund')}.")
            diverged = _replay(runtime, results[1].run_id)
        write("\nThe same agent, for a real model: examples/support_agent.py in steadrun's source.")
    if as_json:
        write_json({"model": "scripted", "runs": results, "refunds": refunds, "diverged": diverged})
    succeeded = all(result.status == "success" for result in results)
    return 0 if succeeded and refunds == 1 and not diverged else EXIT_FAILED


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
    return _narrate(handle, killer=runtime)


def _replay(runtime: Runtime, run_id: str) -> bool:
    write("\n3. That run replayed from its log, with no model and no tools")
    diverged = runtime.replay(run_id).diverged
    write(f"  It diverges at event {diverged.seq}." if diverged else "  Every decision agrees.")
    return diverged is not None


def _narrate(handle: RunHandle, killer: Runtime | None = None) -> Result:
    """With a `killer`, the actor is killed at the next model call."""
    for record in handle.events():
        if line := describe.step(record.event):
            write(f"  {line}")
        elif isinstance(record.event, run.RunClaimed):
            write(f"  actor {_pid(record.event)} takes the run")
        elif isinstance(record.event, run.ModelRequested) and killer:
            _kill_actor(killer, handle.run_id, "after the refund, before the model has answered")
            killer = None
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

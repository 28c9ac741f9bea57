"""A user's program: keeps several runs going, and plays the person whom they wait for.

It takes up what its killed forerunner left, and stops once the file `enough` exists.
"""

import itertools
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from chaos.witness import Witness
from chaos.workload import PROMPTS, agent
from steadrun import Runtime, SteadrunError

RUNS_AT_ONCE, RUNS_PER_ACTOR = 6, 3

witness = Witness()


def see_through(runtime, number):
    run_id, prompt = f"r{number}", PROMPTS[number % len(PROMPTS)]
    witness.note("starting", run=run_id)
    handle = runtime.start(agent, prompt, run_id, stream=False)
    for record in handle.events():
        witness.note("streamed", run=record.run_id, seq=record.seq, id=record.id)
    result = handle.result()
    while open_items := [
        item for item in result.undecided if (prompt, item.kind) != ("ignored", "approval")
    ]:
        result = decide(runtime, run_id, open_items[0])
    if len(result.undecided) < len(result.pending):  # This runtime sees an outage through.
        time.sleep(1)
        return see_through(runtime, number)
    return witness.note("settled", run=run_id, status=result.status, output=result.output)


def decide(runtime, run_id, item):
    """Approve everything, and settle each doubt truthfully."""
    *children, call = item.id.split(".")
    place = {"run": "~".join([run_id, *children]), "call": call.partition("@")[0]}
    if item.kind == "approval":
        witness.note("approving", **place)
        result, kind = runtime.approve(run_id, item.id), "call_approved"
    elif done := witness.notes("write", **place):
        result, kind = runtime.resolve(run_id, item.id, result=done[0]["receipt"]), "doubt_resolved"
    else:
        witness.note("retrying", **place)
        result, kind = runtime.resolve(run_id, item.id, retry=True), "doubt_resolved"
    witness.note("decided", kind=kind, **place)
    return result


def work(runtime, left, fresh):
    while left or not Path("enough").exists():
        try:
            number = left.pop()
        except IndexError:
            number = next(fresh)
        try:
            see_through(runtime, number)
        except Exception as error:
            known = isinstance(error, SteadrunError)
            witness.note("raised", run=f"r{number}", error=repr(error), known=known)
            left.append(number)
            time.sleep(0.5)


def main():
    left = [int(run_id[1:]) for run_id in witness.unsettled()]
    newest = max((int(note["run"][1:]) for note in witness.notes("starting")), default=0)
    fresh = itertools.count(newest + 1)
    with Runtime(runs_per_actor=RUNS_PER_ACTOR) as runtime, ThreadPoolExecutor(RUNS_AT_ONCE) as on:
        for worker in [on.submit(work, runtime, left, fresh) for _ in range(RUNS_AT_ONCE)]:
            worker.result()


if __name__ == "__main__":
    main()

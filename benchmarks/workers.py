"""Workers: how soon one begins and takes over, and what parked and followed runs cost it."""

import os
import random
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, chdir, closing, contextmanager, suppress
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import psutil
from report import Report, spread
from worker_agents import asker, quick, sleeper

from steadrun import Runtime
from steadrun.scheduler import due
from steadrun.testing import LocalRuntime
from support.postgres import Postgres, sql
from support.runs import until

PARKED, BATCH = 100_000, 5000
SUBMISSIONS, IDLE_SECONDS = 30, 20
FEW, MANY = 10, 100
MOST_GROWTH = 1.25
"""Of the transactions for ten times the runs. The rest is noise."""
AGENTS = Path(__file__).with_name("worker_agents.py")
REFS = [f"{AGENTS}:{name}" for name in ("asker", "quick", "sleeper")]


def run(report: Report) -> None:
    report.table("Workers", "Task", "Store", "Figure", "Target")
    with Postgres(fsync=True) as server, TemporaryDirectory() as folder, chdir(folder):
        for name, store in {"SQLite": "store.sqlite", "PostgreSQL": server.new_database()}.items():
            _park(store)
            with closing(Runtime(store=store)) as caller, ExitStack() as workers:
                first = workers.enter_context(worker(store))
                begun = [_seconds_to_begin(caller) for _ in range(SUBMISSIONS + 1)][1:]
                figure = spread((1000 * seconds for seconds in begun), unit=" ms")
                met = report.target("100 ms", median(begun) < 0.1)
                report.row("An idle worker begins a submitted run", name, figure, met)
                own, with_ray = _idle_shares(first)
                figure = f"{own:.1%} of a core; {with_ray:.1%} with Ray's processes"
                met = report.target("2%", own < 0.02)
                report.row("Idle, beside 100,000 parked runs", name, figure, met)
                seconds = _seconds_to_take_over(caller, first, workers, store)
                met = report.target("10 s", seconds < 10)
                report.row("It takes over from a killed worker", name, f"{seconds:.1f} s", met)
        few, many = (_transactions(server.new_database(), count) for count in (FEW, MANY))
        figure = f"{few:.0f} a second with {FEW} runs, {many:.0f} with {MANY}"
        met = report.target("No growth", many < MOST_GROWTH * few)
        report.row("Two workers and a caller, runs asleep in a tool", "PostgreSQL", figure, met)


@contextmanager
def worker(store: str, agents: Sequence[str] = REFS) -> Iterator[psutil.Process]:
    command = [sys.executable, "-m", "steadrun", "worker", "--runs-per-actor", "100", "--agent"]
    env = {**os.environ, "STEADRUN_STORE": store, "STEADRUN_DRAIN_SECONDS": "0"}
    with psutil.Popen([*command, *agents], env=env, stdout=subprocess.PIPE) as process:
        try:
            if b"ready" not in process.stdout.readline():
                raise RuntimeError("the worker did not start")
            yield process
        finally:
            with suppress(psutil.NoSuchProcess):
                process.terminate()


def _park(store: str) -> None:
    """Copy one real run that waits for an approval, which lapses in a month."""
    with LocalRuntime(store=store) as runtime:
        sample = list(runtime.events(runtime.run(asker, "Refund it.").run_id))
        month = {"seconds": timedelta(days=30).total_seconds()}
        sample = [
            replace(r, event=r.event.model_copy(update=month)) if r.event.waits else r
            for r in sample
        ]
        for start in range(0, PARKED, BATCH):
            streams = (f"run:copy-{n}" for n in range(start, start + BATCH))
            runtime.store.append([replace(r, stream=s) for s in streams for r in sample])
        due.FOLLOWER.catch_up(runtime.store)
        runtime.list(limit=1)


def _seconds_to_begin(caller: Runtime) -> float:
    time.sleep(random.uniform(0.1, 0.3))
    run_id = caller.submit(quick, "Go.").run_id
    caller.wait(run_id, 60)
    started, claimed, *_ = caller.events(run_id)
    return (claimed.at - started.at).total_seconds()


def _idle_shares(idle: psutil.Process) -> tuple[float, float]:
    def used() -> list[float]:
        return [sum(process.cpu_times()[:2]) for process in family]

    time.sleep(3)
    family = [idle, *idle.children(recursive=True)]
    before = used()
    time.sleep(IDLE_SECONDS)
    shares = [(now - then) / IDLE_SECONDS for then, now in zip(before, used(), strict=True)]
    return shares[0], sum(shares)


def _seconds_to_take_over(
    caller: Runtime, victim: psutil.Process, workers: ExitStack, store: str
) -> float:
    def starts() -> list[float]:
        return [r.at.timestamp() for r in caller.events(run_id) if r.kind == "tool_started"]

    run_id = caller.submit(sleeper, "Go.").run_id
    until(starts)
    workers.enter_context(worker(store))
    victim.kill()
    killed_at = time.time()
    until(lambda: len(starts()) == 2, 60)
    return starts()[1] - killed_at


def _transactions(store: str, runs: int) -> float:
    def committed() -> int:
        query = "SELECT xact_commit FROM pg_stat_database WHERE datname = current_database()"
        return int(sql(store, query)[0][0])

    with worker(store), closing(Runtime(store=store)) as caller:
        ids = [caller.submit(sleeper, "Go.").run_id for _ in range(runs)]
        until(lambda: all(caller.show(run_id).usage.tool_calls for run_id in ids), 120)
        with worker(store):
            for run_id in ids:
                caller.client.resume(run_id)
            time.sleep(12)  # PostgreSQL counts some transactions that much later.
            before = committed()
            time.sleep(IDLE_SECONDS)
            return (committed() - before) / IDLE_SECONDS

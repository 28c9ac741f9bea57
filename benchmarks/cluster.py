"""PostgreSQL, two and three nodes, and the costs that limit a larger cluster."""

from contextlib import closing
from dataclasses import replace
from functools import partial
from statistics import median
from uuid import uuid4

from report import Report, seconds_of, spread
from workload import A, B, Figures, Workload, measure

from steadrun.events.base import Record
from steadrun.events.run import ToolReturned
from steadrun.events.store import StoreAddress
from steadrun.events.stores import open_store
from support.cluster import ray_cluster
from support.postgres import Postgres

SPREAD = replace(B, per_actor=9)
"""Six actors, which divide evenly over two or three nodes."""
COMMITS = 200


def run(report: Report) -> None:
    with Postgres(fsync=True) as server:
        report.table("PostgreSQL and nodes", "Workload", "Where", "Steps/s")
        turns: dict[str, list[Figures]] = {}
        for name, work in {"A": replace(A, runs=10), "B, packed": B}.items():
            for where in ("SQLite", "PostgreSQL"):
                url = server.new_database if where == "PostgreSQL" else str
                turns[where] = [_on(work, url()) for _ in range(report.repeats)]
                report.row(name, where, spread(t.steps_per_second for t in turns[where]))
        for nodes in (1, 2, 3):
            made = [_on_nodes(server.new_database(), nodes) for _ in range(report.repeats)]
            where = f"PostgreSQL, {nodes} node{'s' * (nodes > 1)}"
            report.row("B, in six actors", where, spread(t.steps_per_second for t in made))

        report.table("What a step of B costs on PostgreSQL", "Part", "ms")
        for role in turns["PostgreSQL"][0].cpu_ms_per_step:
            costs = (turn.cpu_ms_per_step.get(role, 0) for turn in turns["PostgreSQL"])
            report.row(f"CPU of {role}", spread(costs, 2))
        for events in (2, 100):
            report.row(f"A commit of {events} events", _commit_ms(server.new_database(), events))


def _on(work: Workload, url: str) -> Figures:
    return measure(work, {"STEADRUN_STORE": url} if url else None)


def _on_nodes(url: str, nodes: int) -> Figures:
    with ray_cluster(nodes) as cluster:
        joined = {"STEADRUN_STORE": url, "STEADRUN_RAY_ADDRESS": cluster.address}
        return measure(SPREAD, cluster.environment | joined)


def _commit_ms(url: str, events: int) -> str:
    event = ToolReturned(call="c1", output="x" * 300)
    with closing(open_store(StoreAddress(url))) as store:
        batches = (
            [Record.new(f"run:{uuid4()}", 1, event) for _ in range(events)] for _ in range(COMMITS)
        )
        return f"{1000 * median(seconds_of(partial(store.append, batch)) for batch in batches):.2f}"

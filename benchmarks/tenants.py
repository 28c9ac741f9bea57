"""A store of many tenants: a filtered page, a month's usage, and erasing one tenant."""

from contextlib import chdir
from dataclasses import replace
from statistics import median
from tempfile import TemporaryDirectory

from report import Report, seconds_of, spread
from worker_agents import quick

from steadrun.testing import LocalRuntime
from support.postgres import Postgres

TENANTS, RUNS_EACH, ASKED = 1000, 100, 20


def run(report: Report) -> None:
    report.table("Tenants", "Task", "Store", "Figure", "Target")
    with Postgres(fsync=True) as server, TemporaryDirectory() as folder, chdir(folder):
        for name, store in {"SQLite": "store.sqlite", "PostgreSQL": server.new_database()}.items():
            with LocalRuntime(store=store) as runtime:
                _fill(runtime)
                _measure(report, name, runtime)


def _measure(report: Report, store: str, runtime: LocalRuntime) -> None:
    def page(its: LocalRuntime) -> None:
        assert len(its.list(status="success", tags={"plan": "pro"}, agent="quick", limit=50)) == 50

    def usage(its: LocalRuntime) -> None:
        assert its.usage(by="plan", since="30d")["pro"].model_calls == RUNS_EACH // 2

    some = [runtime.tenant(f"t{n}") for n in range(0, TENANTS, TENANTS // ASKED)]
    for what, task in ("A filtered page of 50", page), ("A month's usage, by a tag", usage):
        times = [1000 * seconds_of(lambda: task(its)) for its in some]  # noqa: B023
        met = report.target("100 ms", median(times) < 100)
        report.row(what, store, spread(times, 1, " ms"), met)
    times = [seconds_of(lambda: its.erase(everything=True)) for its in some[:3]]  # noqa: B023
    report.row("Erasing a tenant", store, spread(times, 2, " s"), "")


def _fill(runtime: LocalRuntime) -> None:
    """Copy two real runs."""
    runs = (runtime.run(quick, "Go.", tags={"plan": plan}) for plan in ("pro", "basic"))
    samples = [list(runtime.events(result.run_id)) for result in runs]
    for tenant in range(TENANTS):
        copies = (replace(r, stream=f"run:r{n}") for n in range(RUNS_EACH) for r in samples[n % 2])
        runtime.store.of_tenant(f"t{tenant}").append(list(copies))
    runtime.rebuild()

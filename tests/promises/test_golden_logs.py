"""What each version of the kernel recorded still opens, replays and resumes."""

import gzip
import json
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import get_args

import pytest
from promises.golden import unfinished_agents

from steadrun.events.kinds import KINDS
from steadrun.events.run import Stage
from steadrun.events.strategies import StrategySpec
from steadrun.kernel.decide import VERSION
from steadrun.projections.state import begin, evolve
from steadrun.testing import LocalRuntime
from support.crashes import see_through
from support.postgres import shared_server, sql

LOGS = sorted(Path(__file__).with_name("golden_logs").iterdir())


def unpacked(path):
    return gzip.decompress(path.read_bytes()).decode()


@pytest.fixture(params=["sqlite", "postgres"])
def database(request):
    return request.param


@pytest.fixture(params=LOGS, ids=lambda path: path.name)
def logs(request):
    return request.param


@pytest.fixture
def golden(logs, database):
    dump = unpacked(logs / f"{database}.sql.gz")
    if database == "postgres":
        sql(store := shared_server().new_database(), dump)
    else:
        with closing(sqlite3.connect(store := "store.sqlite")) as connection:
            connection.executescript(dump)
    with LocalRuntime(store=store) as runtime:
        yield runtime


def test_each_version_of_the_kernel_has_its_logs():
    assert {path.name for path in LOGS} == {f"kernel-{n}" for n in range(1, VERSION + 1)}


def test_no_kind_strategy_cap_or_stage_is_missing(golden, logs):
    store = golden.store
    streams = map(store.locate, store.streams())
    events = [record.event for its, stream in streams for record in its.read(stream)]

    def seen(kind, fact):
        return {fact(event) for event in events if event.kind == kind}

    kinds = {event.kind for event in events}
    assert kinds == set(KINDS) if logs == LOGS[-1] else len(kinds) >= 53
    strategies = {
        spec().kind for spec in (s.model_construct for s in get_args(StrategySpec.__origin__))
    }
    strategies -= {"workflow"} if logs == LOGS[0] else set()
    assert seen("run_started", lambda event: event.profile.strategy.kind) == strategies
    assert seen("run_ended", lambda event: event.reason) >= {"rounds", "seconds", "tokens", "usd"}
    assert seen("context_compressed", lambda event: event.stage) == set(get_args(Stage))


def test_the_fold_passes_over_no_kind(golden):
    store, heeded, held = golden.store, {"run_started", "run_erased", "erased"}, set()
    for its, stream in map(store.locate, store.streams()):
        if not stream.startswith("run:"):
            continue
        state = begin((records := its.read(stream))[0])
        for record in records[1:]:
            before, state = state, evolve(state, record)
            clock = before.spend._replace(out_of_time=state.spend.out_of_time)
            same = state._replace(seq=before.seq, trail=before.trail, spend=clock) == before
            held.add(record.kind)
            heeded |= set() if same else {record.kind}
    assert held - heeded <= {"tool_progressed"}  # It is for watchers alone.


def test_every_result_reads_as_it_did_and_every_run_replays(golden, logs, database):
    then = json.loads(unpacked(logs / f"{database}.json.gz"))
    theirs = golden.tenant("acme").list()
    trials = golden.list(evaluations=True)
    assert golden.rebuild() == len(then) + len(theirs) + len(trials)
    if trials:
        assert golden.evaluation("evaluation").scores["judge"].count == 2
        assert golden.replay("evaluation").diverged is None
    assert golden.tenants() == ["acme"] * bool(theirs) + ["default"]
    assert all(golden.tenant("acme").replay(it.run_id).diverged is None for it in theirs)
    for was, now in zip(then, golden.list(), strict=True):
        now = now.model_dump(mode="json")
        for pending in (was["pending"], now["pending"]):
            pending[:] = [(item["kind"], item["tool"], item["arguments"]) for item in pending]
        assert {name: now[name] for name in was} == was
        assert was["reason"] == "erased" or golden.replay(was["run_id"]).diverged is None


def test_unfinished_runs_go_on_and_then_replay(golden, logs):
    agents = unfinished_agents()
    if logs == LOGS[0]:
        del agents["open-workflow"]
    golden.answer("open-question", answers={"unit": "km"}, agent=agents["open-question"])
    for run_id, agent in agents.items():
        result = see_through(golden, agent, lambda _: "paid", run_id)
        assert (run_id, result.status) == (run_id, "success")
        assert golden.replay(run_id).diverged is None

"""The worker as a real process on its own Ray: killed, hung, left without Ray, and forked."""

import signal
import time
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import httpx
import psutil
import pytest

from steadrun import Runtime
from support.postgres import shared_server
from support.runs import events_of, until
from support.shell import finish, python, spawn, steadrun, write
from support.vendor import completion

AGENTS = """
    import ctypes, os, pathlib, time
    from steadrun import Agent, Budget, tool
    from steadrun.testing import ScriptedModel, call

    def hog() -> str:
        pathlib.Path("began").touch()
        # Holds the interpreter's lock, as a runaway regular expression does.
        return str(ctypes.PyDLL(None).sleep(300))

    @tool(effect="read")
    def wait() -> str:
        pathlib.Path("began").touch()
        while not os.path.exists("go-on"):
            time.sleep(0.02)
        return "waited"

    def using(name, function, **options):
        model = ScriptedModel(call(function.spec.name), lambda asked: asked.messages.last.text)
        return Agent(name, model=model, tools=[function], **options)

    slow = using("slow", wait)
    read = using("read", tool(effect="read", timeout=1)(hog))
    write = using("write", tool(timeout=1)(hog))
    late = using("late", tool(effect="read")(hog), budget=Budget(seconds=1))
    endless = using("endless", tool(effect="read")(hog), budget=Budget(seconds=None))
    """
NAMES = ("slow", "read", "write", "late", "endless")


@pytest.fixture
def caller():
    write("agents.py", AGENTS)
    with closing(Runtime()) as runtime:
        yield runtime


@contextmanager
def worker(*options):
    process = spawn("worker", "--agent", *(f"agents.py:{name}" for name in NAMES), *options)
    try:
        process.line = process.stdout.readline()
        assert "ready" in process.line, finish(process)
        yield process
    finally:
        process.terminate()
        process.outcome = finish(process)


def test_a_worker_takes_over_from_one_that_was_killed_and_stops_cleanly(caller):
    assert steadrun("run", "Go", "--agent", "agents.py:slow", "--id", "r", "--detach").code == 0
    with worker() as first:
        until(Path("began").exists)
        with worker() as second:
            first.kill()
            until(lambda: len(events_of(caller, "r", "run_claimed")) == 2)
            Path("go-on").touch()
            assert caller.wait("r", 30).output == "waited"
    assert (first.outcome.code, second.outcome.code) == (-signal.SIGKILL, 0)


def test_an_actor_that_holds_the_gil_is_ended_at_its_timeout_deadline_or_cancel(caller):
    with worker():
        caller.submit("agents.py:endless", "Go.", "endless")
        until(Path("began").exists)
        for name in ("read", "write", "late"):
            caller.submit(f"agents.py:{name}", "Go.", name)
        assert caller.cancel("endless").status == "aborted"
        read = caller.wait("read", 60)
        assert "timed out after 1 s" in read.output
        assert read.diagnostics == {"timeouts": 1}
        assert caller.wait("late", 60).status == "timeout"
        assert [item.kind for item in until(lambda: caller.show("write").pending)] == ["in_doubt"]


@pytest.mark.parametrize("part", ["raylet", "gcs_server"])
def test_a_dead_ray_is_replaced_and_its_runs_go_on(caller, part):
    with worker("--port", 0) as process:
        ready = f"http://127.0.0.1:{process.line.split()[-1]}/readyz"
        assert httpx.get(ready).json() == {"status": "ok", "store": "ok", "ray": "ok"}
        caller.submit("agents.py:slow", "Go.", "r")
        until(Path("began").exists)
        family = psutil.Process(process.pid).children(recursive=True)
        next(member for member in family if member.name() == part).kill()
        until(lambda: httpx.get(ready).json()["ray"] == "unavailable")
        Path("go-on").touch()
        assert caller.wait("r", 90).output == "waited"
        assert httpx.get(ready).status_code == 200
    assert process.outcome.code == 0
    assert "Ray has died" in process.outcome.err


FORKING = """
    import os, sys
    from steadrun import Agent, Runtime, SetupError

    agent, runtime = Agent(model="fake"), Runtime()

    def in_a_fork(work):
        sys.stdout.flush()
        if not (pid := os.fork()):
            work()
            sys.exit()  # With exit handlers, as under gunicorn.
        assert os.waitpid(pid, 0)[1] == 0

    def refused():
        try:
            agent.run("Hi")
        except SetupError as error:
            print("forked" in str(error) and "submit" in str(error))
        print(runtime.submit(agent, "Hi", "left").status)

    runtime.submit(agent, "Hi")
    in_a_fork(lambda: print(runtime.run(agent, "Hi").status))
    print(runtime.run(agent, "Hi").status)
    in_a_fork(refused)
    print(runtime.resume("left", agent=agent).status, len(runtime.list()))
    runtime.close()
    runtime = Runtime()
    in_a_fork(refused)
    """


def test_a_fork_runs_agents_unless_it_has_inherited_a_ray_and_can_always_submit():
    outcome = python(write("forking.py", FORKING))
    expected = ["success", "success", "True", "queued", "success 4", "True", "success"]
    assert (outcome.code, outcome.out.splitlines()) == (0, expected), outcome.err


SPENDER = """
    from steadrun import Agent
    agent = Agent("spender", model="openai-chat:m", max_output_tokens=20)
    """


def test_three_workers_and_300_runs_stay_within_an_allowance_and_use_it(vendor, monkeypatch):
    allowed, each = 20_000, 100
    vendor.answers(completion("Done.", usage={"prompt_tokens": each - 20, "completion_tokens": 20}))
    monkeypatch.setenv("STEADRUN_STORE", shared_server().new_database())
    agent = write("spender.py", SPENDER)

    def is_settled():
        runs = acme.list()
        return all(run.status in ("success", "waiting") for run in runs) and runs

    with closing(Runtime()) as runtime, ExitStack() as workers:
        (acme := runtime.tenant("acme")).set_allowance(tokens=allowed)
        started = [spawn("worker", "--agent", agent, "--runs-per-actor", 100) for _ in range(3)]
        for process in started:
            workers.callback(finish, process)
            workers.callback(process.terminate)
        assert all("ready" in process.stdout.readline() for process in started)
        for number in range(300):
            acme.submit(agent, f"Say something about the number {number}, in a word.")
        runs = until(lambda: time.sleep(1) or is_settled(), 90)
    assert 0.8 * allowed <= each * len(vendor.requests) <= allowed
    assert {item.kind for run in runs for item in run.pending} == {"allowance"}

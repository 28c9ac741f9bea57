"""The installed command and real scripts, each with a Ray of its own, killed for real."""

import os
import pty
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from support.runs import until
from support.shell import STEADRUN, finish, python, spawn, steadrun, write
from support.vendor import completion

LEDGER_AGENT = """
    import os, time
    from steadrun import Agent, tool

    def note(line):
        with open("ledger", "a") as ledger:
            print(line, file=ledger)

    def pay() -> str:
        note("paid")
        print("paying")
        return "paid"

    @tool(effect="read")
    def wait() -> str:
        note("waiting")
        while not os.path.exists("go-on"):
            time.sleep(0.02)
        return "waited"

    agent = Agent(model="openai-chat:m", tools=[pay, wait])

    if __name__ == "__main__":
        print(agent.run("go", id="r").output)
    """


@pytest.fixture
def script(vendor):
    calls = [completion(calls=[("x", name, "{}")]) for name in ("pay", "wait")]
    vendor.answers(*calls, completion("Done."))
    # Beside files whose names are also those of steadrun's folders.
    write("events.py", "raise ImportError")
    write("tools.py", "raise ImportError")
    return write("script.py", LEDGER_AGENT)


def ledger():
    return Path("ledger").read_text().split() if Path("ledger").exists() else []


def family_of(process):
    family = psutil.Process(process.pid).children(recursive=True)
    assert len(family) > 5
    return family, Path(family[0].cwd())


def assert_gone(family, folder):
    assert psutil.wait_procs(family[1:], timeout=10)[1] == []
    until(lambda: not folder.exists())


def test_a_killed_driver_leaves_nothing_behind_and_two_resumers_finish_its_run(vendor, script):
    driver = spawn(script, program=[sys.executable])
    until(lambda: "waiting" in ledger(), 60)
    family = family_of(driver)
    driver.kill()
    finish(driver)
    assert_gone(*family)

    resumers = [spawn("resume", "r", "--json") for _ in range(2)]
    until(lambda: ledger().count("waiting") == 2, 60)
    Path("go-on").touch()
    first, second = map(finish, resumers)

    assert (first.code, first.err, first.json["output"]) == (0, "", "Done.")
    assert (second.code, second.err, second.json) == (0, "", first.json)
    assert (ledger(), len(vendor.requests)) == (["paid", "waiting", "waiting"], 3)
    assert steadrun("replay", "r").code == 0


def test_ctrl_c_leaves_a_resumable_run_and_says_how_to_resume_it(vendor, script):
    running = spawn("run", "go", "--agent", script, "--id", "r", "--json", process_group=0)
    until(lambda: "waiting" in ledger(), 60)
    family = family_of(running)
    os.killpg(running.pid, signal.SIGINT)
    stopped = finish(running)
    assert (stopped.code, stopped.out) == (130, "")
    assert stopped.err.splitlines() == [
        "paying",
        "Interrupted. The run is saved. Carry it on with: steadrun resume r",
    ]
    assert_gone(*family)

    Path("go-on").touch()
    again = python(script)
    assert (again.code, again.out, again.err) == (0, "Done.\n", "")
    assert (ledger().count("paid"), len(vendor.requests)) == (1, 3)


def test_sigterm_ends_a_script_quietly_and_lets_a_command_drain(vendor, script):
    driver = spawn(script, program=[sys.executable])
    until(lambda: "waiting" in ledger(), 60)
    family = family_of(driver)
    driver.terminate()
    stopped = finish(driver)
    assert (stopped.code, stopped.err) == (-signal.SIGTERM, "")
    assert_gone(*family)

    command = spawn("resume", "r", env={**os.environ, "STEADRUN_DRAIN_SECONDS": "0.1"})
    until(lambda: ledger().count("waiting") == 2, 60)
    command.terminate()
    stopped = finish(command)
    told = "Interrupted. The run is saved. Carry it on with: steadrun resume r\n"
    assert (stopped.code, stopped.err) == (130, told)


def test_a_notebook_runs_its_cells_tools_and_exits_though_one_hangs():
    # Like a notebook: no file, a running loop, and Ray imported by someone else first.
    # As under Celery, stderr can only be written to.
    cells = """
import asyncio, ray, sys, threading, types
from pydantic import BaseModel
from steadrun import Agent, Runtime, tool
from steadrun.testing import ScriptedModel, call

sys.stderr = types.SimpleNamespace(write=sys.stderr.write, flush=sys.stderr.flush)

class Box(BaseModel):
    width: int

@tool(approval=True)
def area(box: Box) -> int:
    return box.width ** 2

@tool(effect="read", timeout=0.2)
def hang() -> None:
    threading.Event().wait()

steps = call("hang"), call("area", box={"width": 3}), lambda request: request.messages.last.text
agent = Agent(model=ScriptedModel(*steps), tools=[area, hang])

async def cell():
    waiting = agent.run("go")
    async with Runtime() as runtime:
        print((await runtime.approve_async(waiting.run_id)).output)
    print(ray.util.get_node_ip_address())

asyncio.run(cell())
"""
    outcome = python("-c", cells)
    assert (outcome.code, outcome.out, outcome.err) == (0, "9\n127.0.0.1\n", "")


def test_a_terminal_gets_live_progress(vendor, script, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    Path("go-on").touch()
    terminal, inner = pty.openpty()
    command = [*STEADRUN, "run", "go", "--agent", script, "--no-stream"]
    shown = b""
    with subprocess.Popen(command, stdout=inner, stderr=inner) as process, suppress(OSError):
        os.close(inner)
        while piece := os.read(terminal, 4096):
            shown += piece
    os.close(terminal)
    places = [
        shown.index(text) for text in (b"starting", b"c1 pay started", b"Done.", b": success")
    ]
    assert (process.returncode, places) == (0, sorted(places))

"""The `coder` preset through the installed command: only the model's replies are scripted."""

import json
import subprocess
from pathlib import Path

import psutil

from support.runs import until
from support.shell import finish, spawn, steadrun, write
from support.vendor import completion

TEST = """
    import os, time
    from prices import total

    def test_total():
        assert total([2, 3]) == 5
        open("passing", "w").close()
        for _ in range(3000):
            if not os.path.exists("hold"):
                break
            time.sleep(0.02)
    """
STEPS = [
    ("terminal_exec", {"command": "pytest -q"}),
    ("code_search", {"patterns": ["def total"]}),
    ("code_read", {"path": "prices.py"}),
    ("code_edit", {"path": "prices.py", "old": "sum(prices) - 1", "new": "sum(prices)"}),
    ("terminal_exec", {"command": "pytest -q", "timeout": 90}),
    # After the kill, and allowed only because the log remembers the file.
    ("code_edit", {"path": "prices.py", "old": "  # why?", "new": ""}),
    ("terminal_exec", {"command": "git diff"}),
]


def results_in(request):
    return [m["content"] for m in request.body["messages"] if m["role"] == "tool"]


def next_step(request):
    done = len(results_in(request))
    if done == len(STEPS):
        return completion("Fixed.")
    return completion(calls=[(f"s{done}", STEPS[done][0], json.dumps(STEPS[done][1]))])


def test_coder_fixes_a_failing_test_though_it_is_killed_midway(vendor):
    vendor.answers_with(next_step)
    write("prices.py", "def total(prices):\n    return sum(prices) - 1  # why?\n")
    write("test_prices.py", TEST)
    for command in ("init -q", "add .", "-c user.name=a -c user.email=a@example.com commit -qm a"):
        subprocess.run(["git", *command.split()], check=True)
    hold = write("hold", "")

    options = ("--agent", "coder", "--model", "openai-chat:m", "--id", "r")
    driver = spawn("run", "fix the failing test", *options)
    try:
        until(lambda: Path("passing").exists() or driver.poll() is not None, 80)
        assert driver.poll() is None, finish(driver)
        family = psutil.Process(driver.pid).children(recursive=True)
    finally:
        driver.kill()
    finish(driver)
    until(lambda: all(has_ended(process.pid) for process in family), 20)
    hold.unlink()
    resumed = steadrun("resume", "r", "--json")

    assert (resumed.code, resumed.json["output"]) == (0, "Fixed.")
    assert Path("prices.py").read_text() == "def total(prices):\n    return sum(prices)\n"
    failing, *_, passing, _, diff = results_in(vendor.requests[-1])
    assert "FAILED test_prices.py::test_total" in failing and "1 passed" in passing
    assert "+    return sum(prices)" in diff
    assert len(vendor.requests) == len(STEPS) + 1
    starts = [e["data"] for e in steadrun("events", "r").lines if e["kind"] == "tool_started"]
    assert [start["call"] for start in starts if start["attempt"] == 2] == ["c5"]
    assert steadrun("replay", "r").code == 0


def test_an_actor_connects_to_an_mcp_server_once_and_leaves_none_running(vendor):
    write(
        "server.py",
        """
        import os
        from mcp.server import MCPServer

        server = MCPServer("one", log_level="CRITICAL")
        server.tool(name="pid")(lambda: os.getpid())
        server.run()
        """,
    )
    agent = write(
        "agent.py",
        """
        import sys
        from steadrun import Agent
        from steadrun.tools.mcp.server import MCPServer

        server = MCPServer(command=sys.executable, args=["server.py"])
        agent = Agent(model="openai-chat:m", tools=[server])
        """,
    )
    ask = completion(calls=[("x", "pid", "{}")])
    vendor.answers(ask, ask, completion("Done."))
    assert steadrun("run", "go", "--agent", agent, "--json").json["output"] == "Done."
    first, second = map(int, results_in(vendor.requests[-1]))
    assert first == second
    until(lambda: has_ended(first), 10)


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True

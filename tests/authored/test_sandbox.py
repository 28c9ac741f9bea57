"""What tool code cannot do, and that the runtime is none the worse for its trying."""

import sys
import threading
from pathlib import Path

from steadrun import tool
from steadrun.testing import call
from support.runs import events_of, kinds, results_seen, scripted, until


def body(*lines):
    return "\n    ".join(["def run():", *lines])


def test_each_trespass_is_a_clear_error_and_the_run_goes_on(
    install, runtime, elsewhere, monkeypatch
):
    Path("private.txt").write_text("for my eyes")
    monkeypatch.setenv("PRIVATE", "for my eyes")
    monkeypatch.setenv("STEADRUN_UNATTENDED", "true")
    monkeypatch.setenv("STEADRUN_TOOL_SECONDS", "0.5")
    monkeypatch.setenv("STEADRUN_TOOL_MEMORY_MB", "16")
    # These would be refused at install, and the sandbox must hold without that.
    monkeypatch.setattr("steadrun.authored.sandbox.check", lambda code: None)
    path = str(Path("private.txt").absolute())
    trespasses = {
        body(f"return open({path!r}).read()"): "line 2: PermissionError: tool code has no access",
        body("import pathlib", f"pathlib.Path({path!r}).write_text('x')"): "no access to files",
        body("return read_file('private.txt')"): f"no grant for read:{path}",
        body("return write_file('private.txt', 'x')"): f"no grant for write:{path}",
        body("return read_file('../beyond')"): "outside the project",
        body("return read_file('.env')"): "protected",
        body("import os", "return os.environ['PRIVATE']"): "no access to the environment",
        body("import os", "return os.getenv('PRIVATE')"): "no access to the environment",
        body("import socket"): "no module 'socket'",
        body("import _socket", "_socket.socket()"): "what the sandbox lacks",
        body("import posix", "return posix.environ['PRIVATE']"): "KeyError",
        body("import os", f"return os.stat({path!r})"): "FileNotFoundError",
        body("import re", "re.match('(a+)+$', 'a' * 50 + 'b')"): "time limit of 0.5 s",
        body("import time", "time.sleep(10**6)"): "limit of 3,600 seconds",
        body("import json", "json.loads('[' * 10**6)"): "RecursionError",
        body(f"return fetch({elsewhere.url!r})"): "STEADRUN_ALLOWED_HOSTS",
        body("while True: pass"): "time limit of 0.5 s",
        body("x = []", "while True: x.append('a' * 70_000_000)"): "memory limit of 16 MB",
        body("return run()"): "RecursionError",
        body("return {1, 2}"): "JSON",
        body("return float('nan')"): "JSON",
        body("return 'a' * 2100000"): "over the limit",
        body("x = []", "for _ in range(199): x = [x]", "return x"): "64 levels",
        body("return nowhere()"): "NameError",
        body("return subtasks([5])"): "a task is",
        body("return call('nothing')"): "no such tool",
    }
    for number, code in enumerate([*trespasses, body("return 'well'")]):
        install(code, name=f"t{number}")
    calls = [call(f"t{number}") for number in range(len(trespasses))]
    agent = scripted(calls, call(f"t{len(calls)}"), "Done.", tools=["tool"])
    assert runtime.run(agent, "go", id="r").status == "success"
    *errors, last = results_seen(agent)
    for error, wanted in zip(errors, trespasses.values(), strict=True):
        assert error.startswith("Error: ") and wanted in error
    assert (last, elsewhere.requests, Path(path).read_text()) == ("well", [], "for my eyes")
    assert "for my eyes" not in str([record.data for record in runtime.events("r")])
    assert runtime.replay("r").diverged is None


def test_a_cancel_ends_the_code(install, runtime, monkeypatch):
    monkeypatch.setenv("STEADRUN_TOOL_SECONDS", "60")
    install(body("while True: pass"))
    runtime.start(scripted(call("probe"), tools=["tool"]), "go", id="r")

    def is_busy():
        frames = sys._current_frames().values()
        return any(frame.f_code.co_name == "wasmtime_component_func_call" for frame in frames)

    until(is_busy)
    assert runtime.cancel("r").status == "aborted"
    assert events_of(runtime, "r", "tool_returned")[0].failure == "cancelled"
    until(lambda: not is_busy(), seconds=10)


def test_the_output_is_the_returned_value(install, runtime):
    install("def run(value):\n    return value")
    for value in (None, "", "12", False, 0, [], {"é": "😀"}):
        result = runtime.call_tool("probe", {"value": value})
        assert (result.status, repr(result.output)) == ("success", repr(value))


def test_time_and_chance_stay_as_they_were_across_effects(install, cli, runtime):
    lines = (
        "stamp = f'{time.time()} {random.random()}'",
        "progress('one')",
        "write_file('a', stamp)",
    )
    install("import random, time\n" + body(*lines, "print('two')", "return stamp, history()"))
    cli("tools", "grant", "probe", "write:a")
    stamp, history = runtime.call_tool("probe", {}, id="r").output
    assert stamp == Path("a").read_text() != runtime.call_tool("probe", {}).output[0]
    assert [(entry["tool"], entry["result"]) for entry in history] == [("file_write", "Wrote a.")]
    returns = events_of(runtime, "r", "tool_returned")
    assert [event.facts.get("progress") for event in returns] == [["one"], None, ["two"]]


def test_chains_go_side_by_side_and_each_in_order(install, cli, runtime):
    both, order = threading.Barrier(2, timeout=20), []

    def note(what: str) -> str:
        if what.endswith("1"):
            both.wait()
        if what == "bad":
            raise ValueError("no good")
        order.append(what)
        return what

    install(
        """
def note(what):
    return {"tool": "note", "arguments": {"what": what}}

def run():
    cut_short = [note("b1"), {"return": 5}, note("never")]
    results = subtasks([note("a1"), note("a2")], cut_short, [{"data": [1]}])
    for chain in [note("bad"), note("never")], [{"error": "given up"}, note("never")]:
        try:
            subtasks(chain)
        except RuntimeError as error:
            results.append(str(error))
    return results
"""
    )
    cli("tools", "grant", "probe", "tool:note")
    agent = scripted(call("probe"), "Done.", tools=["tool", note])
    runtime.run(agent, "go", id="r")
    assert results_seen(agent) == ['["a2",5,[1],"note: ValueError: no good","given up"]']
    assert (sorted(order), order.index("a1") < order.index("a2")) == (["a1", "a2", "b1"], True)
    assert runtime.replay("r").diverged is None


def test_a_grant_does_not_lift_a_tools_own_approval(install, cli, runtime):
    install(body("return call('refund')"))
    cli("tools", "grant", "probe", "tool:refund")
    refund = tool(lambda: "refunded", name="refund", approval=True)
    agent = scripted(call("probe"), "Done.", tools=["tool", refund])
    assert [item.id for item in runtime.run(agent, "go", id="r").pending] == ["c1-1"]
    assert runtime.cancel("r").status == "aborted"
    assert kinds(runtime, "r").count("call_skipped") == 2


def test_runaway_subtasks_meet_a_limit(install, cli, runtime):
    install(body("return call('probe')"))
    cli("tools", "grant", "probe", "tool:probe")
    assert "limit of 8 levels" in runtime.call_tool("probe", {}).error.message
    install(body("return subtasks([{'tool': 'probe'}] * 501)"))
    assert "limit of 500 subtasks" in runtime.call_tool("probe", {}).error.message

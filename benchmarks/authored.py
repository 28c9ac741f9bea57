"""What a call of an authored tool costs: `python benchmarks/authored.py`. Starts no Ray."""

import os
import statistics
import threading
import time
from datetime import UTC, datetime
from tempfile import TemporaryDirectory

from steadrun.authored import interpreter, sandbox
from steadrun.testing import LocalRuntime

CODE = """
import csv, io
def run():
    return sum(int(row["n"]) for row in csv.DictReader(io.StringIO("n\\n" + "1\\n" * 100)))
"""


def milliseconds(action):
    began = time.perf_counter()
    action()
    return (time.perf_counter() - began) * 1000


def report(label, action):
    times = sorted(milliseconds(action) for _ in range(100))
    print(f"{label}: median {statistics.median(times):.1f} ms, 95th percentile {times[94]:.1f} ms")


def one_pass():
    around = sandbox.Surroundings(datetime.now(UTC), "seed", lambda *_: None, print)
    assert sandbox.execute(CODE, {}, around, threading.Event()) == "100"


def whole_call(runtime):
    assert runtime.call_tool("total", {}).output == 100


if __name__ == "__main__":
    print(f"finding or building the interpreter: {milliseconds(interpreter.built):.0f} ms")
    with TemporaryDirectory() as folder:
        os.chdir(folder)
        print(f"a process's first pass: {milliseconds(one_pass):.0f} ms")
        report("a warm pass", one_pass)
        with LocalRuntime(home=folder) as runtime:
            tool = {"name": "total", "description": "Add.", "parameters": {"type": "object"}}
            runtime.call_tool("tool_install", {**tool, "code": CODE})
            report("a whole run of one call", lambda: whole_call(runtime))

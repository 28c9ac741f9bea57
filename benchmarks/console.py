"""How long the console's requests take with 100,000 runs, and with a run of 10,000 events.

PYTHONPATH=tests python benchmarks/console.py
"""

import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from steadrun import Agent, Budget, tool
from steadrun.testing import LocalRuntime, ScriptedModel, call
from support.serving import serving

RUNS, STEPS, BATCH = 100_000, 2500, 5000


@tool(effect="read")
def lookup(n: int) -> str:
    return f"{n} ".ljust(200, "x")


with TemporaryDirectory() as folder:
    store = Path(folder, "store.sqlite")
    with LocalRuntime(store=store) as runtime:
        model = ScriptedModel(*(call("lookup", n=n) for n in range(STEPS)), "Done.")
        runtime.run(Agent(model=model, tools=[lookup], budget=Budget(rounds=None)), "Go.", "long")
        sample = list(runtime.events(runtime.run(Agent(model="fake"), "Hello.").run_id))
        for start in range(0, RUNS, BATCH):
            streams = (f"run:copy-{n}" for n in range(start, start + BATCH))
            runtime._control.store.append([replace(r, stream=s) for s in streams for r in sample])
    with serving(store=store) as http:
        for name, path in {
            "The list, of 100,000 runs": "/v1/listings?limit=51",
            "A search of them": "/v1/listings?limit=51&q=copy-4321",
            "A run of 10,000 events": "/v1/runs/long/view",
            "The same run again": "/v1/runs/long/view",
        }.items():
            began = time.perf_counter()
            http.get(path).raise_for_status()
            print(f"| {name} | {time.perf_counter() - began:.2f} s |")

"""steadrun beside tuned LangGraph, taking turns on the same mock model. Prints a Markdown table.

PYTHON=peers/bin/python python benchmarks/peers.py ../shared/bench
"""

import argparse
import json
import subprocess
from pathlib import Path
from statistics import median

PEER = ["langgraph_sqlite", "--tuned"]
WORKLOADS = {
    "A: 1 run of 20 steps": (["steadrun_sqlite"], 1),
    "B: 200 runs of 10 steps, 50 at once": (["steadrun_sqlite", "--runs-per-actor", "50"], 2),
    "C: 1 run of 200 steps": (["steadrun_sqlite"], 1),
}


def measure(bench: Path, workload: str, driver: list[str]) -> dict[str, float]:
    done = subprocess.run(
        [bench / "run.sh", workload[0], *driver], capture_output=True, text=True, check=True
    )
    figures: dict[str, float] = json.loads(done.stdout.splitlines()[0])
    return figures


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bench", type=Path, help="the folder that holds run.sh and the drivers")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    print("| Workload | steadrun, steps/s | LangGraph, steps/s | Ratio | Target | Stored, KB |")
    print("|---|---|---|---|---|---|")
    missed = 0
    for workload, (driver, target) in WORKLOADS.items():
        turns = [
            (measure(options.bench, workload, driver), measure(options.bench, workload, PEER))
            for _ in range(options.repeats)
        ]
        ours, theirs = (median(turn[side]["steps_per_s"] for turn in turns) for side in (0, 1))
        stored = " against ".join(f"{side['store_bytes'] / 1000:,.0f}" for side in turns[-1])
        cells = workload, f"{ours:.0f}", f"{theirs:.0f}", f"{ours / theirs:.1f}", target, stored
        print("|", " | ".join(map(str, cells)), "|")
        missed += ours < target * theirs
    return missed


if __name__ == "__main__":
    raise SystemExit(main())

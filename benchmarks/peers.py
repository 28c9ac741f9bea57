"""steadrun beside the durable peers, taking turns, each through its own driver and one mock."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from chart import Bar, chart
from report import Report, spread
from workload import PATIENCE_SECONDS

PEERS_PYTHON = Path(".venv-peers/bin/python")
CHART = Path("output/performance.svg")
PEERS = {
    "LangGraph": ["langgraph_sqlite"],
    "LangGraph, tuned": ["langgraph_sqlite", "--tuned"],
    "Pydantic AI with DBOS, tuned": ["pydantic_ai_dbos", "--tuned"],
}
CONTENDER = 0.75
"""A peer sits out while its median is below this share of the best peer's."""
TIMED_OUT = 124
MOST_STORED_ON_C = 600_000

Turn = dict[str, float]


@dataclass(frozen=True)
class Race:
    name: str
    target: float
    per_actor: int = 1
    options: tuple[str, ...] = ()
    times: int = 1
    """A short race is noisy, so it is repeated more often."""


RACES = (
    Race("A, one run of 20 steps", 1.25, times=3),
    Race("B, 50 at once, packed", 5, per_actor=50),
    Race("B, 16 at once, an actor each", 1.5, options=("--concurrency", "16")),
    Race("C, one run of 200 steps", 2),
    Race("D, 300 runs on a slow model", 2, per_actor=300),
)


def run(report: Report) -> None:
    columns = "steadrun, steps/s", "Best peer", "Its steps/s", "Ratio", "Target"
    report.table("Beside the peers", "Workload", *columns)
    bars, stored = [], {}
    for race in RACES:
        turns = _turns(report, race)
        speeds = {name: [turn["steps_per_s"] for turn in made] for name, made in turns.items()}
        ours = speeds.pop("steadrun")
        best = max(speeds, key=lambda name: median(speeds[name]))
        ratio = median(ours) / median(speeds[best])
        target = report.target(f"{race.target:g}x", ratio >= race.target)
        report.row(race.name, spread(ours), best, spread(speeds[best]), f"{ratio:.1f}x", target)
        bars.append(Bar(race.name, median(ours), median(speeds[best])))
        stored[race.name] = {name: made[0].get("store_bytes") for name, made in turns.items()}
    CHART.parent.mkdir(exist_ok=True)
    CHART.write_text(chart(bars))
    report.table("Stored, KB", "Workload", "steadrun", *PEERS, "Target")
    for name, sizes in stored.items():
        cells = [f"{size / 1000:,.0f}" if size else "timed out" for size in sizes.values()]
        small = 0 < (sizes["steadrun"] or 0) <= MOST_STORED_ON_C
        report.row(name, *cells, report.target("600", small) if name[0] == "C" else "")


def _turns(report: Report, race: Race) -> dict[str, list[Turn]]:
    drivers = {"steadrun": ["steadrun_sqlite", "--runs-per-actor", str(race.per_actor)], **PEERS}
    turns = {name: [_turn(report, race, driver)] for name, driver in drivers.items()}
    wanted = report.repeats * race.times
    while due := [name for name in _contenders(turns) if len(turns[name]) < wanted]:
        for name in due:
            turns[name].append(_turn(report, race, drivers[name]))
    return turns


def _contenders(turns: dict[str, list[Turn]]) -> list[str]:
    """Judged anew each round, so that the peer reported as best has had all its turns."""
    speeds = {name: median(turn["steps_per_s"] for turn in turns[name]) for name in PEERS}
    bar = CONTENDER * max(speeds.values())
    return ["steadrun", *(name for name in PEERS if speeds[name] >= bar)]


def _turn(report: Report, race: Race, driver: list[str]) -> Turn:
    python = PEERS_PYTHON.absolute() if driver in PEERS.values() else sys.executable
    done = subprocess.run(
        [report.peers / "run.sh", race.name[0], *driver, *race.options],
        env={**os.environ, "PYTHON": str(python), "LIMIT": str(PATIENCE_SECONDS)},
        capture_output=True,
        text=True,
    )
    if done.returncode == TIMED_OUT:
        return {"steps_per_s": 0}
    if done.returncode:
        raise SystemExit(f"{driver[0]} failed on {race.name}:\n{done.stderr[-2000:]}")
    figures: Turn = json.loads(done.stdout.splitlines()[0])
    return figures

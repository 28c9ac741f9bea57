"""One schedule: faults and races until all is quiet, then a calm in which every run must end."""

import itertools
import random
from collections import Counter
from dataclasses import dataclass

from simulation.audit import audit, waits_for
from simulation.database import SimulatedStore
from simulation.faults import Faults
from simulation.machine import simulated
from simulation.people import People
from simulation.scheduler import Process, Scheduler, Spinning, current, sleep
from simulation.witness import STUCK, Witness
from simulation.workload import draw_agent
from steadrun.events.run import FAILED

QUIET_SECONDS = 3
LONGEST_SECONDS = 60
PENDING = {"approval_requested": "approval", "call_doubted": "doubt"}
WOKEN_LATER = {"tool_returned_late", "model_deferred", "workflow_advanced", "model_withheld"}

# The product remembers agents by store, for the life of the process.
_store_numbers = itertools.count()


@dataclass
class Report:
    seed: int
    broken: str | None
    """The first check that failed."""
    detail: str
    trace: list[str]
    reached: Counter

    def __str__(self):
        again = f"make simulate ARGS='--seed {self.seed} --schedules 1 --trace'"
        return f"seed {self.seed} breaks '{self.broken}': {self.detail}\nRepeat it: {again}"


class World:
    def __init__(self, seed):
        self.seed, self.random = seed, random.Random(seed)
        self.reached, self.trace = Counter(), []
        self.broken, self.detail, self._stirred_at = None, "", 0
        self.scheduler = Scheduler(self.random)
        self.scheduler.world = self
        self.faults, self.witness, self.people = Faults(self), Witness(self), People(self)
        self.store = SimulatedStore(self, f"simulated-{next(_store_numbers)}")
        self.store = self.store.of_tenant(self.random.choice(["default", "acme"]))
        runs = self.random.choice([1, 1, 1, 2, 3])
        self.agents = {f"r{number}": draw_agent(self.random) for number in range(runs)}

    def log(self, text, process=None):
        process = process or current()
        self._stirred_at = self.scheduler.now
        self.trace.append(f"{self.scheduler.now:9.6f} {process.name:13} {text}")

    def require(self, condition, check, detail):
        if not condition and not self.broken:
            self.broken, self.detail, self.scheduler.over = check, str(detail), True

    def committed(self, records, writer):
        for record in records:
            call = getattr(record.event, "call", None) or ""
            self.log(f"commits {record.run_id} {record.seq} {record.kind} {call}", writer)
            self.witness.committed(record, writer)
            if record.kind == "run_started" and record.event.profile.name == "chat":
                self.agents[record.run_id] = self.agents[record.event.session]
            if record.kind == "run_forked":
                self.agents[record.run_id] = self.agents[record.event.source]
            if record.kind == "run_ended" and record.event.status in FAILED:
                if record.run_id in self.agents:
                    self.people.failed(record.run_id)
            elif record.kind == "model_withheld":
                self.people.notify(record.run_id, None, "allowance")
            elif record.kind in PENDING and not record.inherited:
                self.people.notify(record.run_id, call, PENDING[record.kind])

    def direct(self):
        self.people.begin()
        self._await_quiet()
        self._require_rest()
        self.faults.cease()
        self.people.unattended = 0
        self.people.lift_the_allowance()
        # A decision can be lost with its client, so this may take more than one turn.
        for _ in range(12):
            waits = {run: waits_for(self.witness.logs, run) for run in self.agents}
            if all(items == [] for items in waits.values()):
                break
            self.people.resume_all()
            for item in itertools.chain(*filter(None, waits.values())):
                self.people.notify(*item)
            self._await_quiet()
        self.scheduler.over = True

    def _await_quiet(self):
        give_up_at = self.scheduler.now + LONGEST_SECONDS
        while self.people.are_busy or self.scheduler.now < self._stirred_at + QUIET_SECONDS:
            self.require(self.scheduler.now < give_up_at, STUCK, "a client never got its result")
            sleep(0.5)

    def _require_rest(self):
        """Every failure was met with a resume, so no run may need another."""
        logs = self.witness.logs
        for run in self.agents:
            tree = [r.kind for name, log in logs.items() if name.startswith(run) for r in log]
            # Without a worker, only the runtime that left a run waiting wakes it, if it is sound.
            is_woken = WOKEN_LATER & set(tree)
            is_left = self.faults.struck or "run_released" in tree
            excused = is_woken and is_left and not self.people.are_workers
            waits = waits_for(logs, run)
            # A client that interrupts, and dies, leaves the rest of the line to the next.
            excused = excused or (
                is_left and not self.people.are_workers and self.agents[run].name == "chat"
            )
            self.require(waits is not None or excused, STUCK, f"{run} has work, and nobody does it")
            self.reached["a run was left waiting"] += bool(waits)


def simulate(seed):
    world = World(seed)
    with simulated():
        try:
            Process(world.scheduler, "director").start(world.direct)
            world.scheduler.run()
            if not world.broken:
                audit(world)
        except Spinning:
            world.require(False, STUCK, "it spins")
        finally:
            world.scheduler.close()
    world.reached["events"] = sum(map(len, world.witness.logs.values()))
    return Report(seed, world.broken, world.detail, world.trace, +world.reached)

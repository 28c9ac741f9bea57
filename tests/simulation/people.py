"""Clients, each a process with the real `Control`, and the people who race through them."""

import os
from contextlib import chdir
from functools import cache, partial
from tempfile import TemporaryDirectory
from unittest.mock import patch

from simulation.machine import Backend
from simulation.scheduler import Process, sleep
from simulation.witness import root_of
from steadrun import Refused, SteadrunError, UnknownRun
from steadrun.kernel.signals import Verdict
from steadrun.runtime.control import Control
from steadrun.settings import load_settings

VERDICTS = {
    "retry": Verdict(retry=True),
    "result": Verdict(result="it went through"),
    "fail": Verdict(fail=True),
}
PLAIN_ERRORS = ("was released", "is closed", "supervisor cannot start")
"""Any other plain SteadrunError wraps an exception that the product did not expect."""


class People:
    """Each client that dies or closes is replaced by one that takes up every run."""

    def __init__(self, world):
        self._world, self._random = world, world.random
        self._clients, self._errands = [], []
        self.unattended = 0.1
        """The share of approvals and doubts that nobody answers."""

    @property
    def are_busy(self):
        self._errands = [pair for pair in self._errands if not (pair[0].dead or pair[1].done())]
        return bool(self._errands)

    def begin(self):
        random = self._random
        for _ in range(random.choice([1, 2, 2, 3])):
            self._open_client()
        for run_id in self._world.agents:
            for _ in range(random.choice([1, 1, 1, 2])):
                self._do(self._carry_on, run_id, random.uniform(0, 0.02))
            for act, chance in ((self._carry_on, 0.3), (self._cancel, 0.2), (self._release, 0.1)):
                while random.random() < chance:
                    self._do(act, run_id, random.uniform(0, 0.6))

    def resume_all(self, client=None):
        for run_id in self._world.agents:
            self._do(self._carry_on, run_id, self._random.uniform(0, 0.1), client)

    def resume_elsewhere(self, client):
        others = [other for other in self._clients if other is not client]
        self.resume_all(self._random.choice(others) if others else self._open_client())

    def close(self, client):
        def close_and_exit():
            try:
                client.control().close(self._random.choice([0, 0.05, 1]))
            except Exception as error:
                self._world.witness.unexpected(error)
            client.kill()

        if not client.closing:
            client.closing = True
            self._errands.append((client, client.call(close_and_exit)))

    def notify(self, run_id, call, kind):
        """As a webhook would: up to three people hear at once, even before the run has parked."""
        if self._random.random() >= self.unattended:
            delay = self._random.choice([0, 0.1, 0.4]) * self._random.random()
            for _ in range(self._random.choice([1, 2, 3])):
                self._do(partial(self._decide, call, kind), run_id, delay)
            if self._random.random() < 0.03:
                self._do(self._cancel, root_of(run_id), delay)

    def _open_client(self):
        client, world = Process(self._world.scheduler, "client"), self._world
        settings, packing = _settings(self._random.choice([1, 2, 4])), self._random.choice([1, 3])
        client.control = cache(lambda: Control(settings, world.store, Backend(), packing))
        client.closing = False
        client.on_death.append(partial(self._replace, client))
        self._clients.append(client)
        return client

    def _replace(self, client):
        self._clients.remove(client)
        self.resume_all(self._open_client())

    def _do(self, act, run_id, after, client=None):
        client = client or self._random.choice(self._clients)

        def errand():
            try:
                act(run_id, client.control())
            except SteadrunError as error:
                self._world.log(f"got {type(error).__name__}")
                self._world.reached["an error reached a client"] += 1
                if type(error) is SteadrunError and not any(w in str(error) for w in PLAIN_ERRORS):
                    raise
                if not client.closing:
                    self._do(self._carry_on, root_of(run_id), self._random.uniform(0, 0.2))

        def check(done):
            if done.exception() and not client.closing:
                self._world.witness.unexpected(done.exception())

        self._errands.append((client, done := client.call(errand, after)))
        done.add_done_callback(check)

    def _start(self, run_id, control):
        handle = control.start(self._world.agents[run_id], run_id, run_id)
        self._world.witness.accepted(run_id, None, "start")
        return handle

    def _carry_on(self, run_id, control):
        try:
            handle = control.resume(run_id, self._world.agents[run_id])
        except UnknownRun:
            handle = self._start(run_id, control)
        self._world.witness.was_told(handle.result())

    def _release(self, run_id, control):
        handle = self._start(run_id, control)
        sleep(self._random.uniform(0, 0.15))
        handle.release()
        self._carry_on(run_id, control)

    def _cancel(self, run_id, control):
        handle = control.cancel(run_id)
        self._world.witness.accepted(run_id, None, "cancel")
        self._world.witness.was_told(handle.result())

    def _decide(self, call, kind, run_id, control):
        root, *path = run_id.split("~")
        agent, witness = self._world.agents[root], self._world.witness
        # A child's call can be named in the child, or by its path from the root.
        named = self._random.choice([(run_id, call), (root, ".".join([*path, call]))])
        options = ["approve", "approve", "reject"] if kind == "approval" else ["retry", *VERDICTS]
        witness.asked(run_id, call, choice := self._random.choice(options))
        try:
            if choice == "approve":
                handle = control.approve(*named, None, agent)
            elif choice == "reject":
                handle = control.reject(*named, None, agent)
            else:
                handle = control.resolve(*named, VERDICTS[choice], agent)
        except Refused:
            witness.turned_down(run_id, call, choice)
            return
        witness.accepted(run_id, call, choice)
        witness.was_told(handle.result())


@cache
def _settings(max_actors):
    """Nothing in the developer's environment may change a schedule, or make it reach out."""
    with patch.dict(os.environ, clear=True), TemporaryDirectory() as empty, chdir(empty):
        return load_settings(max_actors=max_actors).anchored()

"""Processes and threads in virtual time. One thread runs at once, until it blocks."""

import asyncio
import heapq
import itertools
import warnings
from concurrent.futures import Future
from contextlib import suppress

from greenlet import GreenletExit, getcurrent, greenlet

MAX_STEPS = 400_000


class Process:
    def __init__(self, scheduler, role, parent=None):
        self.scheduler, self.role, self.parent = scheduler, role, parent
        self.name = f"{role}{len(scheduler.processes)}"
        self.dead, self.paused_until, self.on_death = False, 0, []
        scheduler.processes.append(self)

    def start(self, function, after=0):
        thread = Thread(self, function)
        self.scheduler.threads.append(thread)
        thread.wake(after)

    def call(self, function, after=0):
        """Run on a new thread, as an executor would."""
        future = Future()
        future.set_running_or_notify_cancel()

        def work():
            try:
                result = function()
            except Exception as error:
                future.set_exception(error)
            else:
                future.set_result(result)

        self.start(work, after)
        return future

    def kill(self):
        """As SIGKILL: none of its threads takes another step, not even through a `finally`."""
        if not self.dead:
            self.dead, self.died_at = True, self.scheduler.now
            for mourn in self.on_death:
                mourn()


class Thread(greenlet):
    def __init__(self, process, function):
        super().__init__(function, process.scheduler.home)
        self.process, self.loop, self.blocks = process, None, 0

    def wake(self, after=0):
        """End the present block. If something else ends it first, this does nothing."""
        self.process.scheduler.later(after, self._resume, self.blocks)

    def block(self, seconds=None):
        if self.process.scheduler.over:
            raise GreenletExit
        if seconds is not None:
            self.wake(seconds)
        self.parent.switch()

    def _resume(self, blocks):
        process = self.process
        if blocks != self.blocks or process.dead or self.dead:
            return
        if (pause := process.paused_until - process.scheduler.now) > 1e-9:
            self.wake(pause)
            return
        self.blocks += 1
        # asyncio keeps this for each real thread, and all of these share one.
        asyncio._set_running_loop(self.loop)
        try:
            self.switch()
        finally:
            asyncio._set_running_loop(None)


def current():
    """Return the simulated process that is running, if one is."""
    return getattr(getcurrent(), "process", None)


def sleep(seconds):
    getcurrent().block(seconds)


def wait(future):
    thread = getcurrent()
    future.add_done_callback(lambda _: thread.wake())
    thread.block()
    return future.result()


class Spinning(BaseException):
    """Not an Exception, which the code under test might catch."""


class Scheduler:
    def __init__(self, random):
        self.random, self.home = random, getcurrent()
        self.now, self.steps, self.over = 0.0, 0, False
        self.processes, self.threads, self.loops = [], [], []
        self.serial = itertools.count()
        self._agenda = []

    def later(self, seconds, function, *arguments):
        heapq.heappush(self._agenda, (self.now + seconds, next(self.serial), function, arguments))

    def latency(self):
        """Mostly a millisecond or two, with a long tail that reorders things."""
        luck = self.random.random()
        return luck * 0.002 if luck < 0.97 else (luck - 0.97) * 3

    def step(self):
        self.steps += 1
        if self.steps > MAX_STEPS:
            raise Spinning

    def run(self):
        while self._agenda and not self.over:
            self.step()
            self.now, _, function, arguments = heapq.heappop(self._agenda)
            function(*arguments)

    def close(self):
        """Unwind what is left now, so that no collector does it during a later schedule."""
        self.over = True
        for thread in self.threads:
            with suppress(Exception):
                thread.throw()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "coroutine .* was never awaited")
            for loop in self.loops:
                loop.discard()
        self._agenda.clear()
        self.threads.clear()

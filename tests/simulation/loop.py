"""asyncio's own event loop, on a simulated thread and clock."""

import asyncio
from contextlib import suppress
from functools import partial

from greenlet import GreenletExit, getcurrent


class Task(asyncio.Task):
    """Hashed by age and not by address, so that a set of tasks has the same order every time."""

    def __init__(self, coroutine, loop, **options):
        self._serial = len(loop.tasks)
        super().__init__(coroutine, loop=loop, **options)

    def __hash__(self):
        return self._serial


class Loop(asyncio.BaseEventLoop):
    def __init__(self, process):
        super().__init__()
        self.set_debug(False)
        self.process, self._scheduler = process, process.scheduler
        self.tasks, self._callback_errors = [], []
        self._selector, self._idle_thread = self, None
        self._scheduler.loops.append(self)
        process.start(self._serve)

    def time(self):
        return self._scheduler.now

    def create_task(self, coroutine, **options):
        self.tasks.append(task := Task(coroutine, self, **options))
        return task

    def run_in_executor(self, executor, function, *arguments):
        called = self.process.call(partial(function, *arguments), self._scheduler.latency() / 4)
        return asyncio.wrap_future(called, loop=self)

    def call_exception_handler(self, context):
        if "handle" in context:
            self._callback_errors.append(context["exception"])

    def errors(self):
        ended = (task for task in self.tasks if task.done() and not task.cancelled())
        return [*self._callback_errors, *filter(None, (task.exception() for task in ended))]

    def select(self, timeout):
        self._scheduler.step()
        if self._scheduler.over:
            raise GreenletExit
        if timeout != 0:
            self._idle_thread = getcurrent()
            self._idle_thread.block(timeout)
            self._idle_thread = None

    def discard(self):
        for task in self.tasks:
            for _ in range(0 if task.done() else 3):  # A `finally` may await again.
                with suppress(Exception, GreenletExit):
                    task.get_coro().close()
        self.close()

    def _serve(self):
        getcurrent().loop = self
        asyncio._set_running_loop(self)
        while True:
            self._run_once()

    def _process_events(self, events):
        pass

    def _write_to_self(self):
        if thread := self._idle_thread:
            self._idle_thread = None
            thread.wake()

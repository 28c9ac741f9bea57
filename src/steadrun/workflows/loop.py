"""An event loop with no clock, threads or sockets, which does the same in every process."""

import asyncio
import asyncio.tasks
from collections import Counter, deque
from collections.abc import Callable, Coroutine, Generator, Iterable
from contextlib import suppress
from contextvars import Context
from itertools import count
from typing import Any, NoReturn

from steadrun.errors import NotDurable

MAX_CALLBACKS = 1_000_000
"""In one turn."""
MOST_UNWINDINGS = 100

_REMEDY = "a workflow awaits only its steps: put that in a tool, and use `run.call`"


class _Future(asyncio.Future[Any]):
    """Hashed by age, so that the sets which `asyncio.wait` returns have one order everywhere."""

    def __init__(self, loop: "WorkflowLoop") -> None:
        self._age, self._home = next(loop.ages), loop
        super().__init__(loop=loop)

    def __hash__(self) -> int:
        return self._age

    def __await__(self) -> Generator[Any, None, Any]:
        self._home.require_open()
        return super().__await__()


class _Task(asyncio.Task[Any]):
    def __init__(self, work: Any, loop: "WorkflowLoop", branch: str, **options: Any) -> None:
        self._age, self.branch = next(loop.ages), branch
        super().__init__(work, loop=loop, **options)

    def __hash__(self) -> int:
        return self._age


class WorkflowLoop(asyncio.AbstractEventLoop):
    def __init__(self) -> None:
        self.ages = count()
        self._ready: deque[asyncio.Handle] = deque()
        self._tasks: dict[_Task, None] = {}
        self._failed: list[Any] = []
        self._branches: Counter[str] = Counter()
        self._closed = self._running = False
        self._refusals_left = MOST_UNWINDINGS
        vars(asyncio.tasks).setdefault("set", _set_that_keeps_order)

    @property
    def branch(self) -> str:
        return getattr(asyncio.current_task(self), "branch", "")

    def run_until_idle(self) -> None:
        outer, self._running = asyncio._get_running_loop(), True
        asyncio._set_running_loop(self)
        try:
            for _ in range(MAX_CALLBACKS):
                if not self._ready:
                    return
                if not (handle := self._ready.popleft()).cancelled():
                    handle._run()
            raise NotDurable("it spins without ever awaiting a step")
        finally:
            self._running = False
            asyncio._set_running_loop(outer)

    def require_open(self) -> None:
        # Code that swallows this for ever is let go of instead.
        if self._closed and self._refusals_left > 0:
            self._refusals_left -= 1
            raise GeneratorExit

    def close(self) -> None:
        """Let go of the coroutines. Python runs their `finally` blocks, but no step can start."""
        self._closed, outer = True, asyncio._get_running_loop()
        asyncio._set_running_loop(self)
        try:
            for task in reversed(list(self._tasks)):
                self._refusals_left = MOST_UNWINDINGS
                with suppress(BaseException):
                    task.get_coro().close()
        finally:
            asyncio._set_running_loop(outer)
            self._tasks.clear()
            self._ready.clear()

    def call_soon(  # type: ignore[override]
        self, callback: Callable[..., object], *arguments: Any, context: Context | None = None
    ) -> asyncio.Handle:
        self._ready.append(handle := asyncio.Handle(callback, arguments, self, context))
        return handle

    def create_future(self) -> asyncio.Future[Any]:
        return _Future(self)

    def create_task(self, coro: Any, **options: Any) -> asyncio.Task[Any]:
        if self._closed:
            coro.close()
            raise GeneratorExit
        branch = ""
        if asyncio.current_task(self):
            self._branches[above := self.branch] += 1
            branch = f"{above}.{self._branches[above]}".lstrip(".")
        options.pop("eager_start", None)
        self._tasks[task := _Task(coro, self, branch, **options)] = None
        task.add_done_callback(self._forget)
        return task

    def _forget(self, task: Any) -> None:
        self._tasks.pop(task, None)
        if task._log_traceback:
            self._failed.append(task)

    def unheard_errors(self) -> list[BaseException]:
        """Of the tasks that failed, and that nothing has asked for their result."""
        return [task.exception() for task in self._failed if task._log_traceback]

    def time(self) -> NoReturn:
        raise NotDurable(
            "asyncio's timers do not outlast a crash: use `run.sleep`, `run.now`, the `timeout` of "
            "`run.wait_for` or of a tool, or race a step with `run.sleep`"
        )

    def call_later(self, *_: Any, **__: Any) -> NoReturn:  # type: ignore[override]
        self.time()

    call_at = call_later  # type: ignore[assignment]

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise NotDurable(f"threads, sockets and processes do not outlast a crash, and {_REMEDY}")

    run_in_executor = call_soon_threadsafe = getaddrinfo = getnameinfo = _refuse  # type: ignore[assignment]
    create_connection = create_unix_connection = create_server = _refuse
    create_datagram_endpoint = sock_connect = sock_recv = sock_sendall = _refuse
    subprocess_exec = subprocess_shell = add_reader = add_writer = _refuse  # type: ignore[assignment]

    def call_exception_handler(self, context: dict[str, Any]) -> None:
        """A task that fails unawaited is in the log, and one that is let go of is no fault."""

    def get_debug(self) -> bool:
        return False

    def is_running(self) -> bool:
        return self._running

    def is_closed(self) -> bool:
        return self._closed

    def get_task_factory(self) -> None:
        return None


def _set_that_keeps_order(items: Iterable[Any] | None = None) -> Any:
    """`as_completed` starts coroutines in the order of a set of them, which is that of addresses.

    This stands in for `set` in its module, and differs from it only inside a workflow.
    """
    listed = [] if items is None else list(items)
    is_ours = isinstance(asyncio._get_running_loop(), WorkflowLoop)
    if is_ours and any(isinstance(item, Coroutine) for item in listed):
        return dict.fromkeys(listed)
    return set(listed)

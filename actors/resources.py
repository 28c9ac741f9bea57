"""What agents' `resources` factories build in one actor, and its closing when the actor stops."""

import asyncio
import inspect
import logging
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    asynccontextmanager,
    contextmanager,
)
from typing import Any

from steadrun.errors import explain
from steadrun.tools.workers import Workers

CLOSE_SECONDS = 5

# Entering one of these takes a lock, or gives another mock, and opens nothing.
_NOT_OPENED = (
    "_thread", "threading", "asyncio.locks", "multiprocessing.synchronize", "unittest.mock",
)  # fmt: skip

log = logging.getLogger(__name__)


def is_manager(value: Any) -> bool:
    if isinstance(value, AbstractContextManager) and hasattr(type(value), "rollback"):
        return False  # A database's connection may begin a transaction, which a crash would undo.
    kinds = AbstractContextManager, AbstractAsyncContextManager
    return isinstance(value, kinds) and type(value).__module__ not in _NOT_OPENED


def as_factory(resources: Any) -> Callable[[], Any]:
    if is_manager(resources):
        return lambda: resources
    if inspect.isgeneratorfunction(resources):
        return contextmanager(resources)
    return asynccontextmanager(resources) if inspect.isasyncgenfunction(resources) else resources


class Opened:
    def __init__(self, workers: Workers) -> None:
        self._workers = workers
        self._closers: list[Callable[[], Future[Any]]] = []

    def enter(self, built: Any) -> Any:
        """Return what tools get, or a coroutine that gives it. Call it where users' code runs."""
        if not is_manager(built):
            return built
        # One that is both is entered as what a blocking tool can use, unless it refuses that.
        if isinstance(built, AbstractContextManager):
            try:
                entered = built.__enter__()
            except (TypeError, NotImplementedError, RuntimeError):
                if not isinstance(built, AbstractAsyncContextManager):
                    raise
            else:
                leave = lambda: built.__exit__(None, None, None)  # noqa: E731
                self._closers.append(lambda: self._workers.call(leave))
                return built if entered is None else entered
        return self._hold(built)

    async def _hold(self, built: AbstractAsyncContextManager[Any]) -> Any:
        """One task enters and leaves it, as task groups and cancel scopes demand."""
        loop, closing = asyncio.get_running_loop(), asyncio.Event()
        ready = loop.create_future()

        async def hold() -> None:
            async with built as entered:
                ready.set_result(built if entered is None else entered)
                await closing.wait()

        async def close() -> None:
            closing.set()
            await holder

        holder = asyncio.create_task(hold())
        await asyncio.wait([ready, holder], return_when=asyncio.FIRST_COMPLETED)
        if not ready.done():
            return holder.result()
        self._closers.append(lambda: asyncio.run_coroutine_threadsafe(close(), loop))
        return ready.result()

    async def close(self) -> None:
        """The last that was opened goes first. One that fails or hangs does not keep the rest."""
        while self._closers:
            try:
                async with asyncio.timeout(CLOSE_SECONDS):
                    await asyncio.shield(asyncio.wrap_future(self._closers.pop()()))
            except Exception as error:
                log.warning("an agent's resources did not close: %s", explain(error))

"""The runtime's own event loop, so that it works alike from scripts, notebooks and other loops."""

import asyncio
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

from steadrun.errors import SteadrunError

T = TypeVar("T")


class Background:
    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="steadrun", daemon=True)
        self._thread.start()

    def submit(self, coroutine: Coroutine[Any, Any, T]) -> Future[T]:
        if self._loop.is_closed():
            coroutine.close()
            raise SteadrunError("this runtime is closed: resume the run on another")
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop)

    def wait(self, coroutine: Coroutine[Any, Any, T]) -> T:
        if threading.current_thread() is self._thread:
            coroutine.close()
            raise SteadrunError("an async hook cannot block its runtime: await the _async method")
        future = self.submit(coroutine)
        try:
            return future.result()
        finally:
            future.cancel()

    def begin(self, coroutine: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Return a task that has taken its first step."""

        async def begun() -> asyncio.Task[T]:
            task = asyncio.create_task(coroutine)
            await asyncio.sleep(0)
            return task

        try:
            return self.wait(begun())
        except SteadrunError:
            coroutine.close()
            raise

    async def wait_async(self, coroutine: Coroutine[Any, Any, T]) -> T:
        return await asyncio.wrap_future(self.submit(coroutine))

    def close(self) -> None:
        self.wait(_end_other_tasks())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()


async def _end_other_tasks() -> None:
    if others := asyncio.all_tasks() - {asyncio.current_task()}:
        for task in others:
            task.cancel()
        await asyncio.wait(others, timeout=2)
    await asyncio.get_running_loop().shutdown_asyncgens()

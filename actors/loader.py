"""Opening a job's code in an actor, and building its resources once."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Hashable
from functools import lru_cache
from typing import Any

from steadrun.actors.code import Code, Parcel
from steadrun.errors import SetupError, explain
from steadrun.tools.toolbox import Toolbox
from steadrun.tools.workers import Workers

OPEN_PARCELS = 32


class Loader:
    def __init__(self) -> None:
        self._workers = Workers()
        self._open = lru_cache(OPEN_PARCELS)(Parcel.open)
        self._resources: dict[Hashable, Any] = {}
        self._lock = asyncio.Lock()

    async def load(self, sent: Code | Parcel) -> tuple[Code, Toolbox]:
        async with self._lock:
            if isinstance(sent, Code):
                code = sent
            else:
                code = await self._run("the agent's code", lambda: self._open(sent))
            key = sent.resources_key
            if code.resources and key not in self._resources:
                self._resources[key] = await self._run("the resources factory", code.resources)
        return code, Toolbox(code.tools, self._resources.get(key), self._workers)

    def close(self) -> None:
        self._workers.close()

    async def _run(self, what: str, function: Callable[[], Any]) -> Any:
        """Run it where tools will run, so that what it opens belongs to their thread or loop."""

        def failed(error: BaseException) -> SetupError:
            return SetupError(f"{what} failed in the actor: {explain(error)}")

        def call() -> Any:
            try:
                return function()
            except (Exception, SystemExit) as error:
                raise failed(error) from None

        async def finish(begun: Awaitable[Any]) -> Any:
            try:
                return await begun
            except (Exception, SystemExit) as error:
                raise failed(error) from None

        value = await asyncio.wrap_future(self._workers.call(call))
        if inspect.iscoroutine(value):
            return await asyncio.wrap_future(self._workers.run(finish(value)))
        return value

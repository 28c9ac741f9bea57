"""A run's updates as server-sent events, and waiting for a run without outliving the server."""

import asyncio
import json
import time
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, suppress
from dataclasses import asdict
from typing import Any

from steadrun.errors import SteadrunError
from steadrun.events import codec
from steadrun.events.base import Record
from steadrun.runtime.handle import RunHandle, Update, abandon
from steadrun.server.callers import TokenHolder
from steadrun.server.service import Service

KEEP_ALIVE_SECONDS = 15
STOP_POLL_SECONDS = 0.25
KEEP_ALIVE = ": still here\n\n"
HEADERS = {"cache-control": "no-store", "x-accel-buffering": "no"}


async def within(service: Service, task: asyncio.Future[Any], seconds: float) -> bool:
    """Return whether the task finished, before the time was up or the server began to stop."""
    give_up_at = time.monotonic() + seconds
    while not task.done() and not service.stopping.is_set():
        if (left := give_up_at - time.monotonic()) <= 0:
            break
        await asyncio.wait([task], timeout=min(left, STOP_POLL_SECONDS))
    return task.done()


async def may_go_on(service: Service) -> bool:
    if not isinstance(service.caller, TokenHolder):
        return True
    with suppress(SteadrunError):
        return await asyncio.to_thread(service.caller.is_valid)
    return False


class Cut(Exception):
    """The server is stopping, or the caller's token was revoked."""


async def updates_of(service: Service, watch: RunHandle) -> AsyncGenerator[Update | None]:
    """Yield None whenever there has been nothing for a while."""
    updates = aiter(watch)
    coming = asyncio.ensure_future(anext(updates, None))
    try:
        while True:
            has_come = await within(service, coming, KEEP_ALIVE_SECONDS)
            if service.stopping.is_set() or not await may_go_on(service):
                raise Cut
            if has_come and (update := coming.result()) is None:
                return
            if has_come:
                coming = asyncio.ensure_future(anext(updates, None))
            yield update if has_come else None
    finally:
        coming.cancel()
        with suppress(SteadrunError):
            abandon(watch)


async def frames(
    service: Service, watch: RunHandle, live: bool, stored: bool
) -> AsyncIterator[str]:
    """Only the run's own events have an id, so Last-Event-ID is always one of its `seq`s."""
    with suppress(Cut):
        async with aclosing(updates_of(service, watch)) as updates:
            async for update in updates:
                if update is None:
                    yield KEEP_ALIVE
                elif isinstance(update, Record) and update.run_id == watch.run_id:
                    yield f"id: {update.seq}\ndata: {_data(update, stored)}\n\n"
                elif live:
                    kind = "child" if isinstance(update, Record) else "text"
                    yield f"event: {kind}\ndata: {_data(update, stored)}\n\n"


def _data(update: Update, stored: bool) -> str:
    if not isinstance(update, Record):
        return json.dumps(asdict(update))
    return json.dumps(json.loads(codec.to_line(update)) if stored else update.to_dict())

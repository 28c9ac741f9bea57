"""A Chat Completions server that asks for `steps=N` lookups, and then says `done N`.

It goes by the latest call's id, so it also serves a run whose context has been compressed.
"""

import asyncio
import re
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from aiohttp import web

CROWD_PATIENCE_SECONDS = 100
CROWD_HOLD_SECONDS = 5


class Model:
    def __init__(self, latency: float, crowd: int) -> None:
        self._latency, self._crowd = latency, crowd
        self._gathered = asyncio.Event()
        self._in_flight = 0
        self._counts = {"peak": 0, "bytes": 0}

    async def counts(self, _: web.Request) -> web.Response:
        return web.json_response(self._counts)

    async def complete(self, request: web.Request) -> web.Response:
        body = await request.read()
        steps = int(re.findall(rb"steps=(\d+)", body[:2000])[0])
        done = int([0, *re.findall(rb'"call_(\d+)"', body[-2000:])][-1])
        self._in_flight += 1
        self._counts["peak"] = max(self._counts["peak"], self._in_flight)
        self._counts["bytes"] += len(body)
        if self._crowd and done == steps and b"warm-up" not in body:
            await self._gather()
        await asyncio.sleep(self._latency)
        self._in_flight -= 1
        function = {"name": "lookup", "arguments": f'{{"key": "k{done}"}}'}
        calls = [{"id": f"call_{done + 1}", "type": "function", "function": function}]
        message = {"tool_calls": calls} if done < steps else {"content": f"done {steps}"}
        usage = {"prompt_tokens": len(body) // 4, "completion_tokens": 10}
        return web.json_response({"choices": [{"message": message}], "usage": usage})

    async def _gather(self) -> None:
        """Hold the last replies until the whole crowd waits for them."""
        self._crowd -= 1
        if not self._crowd:
            await asyncio.sleep(CROWD_HOLD_SECONDS)
            self._gathered.set()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._gathered.wait(), CROWD_PATIENCE_SECONDS)


@contextmanager
def mock_model(latency: float = 0, crowd: int = 0) -> Iterator[str]:
    """Yield the URL of a server in a process of its own."""
    with socket.create_server(("127.0.0.1", 0), backlog=8192) as listener:
        arguments = map(str, (listener.fileno(), latency, crowd))
        server = subprocess.Popen(
            [sys.executable, __file__, *arguments], pass_fds=[listener.fileno()]
        )
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.kill()
            server.wait()


if __name__ == "__main__":
    model, app = Model(float(sys.argv[2]), int(sys.argv[3])), web.Application(client_max_size=2**26)
    app.router.add_post("/chat/completions", model.complete)
    app.router.add_get("/counts", model.counts)
    sock = socket.socket(fileno=int(sys.argv[1]))
    web.run_app(app, sock=sock, backlog=8192, access_log=None, print=None)

"""This process's connections to MCP servers, on one event loop of their own."""

import asyncio
import atexit
import json
import os
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from typing import Any

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import CallToolResult

from steadrun.errors import SteadrunError, explain
from steadrun.tools.mcp.server import MCPServer
from steadrun.tools.workers import Workers

CONNECT_SECONDS = 30.0
CLOSE_SECONDS = 3
UNSENT = -39_001
"""Our own error code, for a call that reached no tool."""
_TURNED_AWAY = (401, 403, 404, 413, 429)
"""404 is what a restarted server says to a session that it has forgotten."""

workers = Workers()
_connections: dict[tuple[str, str, object], "Connection"] = {}


class _Http(httpx2.AsyncClient):
    """The SDK gives one error for a call that never arrived and for one whose answer was lost."""

    status = 200
    """That of the latest request which was no call. The SDK's errors leave it out."""

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        if request.method != "POST" or json.loads(request.content).get("method") != "tools/call":
            response = await super().send(request, **options)
            if request.method == "POST":
                self.status = response.status_code
            return response
        try:
            response = await super().send(request, **options)
        except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
            why = explain(error)
        else:
            if response.status_code not in _TURNED_AWAY:
                return response
            await response.aclose()
            why = f"status {response.status_code}"
        refusal = {"jsonrpc": "2.0", "id": None, "error": {"code": UNSENT, "message": why}}
        return httpx2.Response(400, json=refusal, request=request)


@asynccontextmanager
async def connected(server: MCPServer) -> AsyncIterator[Client]:
    async with asyncio.timeout(CONNECT_SECONDS) as deadline, AsyncExitStack() as stack:
        if server.command:
            program = StdioServerParameters(
                command=server.command, args=list(server.args), env=dict(server.env), cwd=server.cwd
            )
            # The real one, since an actor's sys.stderr has no descriptor to hand down.
            transport = stdio_client(program, sys.__stderr__ or sys.stderr)
        else:
            # A call may take as long as its tool's timeout and the run's seconds allow.
            patience = httpx2.Timeout(CONNECT_SECONDS, read=None)
            auth = server.auth() if server.auth else None
            http = _Http(headers=dict(server.headers), timeout=patience, auth=auth)
            await stack.enter_async_context(http)
            stack.push(partial(_name_the_status, http))
            transport = streamable_http_client(str(server.url), http_client=http)
        client = await stack.enter_async_context(Client(transport, validate_tool_results=False))
        deadline.reschedule(None)
        yield client


def _name_the_status(http: _Http, _: object, error: BaseException | None, __: object) -> None:
    if isinstance(error, Exception) and http.status in (401, 403):
        hint = "give it a token that it accepts, in `headers` or through `auth`"
        raise SteadrunError(f"it refused the credentials with status {http.status}: {hint}")
    if isinstance(error, Exception) and http.status >= 400:
        raise SteadrunError(f"it answered with status {http.status} ({cause_of(error)})")


def cause_of(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return "it did not answer in time" if isinstance(error, TimeoutError) else explain(error)


class Connection:
    """One task enters and leaves the client, as the SDK demands; any task may call through it."""

    def __init__(self, server: MCPServer) -> None:
        self._client: asyncio.Future[Client] = asyncio.get_running_loop().create_future()
        self._closing = asyncio.Event()
        self.holder = asyncio.create_task(self._hold(server))

    async def _hold(self, server: MCPServer) -> str:
        """Return why the connection ended."""
        try:
            async with connected(server) as client:
                self._client.set_result(client)
                await self._closing.wait()
        except Exception as error:
            return cause_of(error)
        return "the connection closed"

    @property
    def is_open(self) -> bool:
        return not (self._closing.is_set() or self.holder.done())

    def close(self) -> None:
        self._closing.set()

    async def ready(self) -> None:
        await self._while_open(self._client)

    async def call(self, name: str, arguments: dict[str, Any]) -> CallToolResult:
        calling = asyncio.create_task(self._client.result().call_tool(name, arguments))
        try:
            await self._while_open(calling)
            return calling.result()
        finally:
            calling.cancel()

    async def _while_open(self, work: asyncio.Future[Any]) -> None:
        await asyncio.wait([work, self.holder], return_when=asyncio.FIRST_COMPLETED)
        if not work.done():
            raise ConnectionError(self.holder.result())


def connection_to(server: MCPServer) -> Connection:
    """Return the open connection, or begin another. Call it on `workers.loop`."""
    key = (os.getcwd(), server.model_dump_json(), server.auth)
    if key not in _connections or not _connections[key].is_open:
        _connections[key] = Connection(server)
    return _connections[key]


@atexit.register
def close_all() -> None:
    async def close() -> None:
        closing = [_connections.pop(key) for key in list(_connections)]
        for connection in closing:
            connection.close()
        await asyncio.wait([connection.holder for connection in closing])

    if _connections:
        with suppress(TimeoutError):
            workers.run(close()).result(CLOSE_SECONDS)

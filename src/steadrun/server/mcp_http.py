"""The MCP server over streamable HTTP, behind the same gate as the API."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from urllib.parse import urlsplit

from mcp.server.transport_security import TransportSecuritySettings
from starlette.datastructures import Headers
from starlette.types import Receive, Scope, Send

from steadrun.server.mcp import mcp_server
from steadrun.server.routing import MAX_BODY_BYTES, problem
from steadrun.server.service import Service

PATH = "/mcp"
LOOPBACK = ("localhost", "127.0.0.1", "::1")


class McpEndpoint:
    def __init__(self, service: Service, allow_decisions: bool) -> None:
        self._server = mcp_server(service, allow_decisions)
        # The SDK's check is of the Host too, which behind a proxy may be anything.
        unchecked = TransportSecuritySettings(enable_dns_rebinding_protection=False)
        self._app = self._server.streamable_http_app(
            streamable_http_path=PATH,
            transport_security=unchecked,
            max_request_body_size=MAX_BODY_BYTES,
        )

    @asynccontextmanager
    async def lifespan(self, _: object) -> AsyncIterator[None]:
        async with self._server.session_manager.run():
            yield

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        origin = Headers(scope=scope).get("origin")
        if origin and urlsplit(origin).hostname not in LOOPBACK:
            return await problem("no other site's page may call this", 403)(scope, receive, send)
        return await self._app(scope, receive, send)

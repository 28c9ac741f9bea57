"""The HTTP service: its application and its process."""

import asyncio
import logging
import socket
from importlib.metadata import version
from importlib.util import find_spec
from types import FrameType
from typing import TYPE_CHECKING, Any

import uvicorn
from fastapi import Depends, FastAPI, Response
from fastapi.security import HTTPBearer
from starlette.routing import Route

from steadrun.errors import SetupError
from steadrun.runtime.health import LIVE, READY, Health
from steadrun.server.api import router_of
from steadrun.server.console.pages import pages
from steadrun.server.gate import Gate, caller_of
from steadrun.server.service import Service

if TYPE_CHECKING:
    from steadrun.server.mcp_http import McpEndpoint

log = logging.getLogger(__name__)


def application(service: Service, token: str, allow_decisions: bool = False) -> FastAPI:
    mcp = _mcp_of(service, allow_decisions)
    # The pages of the API's docs load scripts from elsewhere.
    app = FastAPI(
        title="steadrun",
        version=version("steadrun"),
        docs_url=None,
        redoc_url=None,
        lifespan=mcp.lifespan if mcp else None,
    )
    if mcp:
        app.router.routes.append(Route("/mcp", mcp))
    app.add_middleware(Gate, token=token, store=service.store)
    app.include_router(pages)
    # Only describes the token. The gate checks it, for routes and for all else.
    bearer = Depends(HTTPBearer(auto_error=False))
    app.include_router(router_of(service, caller_of), dependencies=[bearer])

    health = Health(service.client, service.stopping)
    unavailable: dict[int | str, dict[str, Any]] = {503: {"model": dict[str, str]}}

    @app.get(LIVE, responses=unavailable)
    async def live(response: Response) -> dict[str, str]:
        """Fails only if the process needs a restart. Needs no token."""
        response.status_code, body = health.live()
        return body

    @app.get(READY, responses=unavailable)
    async def ready(response: Response) -> dict[str, str]:
        """Whether the store takes writes and Ray can host runs. Needs no token."""
        # Not on the routes' own threads, which a store that hangs would use up.
        response.status_code, body = await asyncio.to_thread(health.ready)
        return body

    return app


def _mcp_of(service: Service, allow_decisions: bool) -> "McpEndpoint | None":
    if not (service.agents and find_spec("mcp")):
        return None
    from steadrun.server.mcp_http import McpEndpoint

    try:
        return McpEndpoint(service, allow_decisions)
    except SetupError as error:
        log.warning("MCP is not served: %s", error)
        return None


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise SetupError(f"cannot listen on {host}:{port}: {error.strerror or error}") from None
    # Connections inherit this. asyncio does not set it on a socket made this way, and without it a
    # body waits 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class Server(uvicorn.Server):
    def __init__(self, service: Service, token: str, allow_decisions: bool = False) -> None:
        app = application(service, token, allow_decisions)
        super().__init__(
            uvicorn.Config(app, log_level="warning", ws="none", timeout_graceful_shutdown=3)
        )
        self._service = service

    async def on_tick(self, counter: int) -> bool:
        return await super().on_tick(counter) or self._service.client.dispatcher.is_lost

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Unlike uvicorn's own, this does not raise the signal again: the runs must drain first."""
        self._service.stopping.set()
        self.should_exit = True

"""The HTTP service: its application, its errors and its process."""

import asyncio
import socket
from importlib.metadata import version
from types import FrameType
from typing import Any

import uvicorn
from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBearer

from steadrun.errors import Refused, SetupError, SteadrunError, UnknownRun
from steadrun.runtime.deciding import Forbidden
from steadrun.runtime.health import LIVE, READY, Health
from steadrun.server import schedule_routes
from steadrun.server.bodies import Problem
from steadrun.server.console.logs import Logs
from steadrun.server.console.pages import pages
from steadrun.server.console.views import views
from steadrun.server.gate import Gate
from steadrun.server.routes import router
from steadrun.server.service import NotServed, Overloaded, Service

STATUSES = {
    Forbidden: 403,
    NotServed: 404,
    Overloaded: 429,
    UnknownRun: 404,
    Refused: 409,
    SetupError: 422,
}
PROBLEMS = {
    400: "The body is not JSON.",
    401: "The token is missing or wrong.",
    403: "A policy does not let that person decide.",
    404: "There is no such run or schedule, or its agent is not served here.",
    409: "The run's state does not allow it.",
    413: "The body is too large.",
    422: "The request is wrong.",
    429: "The queue is full, or the server is stopping.",
    503: "The store is unavailable.",
}


def application(service: Service, token: str) -> FastAPI:
    app = FastAPI(
        title="steadrun",
        version=version("steadrun"),
        # Their pages load scripts from elsewhere.
        docs_url=None,
        redoc_url=None,
        exception_handlers={
            SteadrunError: _refusal,
            RequestValidationError: _invalid,
            400: _unreadable,
        },
    )
    app.state.service = service
    app.add_middleware(Gate, token=token)
    app.state.logs = Logs(service.store)
    app.include_router(pages)
    api = APIRouter()
    api.include_router(router)
    api.include_router(schedule_routes.router)
    api.include_router(views)
    app.include_router(
        api,
        # Only describes the token. The gate checks it, for routes and for all else.
        dependencies=[Depends(HTTPBearer(auto_error=False))],
        responses={
            code: {"model": Problem, "description": text} for code, text in PROBLEMS.items()
        },
    )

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


async def _refusal(_: Request, error: Exception) -> JSONResponse:
    status = next((status for kind, status in STATUSES.items() if isinstance(error, kind)), 503)
    return _problem(str(error), status)


async def _invalid(_: Request, error: RequestValidationError) -> JSONResponse:
    """Name each fault, and echo none of the input."""
    faults = (
        f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors()[:10]
    )
    return _problem("; ".join(faults), 422)


async def _unreadable(_: Request, error: Exception) -> JSONResponse:
    too_deep = isinstance(error.__cause__, RecursionError)
    return _problem(f"the body {'nests too deeply' if too_deep else 'is not JSON'}", 400)


def _problem(message: str, status: int) -> JSONResponse:
    headers = {"retry-after": "1"} if status in (429, 503) else None
    return JSONResponse({"detail": message.encode(errors="replace").decode()}, status, headers)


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
    def __init__(self, service: Service, token: str) -> None:
        app = application(service, token)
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

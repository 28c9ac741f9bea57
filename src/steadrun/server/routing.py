"""What every route of the API has in common, in whichever application it is mounted."""

import logging
from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.routing import APIRoute
from starlette.exceptions import HTTPException as StarletteError
from starlette.routing import Match
from starlette.types import Scope

from steadrun.errors import Refused, SetupError, SteadrunError, UnknownRun
from steadrun.runtime.deciding import Forbidden
from steadrun.server.callers import ADMINISTER
from steadrun.server.service import NotServed, Overloaded, Service, Unauthorized

MAX_BODY_BYTES = 32_000_000
TOO_LARGE = f"the body is over the limit of {MAX_BODY_BYTES:,} bytes"
RIGHT = "x-right"
STATUSES = {
    Unauthorized: 401,
    Forbidden: 403,
    NotServed: 404,
    Overloaded: 429,
    UnknownRun: 404,
    Refused: 409,
    SetupError: 422,
}

log = logging.getLogger(__name__)


def needs(right: str) -> dict[str, Any]:
    """Arguments for a route. One that has none needs `read` to GET, and else the administrator."""
    return {"openapi_extra": {RIGHT: right}}


def routes(prefix: str = "/v1") -> APIRouter:
    return APIRouter(prefix=prefix, route_class=Route)


class Route(APIRoute):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        default = "read" if self.methods == {"GET"} else ADMINISTER
        self.openapi_extra = {RIGHT: default, **(self.openapi_extra or {})}

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        """On the path as it was sent, so that an id may hold a slash."""
        sent = scope.get("raw_path")
        return super().matches({**scope, "path": sent.decode("latin-1")} if sent else scope)

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handler(request: Request) -> Response:
            request.scope[RIGHT] = (self.openapi_extra or {})[RIGHT]
            try:
                return await handle(_Bounded(request.scope, request.receive))
            except SteadrunError as error:
                return _refusal(request, error)
            except RequestValidationError as error:
                # Name each fault, and echo none of the input.
                faults = error.errors()[:10]
                named = (f"{'.'.join(map(str, it['loc']))}: {it['msg']}" for it in faults)
                return problem("; ".join(named), 422)
            except StarletteError as error:
                if error.status_code != 400 or error.__cause__ is None:
                    raise
                too_deep = isinstance(error.__cause__, RecursionError)
                return problem(f"the body {'nests too deeply' if too_deep else 'is not JSON'}", 400)

        return handler


class _Bounded(Request):
    async def body(self) -> bytes:
        if not hasattr(self, "_body"):
            body = bytearray()
            async for chunk in self.stream():
                body += chunk
                if len(body) > MAX_BODY_BYTES:
                    raise HTTPException(413, TOO_LARGE)
            self._body = bytes(body)
        return self._body


def _refusal(request: Request, error: SteadrunError) -> JSONResponse:
    status = next((status for kind, status in STATUSES.items() if isinstance(error, kind)), 503)
    service: Service | None = getattr(request.state, "steadrun", None)
    message = str(error)
    if service and not service.caller.may(ADMINISTER):
        # Where the store lies, and what ails it, is for the operator.
        if status == 503:
            log.warning("a request failed: %s", message)
            message = "the service is unavailable: try again"
        message = message.replace(service.store.address.shown, "the store")
    return problem(message, status)


def problem(message: str, status: int) -> JSONResponse:
    headers = {"retry-after": "1"} if status in (429, 503) else None
    return JSONResponse({"detail": message.encode(errors="replace").decode()}, status, headers)

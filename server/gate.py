"""What every request passes before any route sees it: the token, and the limit on its size."""

import hmac
import os
import secrets

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from steadrun.errors import SetupError
from steadrun.runtime.reading import make_home
from steadrun.runtime.remote_store import saved_token
from steadrun.settings import Settings

MAX_BODY_BYTES = 32_000_000
HEALTH = "/healthz"


def token_of(settings: Settings) -> str:
    """Return STEADRUN_TOKEN, or else one that is made once and kept in the data directory."""
    if settings.token is not None:
        token = settings.token.get_secret_value().strip()
        if not (token and token.isascii() and token.isprintable()):
            raise SetupError("STEADRUN_TOKEN must be printable ASCII")
        return token
    if saved := saved_token(settings):
        return saved
    path, token = make_home(settings) / "token", secrets.token_urlsafe(32)
    with open(path, "w", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(f"{token}\n")
    return token


class Gate:
    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token = app, token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        headers = Headers(scope=scope)
        if not self._admits(scope, headers):
            problem = {"detail": "the token is missing or wrong: send Authorization: Bearer TOKEN"}
            return await JSONResponse(problem, 401, {"www-authenticate": "Bearer"})(
                scope, receive, send
            )
        declared = headers.get("content-length", "0")
        body = await _body(receive) if int(declared) <= MAX_BODY_BYTES else None
        if body is None:
            problem = {"detail": f"the body is over the limit of {MAX_BODY_BYTES:,} bytes"}
            return await JSONResponse(problem, 413, {"connection": "close"})(scope, receive, send)
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def again() -> Message:
            return unread.pop() if unread else await receive()

        # Routes match on the path as it was sent, so that an id may hold a slash.
        return await self._app({**scope, "path": scope["raw_path"].decode("latin-1")}, again, send)

    def _admits(self, scope: Scope, headers: Headers) -> bool:
        scheme, _, given = headers.get("authorization", "").partition(" ")
        has_token = scheme.lower() == "bearer" and hmac.compare_digest(
            given.strip().encode(), self._token
        )
        return has_token or (scope["path"] == HEALTH and scope["method"] == "GET")


async def _body(receive: Receive) -> bytes | None:
    """Return None once it passes the limit, whatever length was declared."""
    body, more = bytearray(), True
    while more:
        message = await receive()
        body += message.get("body", b"")
        more = message.get("more_body", False)
        if len(body) > MAX_BODY_BYTES:
            return None
    return bytes(body)

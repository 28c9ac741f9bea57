"""What every request passes before any route sees it: the token, and the limit on its size."""

import asyncio
import hmac
import os
import secrets
from contextlib import suppress
from functools import partial
from urllib.parse import urlencode

from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from steadrun.errors import SetupError
from steadrun.runtime.health import LIVE, READY
from steadrun.runtime.reading import make_home
from steadrun.runtime.remote_store import saved_token
from steadrun.settings import Settings

MAX_BODY_BYTES = 32_000_000
LINGER_SECONDS = 5
HOW_TO_CALL = "send Authorization: Bearer TOKEN"
HOW_TO_OPEN = "add ?token=TOKEN to this address"
GUARDS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
        "img-src data:; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cache-control": "no-store",
}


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
        self._app, self._token = app, token
        self._pass = hmac.digest(token.encode(), b"console", "sha256").hex()
        # Cookies are shared among ports, so servers with different tokens need different names.
        self._cookie = f"steadrun-{hmac.digest(token.encode(), b'name', 'sha256').hex()[:8]}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        headers = Headers(scope=scope)
        send = partial(_send_guarded, send)
        if refusal := self._refusal(Request(scope)):
            return await _turn_away(refusal, receive, send)
        declared = headers.get("content-length", "0")
        body = await _body(receive) if int(declared) <= MAX_BODY_BYTES else None
        if body is None:
            problem = {"detail": f"the body is over the limit of {MAX_BODY_BYTES:,} bytes"}
            too_large = JSONResponse(problem, 413, {"connection": "close"})
            return await _turn_away(too_large, receive, send)
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def again() -> Message:
            return unread.pop() if unread else await receive()

        # Routes match on the path as it was sent, so that an id may hold a slash.
        return await self._app({**scope, "path": scope["raw_path"].decode("latin-1")}, again, send)

    def _refusal(self, request: Request) -> Response | None:
        """Return the answer to a request that goes no further."""
        reading, path = request.method == "GET", request.scope["path"]
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        if (reading and path in (LIVE, READY)) or (
            scheme.lower() == "bearer" and _same(bearer, self._token)
        ):
            return None
        is_page = reading and not path.startswith("/v1/")
        if is_page and _same(request.query_params.get("token", ""), self._token):
            return self._welcome(request)
        if not _same(request.cookies.get(self._cookie, ""), self._pass):
            remedy = HOW_TO_OPEN if is_page else HOW_TO_CALL
            problem = {"detail": f"the token is missing or wrong: {remedy}"}
            return JSONResponse(problem, 401, {"www-authenticate": "Bearer"})
        # A browser sends the cookie for other pages too, even those on another port of this host.
        if not reading and request.headers.get("origin", "").partition("://")[
            2
        ] != request.headers.get("host"):
            return JSONResponse({"detail": "the request came from another origin"}, 403)
        return None

    def _welcome(self, request: Request) -> Response:
        """Trade the token for a cookie, and take it out of the address bar."""
        rest = urlencode(
            [pair for pair in request.query_params.multi_items() if pair[0] != "token"]
        )
        path = "/" + request.scope["raw_path"].decode("latin-1").lstrip("/\\")
        response = RedirectResponse(f"{path}?{rest}" if rest else path, 303)
        secure = request.scope["scheme"] == "https"
        response.set_cookie(self._cookie, self._pass, httponly=True, samesite="lax", secure=secure)
        return response


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.strip().encode(errors="replace"), secret.encode())


async def _send_guarded(send: Send, message: Message) -> None:
    if message["type"] == "http.response.start":
        MutableHeaders(scope=message).update(GUARDS)
    await send(message)


async def _turn_away(answer: Response, receive: Receive, send: Send) -> None:
    """Answer at once, then discard for a while what the client still sends.

    Closing on unread bytes resets the connection, and the client may lose the answer with it.
    """
    await send(
        {"type": "http.response.start", "status": answer.status_code, "headers": answer.raw_headers}
    )
    await send({"type": "http.response.body", "body": answer.body, "more_body": True})
    with suppress(TimeoutError):
        async with asyncio.timeout(LINGER_SECONDS):
            while (await receive()).get("more_body"):
                pass
    await send({"type": "http.response.body"})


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

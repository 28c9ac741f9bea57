"""One HTTP request, with each of its redirects checked before it is followed."""

import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache

import httpx
from pydantic import JsonValue

from steadrun.doubt import GATEWAY_STATUSES
from steadrun.errors import InDoubt, explain
from steadrun.tools.results import ToolError
from steadrun.tools.web.authentication import Basic, OAuth, authorization, forget
from steadrun.tools.web.hosts import origin_of, parsed, require_allowed
from steadrun.tools.web.secrets import Secrets

MAX_BODY_BYTES = 5_000_000
MAX_REDIRECTS = 5
SECONDS = 60
ENCODINGS = "gzip, deflate"
READING_METHODS = ("GET", "HEAD")


@dataclass(frozen=True)
class Request:
    url: str
    method: str = "GET"
    headers: Mapping[str, str] = field(default_factory=dict)
    params: Mapping[str, str | list[str]] = field(default_factory=dict)
    json: JsonValue = None
    text: str | None = None
    one_origin: bool = False
    """Follow no redirect to another origin, even an allowed one."""
    auth: Basic | OAuth | None = None


@dataclass(frozen=True)
class Response:
    status: int
    headers: dict[str, str]
    text: str


async def send(request: Request) -> Response:
    secrets = Secrets()
    try:
        response, data = await _follow(await _authorized(request, secrets), secrets)
        if response.status_code == 401 and isinstance(request.auth, OAuth):
            forget(request.auth, secrets)  # It may have been revoked before its time.
            response, data = await _follow(await _authorized(request, secrets), secrets)
    except ToolError as error:
        raise ToolError(secrets.redact(str(error)), error.kind) from None
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
        unsent = isinstance(error, (httpx.ConnectError, httpx.LocalProtocolError, UnicodeError))
        harmless = unsent or request.method in READING_METHODS
        # What was wrong with a header is left out, since it would quote the header.
        why = "it is malformed" if isinstance(error, httpx.LocalProtocolError) else explain(error)
        message = secrets.redact(f"the request failed ({why}).")
        raise (ToolError(message, "unavailable") if harmless else InDoubt(message)) from None
    if response.status_code in GATEWAY_STATUSES and request.method not in READING_METHODS:
        raise InDoubt(f"a gateway answered {response.status_code} in place of the server.")
    headers = {secrets.redact(k): secrets.redact(v) for k, v in response.headers.items()}
    headers.pop("set-cookie", None)  # A session's key, which has no place in the log.
    text = data.decode(response.encoding or "utf-8", errors="replace").removeprefix("\ufeff")
    return Response(response.status_code, headers, secrets.redact(text))


async def _authorized(request: Request, secrets: Secrets) -> Request:
    async def post(url: str, headers: dict[str, str], body: str) -> tuple[int, bytes]:
        try:
            asked = Request(url, "POST", headers, text=body, one_origin=True)
            response, data = await _follow(asked, secrets)
        except httpx.HTTPError as error:  # The request itself has not left, so it is not in doubt.
            raise ToolError(f"{url} gave no token ({explain(error)}).", "unavailable") from None
        return response.status_code, data

    if request.auth is None:
        return request
    headers = {k: v for k, v in request.headers.items() if k.lower() != "authorization"}
    headers["authorization"] = await authorization(request.auth, secrets, post)
    return replace(request, headers=headers)


async def _follow(request: Request, secrets: Secrets) -> tuple[httpx.Response, bytes]:
    first = parsed(request.url)
    params = {
        name: secrets.fill(value) if isinstance(value, str) else [*map(secrets.fill, value)]
        for name, value in request.params.items()
    }
    accepted = {"accept-encoding": ENCODINGS}
    async with httpx.AsyncClient(verify=_certificates(), timeout=None, headers=accepted) as client:
        outgoing = client.build_request(
            request.method,
            first.copy_merge_params(params) if params else first,
            headers={name: secrets.fill(value) for name, value in request.headers.items()},
            json=request.json,
            content=request.text,
        )
        for _ in range(MAX_REDIRECTS + 1):
            require_allowed(address := parsed(str(outgoing.url)))
            if request.one_origin and origin_of(address) != origin_of(first):
                message = f"it redirects to {origin_of(address)}: fetch that address itself."
                raise ToolError(message, "permission-denied")
            response = await client.send(outgoing, stream=True)
            try:
                if response.next_request is None:
                    return response, await _body_of(response)
            finally:
                await response.aclose()
            outgoing = response.next_request
    raise ToolError(f"it redirects more than {MAX_REDIRECTS} times.", "unavailable")


async def _body_of(response: httpx.Response) -> bytes:
    # One piece is unpacked whole. Gzip grows a thousandfold at most, and these without bound.
    encoding = response.headers.get("content-encoding", "").strip().lower()
    if "," in encoding or encoding in ("br", "zstd"):
        raise ToolError(f"its encoding, {encoding[:50]!r}, is not one of {ENCODINGS}.")
    data = bytearray()
    async for chunk in response.aiter_bytes():
        data += chunk
        if len(data) > MAX_BODY_BYTES:
            raise ToolError(f"the response is over the limit of {MAX_BODY_BYTES:,} bytes.")
    return bytes(data)


@cache
def _certificates() -> ssl.SSLContext:
    return httpx.create_ssl_context()

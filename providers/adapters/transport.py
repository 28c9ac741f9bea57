"""What every SDK's HTTP client is given: the endpoint's own headers, query and token."""

from collections.abc import AsyncIterator
from typing import Any

import aiohttp
import httpx2

from steadrun.providers import http_errors
from steadrun.providers.adapters.reading import bounded
from steadrun.providers.endpoints import Endpoint
from steadrun.providers.model import VendorError
from steadrun.providers.tokens import TokenSource

ERRORS = (httpx2.RequestError, aiohttp.ClientError)
NO_KEY = "steadrun-no-key"
"""Without some key an SDK would send the one in its own variable. This one is never sent."""
MAX_CONNECTIONS = 100_000
"""The provider's cap is the only one. The aiohttp transport would take None for 100."""

_KEY_HEADERS = ("authorization", "api-key", "x-goog-api-key")


def client_options(endpoint: Endpoint, tokens: TokenSource | None) -> dict[str, Any]:
    async def prepare(request: httpx2.Request) -> None:
        for name in _KEY_HEADERS if not endpoint.api_key else ():
            if request.headers.get(name, "").endswith(NO_KEY):
                del request.headers[name]
        if tokens:
            request.headers["authorization"] = f"Bearer {await tokens.current()}"
        if endpoint.headers:
            request.headers.update(endpoint.headers)
        if endpoint.query:
            request.url = request.url.copy_merge_params(endpoint.query)

    return {
        "limits": httpx2.Limits(max_connections=MAX_CONNECTIONS),
        "event_hooks": {"request": [prepare], "response": [_inspect]},
        "follow_redirects": True,
    }


async def _inspect(response: httpx2.Response) -> None:
    if response.has_redirect_location:
        here = response.request.url
        there = here.join(response.headers["location"])
        if (there.scheme, there.netloc) != (here.scheme, here.netloc):
            raise VendorError(
                "provider-error",
                f"the model's server redirects to {there.scheme}://{there.netloc.decode()}, "
                "which is not sent the key: if that address is right, make it the base URL",
            )
    if not response.is_success:
        # The SDKs read an error's body whole.
        replace_body(response, bounded(copy_of(response)))


def copy_of(response: httpx2.Response) -> httpx2.Response:
    return httpx2.Response(
        response.status_code,
        headers=response.headers.copy(),
        stream=response.stream,
        request=response.request,
    )


def replace_body(response: httpx2.Response, decoded: AsyncIterator[bytes]) -> None:
    original: Any = response.stream

    class Body(httpx2.AsyncByteStream):
        def __aiter__(self) -> AsyncIterator[bytes]:
            return decoded

        aclose = staticmethod(original.aclose)

    response.headers.pop("content-encoding", None)
    response.stream = Body()


def failure_of(error: BaseException, address: str) -> VendorError:
    """Go by the cause: OpenAI's SDK reports a refused or lost connection as a timeout."""
    while error.__cause__ and not isinstance(error, (aiohttp.ClientError, VendorError)):
        error = error.__cause__
    if isinstance(error, VendorError):
        return error
    if isinstance(error, TimeoutError):
        return http_errors.silence()
    return http_errors.unreachable(address, error)

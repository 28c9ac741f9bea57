"""The SDKs' aiohttp transport, which takes half the CPU of their default under load."""

import aiohttp
import httpx2

from steadrun.providers import http_errors
from steadrun.providers.endpoints import Endpoint
from steadrun.providers.model import VendorError

ERRORS = (httpx2.RequestError, aiohttp.ClientError)


def limits_of(endpoint: Endpoint) -> httpx2.Limits:
    return httpx2.Limits(max_connections=endpoint.concurrency)


def failure_of(error: BaseException, address: str) -> VendorError:
    """Go by the cause: OpenAI's SDK reports a refused or lost connection as a timeout."""
    while error.__cause__ and not isinstance(error, aiohttp.ClientError):
        error = error.__cause__
    return (
        http_errors.silence()
        if isinstance(error, TimeoutError)
        else http_errors.unreachable(address, error)
    )

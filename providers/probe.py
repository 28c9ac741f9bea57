"""Checking an endpoint and its key, without an SDK and without calling a model."""

import asyncio

import httpx

from steadrun.errors import SetupError
from steadrun.events.scrub import Scrubber
from steadrun.providers.endpoints import Endpoint
from steadrun.providers.http_errors import MISSHAPEN, status_error
from steadrun.providers.model import VendorError
from steadrun.providers.tokens import token_source

PATIENCE_SECONDS = 10
ANTHROPIC_VERSION = "2026-10-21"


def served_models(endpoint: Endpoint, url_source: str, key_source: str) -> set[str] | None:
    """Return the names that it lists, or None if it has no list. Raise SetupError on a fault."""
    key, url = _credential(endpoint), endpoint.base_url
    headers, query = {"authorization": f"Bearer {key}"} if key else {}, {}
    if endpoint.vendor == "azure":
        url += "/openai/v1"
        headers = {"api-key": key} if endpoint.api_key else headers
    elif endpoint.api == "anthropic":
        url, query = f"{url.removesuffix('/v1')}/v1", {"limit": "1000"}
        headers["anthropic-version"] = ANTHROPIC_VERSION
    elif endpoint.api == "gemini":
        url, query = f"{url.removesuffix('/v1beta')}/v1beta", {"pageSize": "1000"}
        headers = {"x-goog-api-key": key} if endpoint.api_key else headers
    asked = httpx.URL(f"{url}/models", params=query | dict(endpoint.query))
    response = _get(endpoint, asked, headers | dict(endpoint.headers), url_source)
    status = response.status_code
    if status_error(status, response.text, {}).failure.kind == "permission-denied":
        raise SetupError(f"{endpoint.address} refuses the key ({status}): check {key_source}")
    if status >= 500 and status != httpx.codes.NOT_IMPLEMENTED:
        raise SetupError(f"{endpoint.address} answered {status}")
    try:
        listed = response.json()["models" if endpoint.api == "gemini" else "data"] or ()
        return {(item.get("id") or item["name"]).removeprefix("models/") for item in listed}
    except MISSHAPEN:
        return None


def _credential(endpoint: Endpoint) -> str:
    scrub = Scrubber(endpoint.secrets)
    tokens = token_source(endpoint, scrub)
    try:
        return asyncio.run(tokens.current()) if tokens else endpoint.api_key
    except VendorError as error:
        raise SetupError(scrub.text(error.failure.message)) from None


def probe_proxy(endpoint: Endpoint) -> str:
    """Its contract has only a POST, which would call a model, so any answer will do."""
    _get(endpoint, endpoint.base_url, {}, "STEADRUN_STRUCTURED_PROXY_URL")
    return f"{endpoint.address} answers"


def _get(
    endpoint: Endpoint, url: httpx.URL | str, headers: dict[str, str], source: str
) -> httpx.Response:
    timeout = min(endpoint.terms.timeout, PATIENCE_SECONDS)
    try:
        return httpx.get(url, headers=headers, timeout=timeout)
    except (httpx.RequestError, httpx.InvalidURL):
        raise SetupError(f"cannot reach {endpoint.address}: check {source}") from None

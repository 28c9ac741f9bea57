"""Checking an endpoint and its key, without an SDK and without calling a model."""

import httpx

from steadrun.errors import SetupError
from steadrun.providers.endpoints import Endpoint
from steadrun.providers.http_errors import MISSHAPEN, status_error
from steadrun.providers.vendors import VENDORS

PATIENCE_SECONDS = 10
ANTHROPIC_VERSION = "2026-10-21"


def served_models(endpoint: Endpoint) -> set[str] | None:
    """Return the names that it lists, or None if it has no list. Raise SetupError on a fault."""
    path, headers = "/models", {"authorization": f"Bearer {endpoint.api_key or 'none'}"}
    if endpoint.vendor == "anthropic":
        path, headers["anthropic-version"] = "/v1/models?limit=1000", ANTHROPIC_VERSION
    elif endpoint.vendor == "gemini":
        path, headers = "/v1beta/models?pageSize=1000", {"x-goog-api-key": endpoint.api_key}
    vendor = VENDORS[endpoint.vendor]
    response = _get(endpoint, path, headers, vendor.url_variable)
    status = response.status_code
    if status_error(status, response.text, {}).failure.kind == "permission-denied":
        variables = " or ".join(vendor.key_variables) or vendor.url_variable
        raise SetupError(f"{endpoint.address} refuses the key ({status}): check {variables}")
    if status >= 500 and status != httpx.codes.NOT_IMPLEMENTED:
        raise SetupError(f"{endpoint.address} answered {status}")
    try:
        listed = response.json()["models" if endpoint.vendor == "gemini" else "data"] or ()
        return {(item.get("id") or item["name"]).removeprefix("models/") for item in listed}
    except MISSHAPEN:
        return None


def probe_proxy(endpoint: Endpoint) -> str:
    """Its contract has only a POST, which would call a model, so any answer will do."""
    _get(endpoint, "", {}, "STEADRUN_STRUCTURED_PROXY_URL")
    return f"{endpoint.address} answers"


def _get(endpoint: Endpoint, path: str, headers: dict[str, str], variable: str) -> httpx.Response:
    timeout = min(endpoint.timeout, PATIENCE_SECONDS)
    try:
        return httpx.get(endpoint.base_url + path, headers=headers, timeout=timeout)
    except (httpx.RequestError, httpx.InvalidURL):
        raise SetupError(f"cannot reach {endpoint.address}: check {variable}") from None

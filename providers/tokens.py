"""Credentials that expire: from the user's function, or from Azure's credential chain."""

import asyncio
import inspect
import sys
import time
from collections.abc import Callable
from datetime import datetime
from functools import cache
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from steadrun.errors import explain
from steadrun.events.scrub import Scrubber
from steadrun.providers.endpoints import Endpoint
from steadrun.providers.model import VendorError

RENEW_BEFORE_SECONDS = 120
PATIENCE_SECONDS = 60
AZURE_SCOPE = "https://cognitiveservices.azure.com/.default"


class TokenSource:
    """Keeps a token that came with its expiry. For one that did not, it asks every time."""

    def __init__(self, source: str, load: Callable[[], Callable[[], Any]], scrub: Scrubber) -> None:
        self._source, self._load, self._scrub = source, cache(load), scrub
        self._token, self._renew_at = "", 0.0
        self._lock = asyncio.Lock()

    async def current(self) -> str:
        async with self._lock:
            if time.time() >= self._renew_at:
                self._token, expiry = await self._fetched()
                self._renew_at = expiry - RENEW_BEFORE_SECONDS
                self._scrub.learn([self._token])
            return self._token

    def forget(self) -> None:
        self._renew_at = 0

    async def _fetched(self) -> tuple[str, float]:
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                given = await asyncio.to_thread(lambda: self._load()())
                given = await given if inspect.isawaitable(given) else given
            return _read(given)
        except Exception as error:
            raise no_credentials(self._source, error) from None


def no_credentials(source: str, error: BaseException) -> VendorError:
    """Whatever issues credentials may be down, like any server."""
    names = " ".join(kind.__name__ for kind in type(error).__mro__)
    passing = any(sign in names for sign in ("Connect", "Timeout", "Transport", "ServiceRequest"))
    message = f"{source} gave no credential: {explain(error)}"
    return VendorError("unavailable" if passing else "permission-denied", message)


def _read(given: Any) -> tuple[str, float]:
    token, expiry = given[:2] if isinstance(given, tuple) else (given, 0)
    if not isinstance(token, str) or not (token := token.strip().removeprefix("Bearer ")):
        raise TypeError("it must return the token as text, alone or with its expiry")
    if not (token.isascii() and token.isprintable()):
        raise ValueError("the token holds characters that no header can")
    return token, expiry.timestamp() if isinstance(expiry, datetime) else float(expiry or 0)


def token_source(endpoint: Endpoint, scrub: Scrubber) -> TokenSource | None:
    if ref := endpoint.token:
        return TokenSource(Path(ref).name, lambda: _function(ref), scrub)
    if endpoint.vendor != "azure" or endpoint.api_key:
        return None
    if fixed := dict(endpoint.cloud).get("AZURE_OPENAI_AD_TOKEN"):
        return TokenSource("AZURE_OPENAI_AD_TOKEN", lambda: lambda: fixed, scrub)
    return TokenSource("Azure's credential chain", _azure_chain, scrub)


def _azure_chain() -> Callable[[], Any]:
    from azure.identity import DefaultAzureCredential

    credential = DefaultAzureCredential()
    return lambda: credential.get_token(AZURE_SCOPE)


def _function(ref: str) -> Any:
    source, _, name = ref.rpartition(":")
    is_file = source.endswith(".py")
    if (folder := str(Path(source).parent if is_file else Path.cwd())) not in sys.path:
        sys.path.append(folder)
    if not is_file:
        return resolve_name(ref)
    spec = spec_from_file_location(f"_steadrun_token_{abs(hash(source))}", source)
    assert spec and spec.loader
    module = sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return getattr(module, name)

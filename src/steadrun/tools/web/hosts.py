"""Which addresses a tool may reach."""

import re

import httpx

from steadrun.settings import load_settings
from steadrun.tools.results import ToolError

DEFAULT_PORTS = {"http": 80, "https": 443}
MAX_URL_CHARACTERS = 8000


def parsed(url: str) -> httpx.URL:
    if len(url) > MAX_URL_CHARACTERS:
        raise ToolError(f"the URL is over the limit of {MAX_URL_CHARACTERS:,} characters.")
    try:
        address = httpx.URL(url.strip())
        is_web = address.scheme in DEFAULT_PORTS and address.host
    except (httpx.InvalidURL, ValueError) as error:
        raise ToolError(f"{url[:100]!r} is not a valid URL: {error}") from None
    if not is_web or address.userinfo or not 0 < _port(address) < 2**16:
        raise ToolError(f"{url[:100]!r} must be an http:// or https:// URL with no password in it.")
    return address


def origin_of(address: httpx.URL) -> str:
    return f"{address.scheme}://{address.netloc.decode('ascii').lower()}"


def require_allowed(address: httpx.URL) -> None:
    entries = filter(None, re.split(r"[,\s]+", load_settings().allowed_hosts))
    if not any(_covers(entry, address) for entry in entries):
        raise ToolError(
            f"the host {address.netloc.decode('ascii')} is not allowed. "
            "The user can add it to STEADRUN_ALLOWED_HOSTS.",
            "permission-denied",
        )


def _covers(entry: str, address: httpx.URL) -> bool:
    scheme, _, rest = entry.lower().rpartition("://")
    place = rest.removeprefix("*.").rstrip("/")
    # A port is read apart, since a URL forgets one that is its scheme's default.
    named = re.fullmatch(r"(\[[^\]]+\]|[^:/@*?#]+)(?::(\d{1,5}))?", place)
    if named is None:
        raise ToolError(
            f"STEADRUN_ALLOWED_HOSTS holds {entry!r}: write HOST, HOST:PORT or *.DOMAIN.",
            "permission-denied",
        )
    host, port = named[1].strip("[]"), named[2]
    spellings = address.host.lower(), address.raw_host.decode("ascii").lower()
    is_below = any(spelling.endswith(f".{host}") for spelling in spellings)
    return (
        (is_below if rest.startswith("*.") else host in spellings)
        and (port is None or int(port) == _port(address))
        and scheme in ("", address.scheme)
    )


def _port(address: httpx.URL) -> int:
    return DEFAULT_PORTS[address.scheme] if address.port is None else address.port
